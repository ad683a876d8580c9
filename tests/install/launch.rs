//! `run` reads the user's setup as the client does, and leaves a session what it needs later.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use sim::Script;
use testkit::{Ran, eventually};

use crate::install::support::{Machine, NOWHERE, simulator};

/// Its `claude` prints the path of its `--settings`.
fn machine() -> Machine {
    let machine = Machine::new(NOWHERE);
    machine.install(
        "claude",
        r#"while [ $# -gt 0 ]; do [ "$1" = --settings ] && printf %s "$2"; shift; done"#,
    );
    machine
}

/// The variables in the settings that the client was given, read after `run` has exited.
fn variables(run: &mut Command) -> Value {
    serde_json::from_slice::<Value>(&fs::read(Ran::of(run, "").ok()).unwrap()).unwrap()["env"]
        .take()
}

#[test]
fn a_hook_brings_back_the_gateway_of_a_session_that_has_outlived_run() {
    let machine = machine();
    let given = variables(&mut machine.command(&["run"]));
    machine.kill_gateway();
    let env = [("PAUSELESS_GATEWAY", given["PAUSELESS_GATEWAY"].as_str().unwrap())];
    machine.hook_with("UserPromptSubmit", "one", json!({ "prompt": "go on" }), &env);
    assert_eq!(machine.status().listen, machine.address.to_string());
}

#[test]
fn the_options_that_set_the_clients_window_reach_the_hook_and_no_others() {
    let machine = machine();
    // A file with the user's own `--settings` in it goes when `run` exits.
    let copy = r#"while [ "$1" != --settings ]; do shift; done; cp "$2" ~/copy; printf %s ~/copy"#;
    machine.install("claude", copy);
    let options = |args: &[&str]| {
        variables(machine.command(&["run"]).args(args))["PAUSELESS_LIMIT_OPTIONS"].take()
    };
    assert_eq!(options(&[]), Value::Null);
    assert_eq!(options(&["--autocompact", "200"]), r#"["--autocompact=200"]"#);
    let settings = r#"{"autoCompactWindow": 150000, "env": {"A_KEY": "made-up"}}"#;
    let passed = json!([r#"--settings={"autoCompactWindow":150000}"#]).to_string();
    assert_eq!(options(&["--settings", settings]), passed);
}

#[test]
fn a_session_that_the_gateway_would_fail_goes_past_it_also_when_enabled() {
    let machine = machine();
    let with_certificate = |command| {
        let mut command = machine.command(&[command]);
        Ran::of(command.env("CLAUDE_CODE_CLIENT_CERT", "me.pem"), "")
    };
    assert!(with_certificate("enable").failed().contains("client certificate"));
    let ran = with_certificate("run");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("client certificate"), "{ran:?}");

    machine.run(&["enable"]).ok();
    let base_url =
        |args: &[&str]| variables(&mut machine.command(args))["ANTHROPIC_BASE_URL"].take();
    assert_eq!(base_url(&["run", "--safe-mode"]), machine.url());
    std::os::unix::fs::symlink(&machine.project, machine.root.join("link")).unwrap();
    for spelling in [machine.project.to_str().unwrap(), "~/project", "~/link"] {
        machine.set(&[("compaction.exclude", &json!([spelling]).to_string())]);
        assert_eq!(
            (base_url(&["run"]), base_url(&["run", "--safe-mode"])),
            (json!(machine.url()), json!(""))
        );
    }
}

#[test]
#[ignore = "needs the real client"]
fn every_source_of_a_base_url_wins_as_it_does_without_us() {
    let (usual, right, wrong) = (simulator(), simulator(), simulator());
    let machine = Machine::new(&usual.url());
    machine.install_claude();
    let repository = "git init -q && git -c user.name=a -c user.email=a@b.test commit -qm x --allow-empty \
        && git worktree add -q ../tree && mkdir sub ../tree/sub";
    Ran::of(machine.program("sh").args(["-c", repository]), "").ok();
    let naming = |sim: &sim::Sim| json!({ "env": { "ANTHROPIC_BASE_URL": sim.url() } }).to_string();
    let check = |folder: &str| {
        for mut client in [machine.plain_claude(&["-p", "hi"]), machine.claude(&["-p", "hi"])] {
            let before = right.records().len();
            Ran::of(
                client
                    .current_dir(machine.root.join(folder))
                    .env("ANTHROPIC_BASE_URL", wrong.url()),
                "",
            )
            .ok();
            assert!(right.records().len() > before, "{client:?}");
        }
    };
    machine.write(".claude.json", naming(&right));
    check("project");
    machine.write(".claude.json", naming(&wrong));
    machine.write("project/.claude/settings.local.json", naming(&right));
    for folder in ["project/sub", "tree/sub"] {
        machine.write(&format!("{folder}/.claude/settings.local.json"), naming(&wrong));
        check(folder);
    }
    assert!(usual.records().is_empty());
}

#[test]
#[ignore = "needs the real client"]
fn a_session_in_the_background_works_after_run_has_exited() {
    let sim = simulator();
    sim.on("in the background", Script::new().bash("touch ../worked").answer("done"));
    let machine = Machine::new(&sim.url());
    machine.install_claude();
    Ran::of(&mut machine.claude(&["--bg", "work in the background"]), "").ok();
    let file = machine.root.join("worked");
    let worked = std::panic::catch_unwind(|| eventually("the work", || file.exists()));
    Ran::of(machine.program(machine.root.join("bin/claude")).args(["daemon", "stop", "--any"]), "");
    assert!(worked.is_ok() && machine.status().requests > 0);
}
