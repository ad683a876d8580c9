//! `run` reads the user's setup as the client does, and leaves a session what it needs later.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use sim::Script;
use testkit::{Ran, eventually};

use crate::install::support::{Computer, NOWHERE, simulator};

/// Its `claude` prints the path of its `--settings`.
fn computer() -> Computer {
    let computer = Computer::new(NOWHERE);
    computer.install(
        "claude",
        r#"while [ $# -gt 0 ]; do [ "$1" = --settings ] && printf %s "$2"; shift; done"#,
    );
    computer
}

/// The variables in the settings that the client was given, read after `run` has exited.
fn variables(run: &mut Command) -> Value {
    serde_json::from_slice::<Value>(&fs::read(Ran::of(run, "").ok()).unwrap()).unwrap()["env"]
        .take()
}

#[test]
fn a_hook_brings_back_the_gateway_of_a_session_that_has_outlived_run() {
    let computer = computer();
    let given = variables(&mut computer.command(&["run"]));
    computer.kill_gateway();
    let env = [("PAUSELESS_GATEWAY", given["PAUSELESS_GATEWAY"].as_str().unwrap())];
    computer.hook_with("UserPromptSubmit", "one", json!({ "prompt": "go on" }), &env);
    assert_eq!(computer.status().listen, computer.address.to_string());
}

#[test]
fn the_options_that_set_the_clients_window_reach_the_hook_and_no_others() {
    let computer = computer();
    // A file with the user's own `--settings` in it goes when `run` exits.
    let copy = r#"while [ "$1" != --settings ]; do shift; done; cp "$2" ~/copy; printf %s ~/copy"#;
    computer.install("claude", copy);
    let options = |args: &[&str]| {
        variables(computer.command(&["run"]).args(args))["PAUSELESS_LIMIT_OPTIONS"].take()
    };
    assert_eq!(options(&[]), Value::Null);
    assert_eq!(options(&["--autocompact", "200"]), r#"["--autocompact=200"]"#);
    let settings = r#"{"autoCompactWindow": 150000, "env": {"A_KEY": "made-up"}}"#;
    let passed = json!([r#"--settings={"autoCompactWindow":150000}"#]).to_string();
    assert_eq!(options(&["--settings", settings]), passed);
}

#[test]
fn a_session_that_the_gateway_would_fail_goes_past_it_also_when_enabled() {
    let computer = computer();
    let with_certificate = |command| {
        let mut command = computer.command(&[command]);
        Ran::of(command.env("CLAUDE_CODE_CLIENT_CERT", "me.pem"), "")
    };
    assert!(with_certificate("enable").failed().contains("client certificate"));
    let ran = with_certificate("run");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("client certificate"), "{ran:?}");

    computer.run(&["enable"]).ok();
    let base_url =
        |args: &[&str]| variables(&mut computer.command(args))["ANTHROPIC_BASE_URL"].take();
    assert_eq!(base_url(&["run", "--safe-mode"]), computer.url());
    std::os::unix::fs::symlink(&computer.project, computer.root.join("link")).unwrap();
    for spelling in [computer.project.to_str().unwrap(), "~/project", "~/link"] {
        computer.set(&[("compaction.exclude", &json!([spelling]).to_string())]);
        assert_eq!(
            (base_url(&["run"]), base_url(&["run", "--safe-mode"])),
            (json!(computer.url()), json!(""))
        );
    }
}

#[test]
#[ignore = "needs the real client"]
fn every_source_of_a_base_url_wins_as_it_does_without_us() {
    let (usual, right, wrong) = (simulator(), simulator(), simulator());
    let computer = Computer::new(&usual.url());
    computer.install_claude();
    let repository = "git init -q && git -c user.name=a -c user.email=a@b.test commit -qm x --allow-empty \
        && git worktree add -q ../tree && mkdir sub ../tree/sub";
    Ran::of(computer.program("sh").args(["-c", repository]), "").ok();
    let naming = |sim: &sim::Sim| json!({ "env": { "ANTHROPIC_BASE_URL": sim.url() } }).to_string();
    let check = |folder: &str| {
        for mut client in [computer.plain_claude(&["-p", "hi"]), computer.claude(&["-p", "hi"])] {
            let before = right.records().len();
            Ran::of(
                client
                    .current_dir(computer.root.join(folder))
                    .env("ANTHROPIC_BASE_URL", wrong.url()),
                "",
            )
            .ok();
            assert!(right.records().len() > before, "{client:?}");
        }
    };
    computer.write(".claude.json", naming(&right));
    check("project");
    computer.write(".claude.json", naming(&wrong));
    computer.write("project/.claude/settings.local.json", naming(&right));
    for folder in ["project/sub", "tree/sub"] {
        computer.write(&format!("{folder}/.claude/settings.local.json"), naming(&wrong));
        check(folder);
    }
    assert!(usual.records().is_empty());
}

#[test]
#[ignore = "needs the real client"]
fn a_session_in_the_background_works_after_run_has_exited() {
    let sim = simulator();
    sim.on("in the background", Script::new().bash("touch ../worked").answer("done"));
    let computer = Computer::new(&sim.url());
    computer.install_claude();
    Ran::of(&mut computer.claude(&["--bg", "work in the background"]), "").ok();
    let file = computer.root.join("worked");
    let worked = std::panic::catch_unwind(|| eventually("the work", || file.exists()));
    Ran::of(
        computer.program(computer.root.join("bin/claude")).args(["daemon", "stop", "--any"]),
        "",
    );
    assert!(worked.is_ok() && computer.status().requests > 0);
}
