//! Claude Code's settings as they come back from a backup, a switcher or another machine.

use std::fs;

use config::routes;
use serde_json::{Value, json};
use testkit::Ran;

use crate::install::support::{Machine, NOWHERE, SETTINGS};

const STATE: &str = ".claude.json";

fn machine() -> Machine {
    let machine = Machine::new(NOWHERE);
    machine.install("claude", "echo '2.1.358 (Claude Code)'");
    machine
}

fn profiles() -> [Value; 3] {
    [
        json!({}),
        json!({
            "env": { "ANTHROPIC_BASE_URL": "https://corp.test/a", "ENABLE_TOOL_SEARCH": "true" },
            "permissions": { "allow": ["mcp__pauseless__recall"] },
            "statusLine": { "type": "command", "command": "/bin/pauseless statusline" },
            "idleCompaction": false,
        }),
        json!({
            "env": { "HTTPS_PROXY": "http://127.0.0.1:3", "NO_PROXY": ".anthropic.com" },
            "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "say done" }] }] },
        }),
    ]
}

/// The two files as an `enable` over `theirs` leaves them, on a machine that is then gone.
fn copy_from_elsewhere(theirs: &Value, mode: &str) -> [String; 2] {
    let other = machine();
    other.set(&[("compaction.status_line", "true")]);
    other.write(SETTINGS, theirs.to_string());
    other.run(&["enable", "--mode", mode]).ok();
    [other.read(SETTINGS), other.read(STATE)]
}

#[test]
fn a_copy_from_another_machine_is_found_and_restored() {
    let machine = machine();
    for (theirs, mode) in profiles().iter().flat_map(|it| [(it, "base-url"), (it, "proxy")]) {
        let [settings, state] = copy_from_elsewhere(theirs, mode);
        let bring_back = || [machine.write(SETTINGS, &settings), machine.write(STATE, &state)];
        bring_back();
        let ran = machine.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains("where no gateway runs"), "{ran:#?}");
        let ran = machine.run(&["disable"]);
        assert!(!ran.stderr.contains("warning") && ran.ok().contains("Disabled"));
        assert_eq!((&machine.settings(), machine.read(STATE).trim()), (theirs, "{}"), "{settings}");
        assert_eq!(machine.problems(), json!([]));

        // Enabling over it must not take the dead gateway for the user's upstream.
        bring_back();
        machine.run(&["enable", "--mode", mode]).ok();
        assert_eq!(machine.problems(), json!([]));
        assert_eq!(machine.read(SETTINGS).matches("pauseless hook").count(), 7);
        machine.run(&["uninstall"]).ok();
        assert_eq!(&machine.settings(), theirs);
    }
}

#[test]
fn a_switcher_brings_back_the_copy_of_an_earlier_enable() {
    let machine = machine();
    let [plain, corp, _] = profiles();
    let enable = |theirs: &Value| {
        machine.write(SETTINGS, theirs.to_string());
        machine.run(&["enable"]).ok();
        machine.read(SETTINGS)
    };
    for (earlier, later) in [(&corp, &plain), (&plain, &corp)] {
        let copy = enable(earlier);
        machine.run(&["disable"]).ok();
        machine.set(&[("listen", &testkit::free_address().to_string())]);
        enable(later);
        machine.write(SETTINGS, &copy);
        assert!(machine.problems().to_string().contains("set env"));
        machine.run(&["disable"]).ok();
        assert_eq!(&machine.settings(), earlier);

        machine.write(SETTINGS, &copy);
        machine.run(&["doctor", "--fix"]);
        assert_eq!(&machine.settings(), earlier);
    }
}

#[test]
fn a_loopback_server_of_the_users_own_stays_and_is_reported_when_it_is_down() {
    let machine = machine();
    let own = format!("http://{}", testkit::free_address());
    for (mode, names) in
        [("base-url", &["ANTHROPIC_BASE_URL"][..]), ("proxy", &["https_proxy", "HTTPS_PROXY"])]
    {
        let mut copy: Value =
            serde_json::from_str(&copy_from_elsewhere(&json!({}), mode)[0]).unwrap();
        names.iter().for_each(|name| copy["env"][name] = own.clone().into());
        machine.write(SETTINGS, copy.to_string());
        machine.run(&["disable"]).ok();
        assert!(names.iter().all(|name| machine.variable(name) == own));
        assert!(!machine.read(SETTINGS).to_lowercase().contains("pauseless"));
        assert!(machine.run(&["disable"]).ok().contains("Nothing was changed"));
        assert!(machine.run(&["doctor"]).stdout.contains("where nothing listens"));
    }
    // Even on the port that the gateway would take.
    let listener = std::net::TcpListener::bind(machine.address).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    machine.write(SETTINGS, json!({ "env": { "ANTHROPIC_BASE_URL": machine.url() } }).to_string());
    assert!(machine.run(&["disable"]).ok().contains("Nothing was changed"));
}

#[test]
fn a_base_url_alone_is_restored_from_its_route_or_removed_with_a_warning() {
    let machine = machine();
    let keep_only = |url: &str| {
        machine.write(SETTINGS, json!({ "env": { "ANTHROPIC_BASE_URL": url } }).to_string())
    };
    keep_only("https://corp.test/a");
    machine.run(&["enable"]).ok();
    let routed = machine.variable("ANTHROPIC_BASE_URL");
    machine.run(&["disable"]).ok();
    keep_only(&routed);
    machine.run(&["disable"]).ok();
    assert_eq!(machine.variable("ANTHROPIC_BASE_URL"), "https://corp.test/a");

    keep_only(&machine.url());
    machine.run(&["disable"]).ok();
    assert_eq!(machine.settings(), json!({}));

    fs::remove_dir_all(machine.paths.routes()).unwrap();
    keep_only(&routed);
    assert!(machine.run(&["enable"]).failed().contains("put your own value there"));
    assert!(machine.run(&["disable"]).stderr.contains("no record of what it replaced"));
    assert_eq!(machine.settings(), json!({}));
}

#[test]
fn with_the_data_gone_all_is_taken_out_but_not_another_homes_install() {
    let machine = machine();
    machine.run(&["enable"]).ok();
    let enabled = machine.snapshot();
    let mut other = machine.command(&["disable"]);
    let other_home = tempfile::tempdir().unwrap();
    assert!(
        Ran::of(other.env("PAUSELESS_HOME", other_home.path()), "").ok().contains("Not enabled")
    );
    assert_eq!(machine.snapshot(), enabled);

    machine.end_processes();
    fs::remove_dir_all(&machine.paths.data).unwrap();
    machine.set(&[("listen", &testkit::free_address().to_string())]);
    machine.run(&["disable"]).ok();
    assert_eq!((machine.settings(), machine.read(STATE).trim()), (json!({}), "{}"));
    assert!(!machine.root.join(".claude/commands/pauseless").exists());
}

/// The files are as that version wrote them: its route has no OpenAI URLs, and its journal no version.
#[test]
fn an_install_of_0_1_1_keeps_its_route_and_can_be_undone_in_part() {
    let (machine, corp) = (machine(), "https://corp.test/");
    let route = format!(r#"{{"url":"{corp}","proxy":null,"no_proxy":null,"extra_ca":null}}"#);
    let id = routes::name(route.as_bytes());
    machine.write(&format!("pauseless/routes/{id}"), route);
    let url = routes::base_url(machine.address, Some(&id));
    let originals =
        json!({ "ANTHROPIC_BASE_URL": { "ours": url, "theirs": corp, "in_settings": true } })
            .to_string();
    let originals = machine
        .write(&format!("pauseless/routes/{}.json", routes::name(originals.as_bytes())), originals);
    let env = json!({ "ANTHROPIC_BASE_URL": url, "PAUSELESS_ORIGINALS": originals, "PAUSELESS_USER_IDLE_COMPACTION_OFF": "0" });
    let settings =
        machine.write(SETTINGS, json!({ "env": env, "idleCompaction": false }).to_string());
    let set = |at: &[&str], ours: &Value, theirs: Option<String>| json!({ "edit": "set", "at": at, "ours": ours, "theirs": theirs });
    let variables = env.as_object().unwrap().iter();
    let mut edits: Vec<_> = variables
        .map(|(name, ours)| {
            set(&["env", name], ours, (*ours == url).then(|| json!(corp).to_string()))
        })
        .collect();
    edits.push(set(&["idleCompaction"], &json!(false), None));
    let entry = |what: &str, undo| json!({ "feature": "enable", "what": what, "undo": undo });
    let journal = json!([
        entry(
            "the gateway's standing start",
            json!({ "do": "remove", "path": machine.paths.installation() })
        ),
        entry(
            &format!("our entries in {}", settings.display()),
            json!({ "do": "unpatch", "path": settings, "patches": [{ "edits": edits, "original": null }] })
        ),
    ]);
    machine.write("pauseless/undo.json", journal.to_string());
    let program = testkit::Home::binary().canonicalize().unwrap();
    let installation = json!({ "mode": "base-url", "listen": machine.address, "program": program, "extra_ca": null, "search_path": "/bin" });
    machine.write("pauseless/enabled.json", installation.to_string());
    machine.set(&[
        ("upstream.openai_url", "http://127.0.0.1:2"),
        ("upstream.chatgpt_url", "http://127.0.0.1:3"),
    ]);

    let problems = machine.problems().to_string();
    assert!(!problems.contains("save the way") && !problems.contains("use base-url"), "{problems}");
    assert!(machine.run(&["enable", "--dry-run"]).ok().contains(&url));
    machine.run(&["enable", "--agent=codex"]).ok();
    machine.run(&["disable", "--agent=claude"]).ok();
    assert_eq!(machine.settings(), json!({ "env": { "ANTHROPIC_BASE_URL": corp } }));
    assert_eq!(machine.problems(), json!([]));

    let newer = machine.read("pauseless/undo.json").replace("\"version\": 2", "\"version\": 99");
    machine.write("pauseless/undo.json", newer);
    assert!(machine.run(&["disable"]).failed().contains("newer pauseless"));
}
