//! Claude Code's settings as they come back from a backup, a switcher or another computer.

use std::fs;

use config::routes;
use serde_json::{Value, json};
use testkit::Ran;

use crate::install::support::{Computer, NOWHERE, SETTINGS};

const STATE: &str = ".claude.json";

fn computer() -> Computer {
    let computer = Computer::new(NOWHERE);
    computer.install("claude", "echo '2.1.358 (Claude Code)'");
    computer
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

/// The two files as an `enable` over `theirs` leaves them, on a computer that is then gone.
fn copy_from_elsewhere(theirs: &Value, mode: &str) -> [String; 2] {
    let other = computer();
    other.set(&[("compaction.status_line", "true")]);
    other.write(SETTINGS, theirs.to_string());
    other.run(&["enable", "--mode", mode]).ok();
    [other.read(SETTINGS), other.read(STATE)]
}

#[test]
fn a_copy_from_another_computer_is_found_and_restored() {
    let computer = computer();
    for (theirs, mode) in profiles().iter().flat_map(|it| [(it, "base-url"), (it, "proxy")]) {
        let [settings, state] = copy_from_elsewhere(theirs, mode);
        let bring_back = || [computer.write(SETTINGS, &settings), computer.write(STATE, &state)];
        bring_back();
        let ran = computer.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains("where no gateway runs"), "{ran:#?}");
        let ran = computer.run(&["disable"]);
        assert!(!ran.stderr.contains("warning") && ran.ok().contains("Disabled"));
        assert_eq!(
            (&computer.settings(), computer.read(STATE).trim()),
            (theirs, "{}"),
            "{settings}"
        );
        assert_eq!(computer.problems(), json!([]));

        // Enabling over it must not take the dead gateway for the user's upstream.
        bring_back();
        computer.run(&["enable", "--mode", mode]).ok();
        assert_eq!(computer.problems(), json!([]));
        assert_eq!(computer.read(SETTINGS).matches("pauseless hook").count(), 7);
        computer.run(&["uninstall"]).ok();
        assert_eq!(&computer.settings(), theirs);
    }
}

#[test]
fn a_switcher_brings_back_the_copy_of_an_earlier_enable() {
    let computer = computer();
    let [plain, corp, _] = profiles();
    let enable = |theirs: &Value| {
        computer.write(SETTINGS, theirs.to_string());
        computer.run(&["enable"]).ok();
        computer.read(SETTINGS)
    };
    for (earlier, later) in [(&corp, &plain), (&plain, &corp)] {
        let copy = enable(earlier);
        computer.run(&["disable"]).ok();
        computer.set(&[("listen", &testkit::free_address().to_string())]);
        enable(later);
        computer.write(SETTINGS, &copy);
        assert!(computer.problems().to_string().contains("set env"));
        computer.run(&["disable"]).ok();
        assert_eq!(&computer.settings(), earlier);

        computer.write(SETTINGS, &copy);
        computer.run(&["doctor", "--fix"]);
        assert_eq!(&computer.settings(), earlier);
    }
}

#[test]
fn a_loopback_server_of_the_users_own_stays_and_is_reported_when_it_is_down() {
    let computer = computer();
    let own = format!("http://{}", testkit::free_address());
    for (mode, names) in
        [("base-url", &["ANTHROPIC_BASE_URL"][..]), ("proxy", &["https_proxy", "HTTPS_PROXY"])]
    {
        let mut copy: Value =
            serde_json::from_str(&copy_from_elsewhere(&json!({}), mode)[0]).unwrap();
        names.iter().for_each(|name| copy["env"][name] = own.clone().into());
        computer.write(SETTINGS, copy.to_string());
        computer.run(&["disable"]).ok();
        assert!(names.iter().all(|name| computer.variable(name) == own));
        assert!(!computer.read(SETTINGS).to_lowercase().contains("pauseless"));
        assert!(computer.run(&["disable"]).ok().contains("Nothing was changed"));
        assert!(computer.run(&["doctor"]).stdout.contains("where nothing listens"));
    }
    // Even on the port that the gateway would take.
    let listener = std::net::TcpListener::bind(computer.address).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    computer
        .write(SETTINGS, json!({ "env": { "ANTHROPIC_BASE_URL": computer.url() } }).to_string());
    assert!(computer.run(&["disable"]).ok().contains("Nothing was changed"));
}

#[test]
fn a_base_url_alone_is_restored_from_its_route_or_removed_with_a_warning() {
    let computer = computer();
    let keep_only = |url: &str| {
        computer.write(SETTINGS, json!({ "env": { "ANTHROPIC_BASE_URL": url } }).to_string())
    };
    keep_only("https://corp.test/a");
    computer.run(&["enable"]).ok();
    let routed = computer.variable("ANTHROPIC_BASE_URL");
    computer.run(&["disable"]).ok();
    keep_only(&routed);
    computer.run(&["disable"]).ok();
    assert_eq!(computer.variable("ANTHROPIC_BASE_URL"), "https://corp.test/a");

    keep_only(&computer.url());
    computer.run(&["disable"]).ok();
    assert_eq!(computer.settings(), json!({}));

    fs::remove_dir_all(computer.paths.routes()).unwrap();
    keep_only(&routed);
    assert!(computer.run(&["enable"]).failed().contains("put your own value there"));
    assert!(computer.run(&["disable"]).stderr.contains("no record of what it replaced"));
    assert_eq!(computer.settings(), json!({}));
}

#[test]
fn with_the_data_gone_all_is_taken_out_but_not_another_homes_install() {
    let computer = computer();
    computer.run(&["enable"]).ok();
    let enabled = computer.snapshot();
    let mut other = computer.command(&["disable"]);
    let other_home = tempfile::tempdir().unwrap();
    assert!(
        Ran::of(other.env("PAUSELESS_HOME", other_home.path()), "").ok().contains("Not enabled")
    );
    assert_eq!(computer.snapshot(), enabled);

    computer.end_processes();
    fs::remove_dir_all(&computer.paths.data).unwrap();
    computer.set(&[("listen", &testkit::free_address().to_string())]);
    computer.run(&["disable"]).ok();
    assert_eq!((computer.settings(), computer.read(STATE).trim()), (json!({}), "{}"));
    assert!(!computer.root.join(".claude/commands/pauseless").exists());
}

/// The files are as that version wrote them: its route has no OpenAI URLs, and its journal no version.
#[test]
fn an_install_of_0_1_1_keeps_its_route_and_can_be_undone_in_part() {
    let (computer, corp) = (computer(), "https://corp.test/");
    let route = format!(r#"{{"url":"{corp}","proxy":null,"no_proxy":null,"extra_ca":null}}"#);
    let id = routes::name(route.as_bytes());
    computer.write(&format!("pauseless/routes/{id}"), route);
    let url = routes::base_url(computer.address, Some(&id));
    let originals =
        json!({ "ANTHROPIC_BASE_URL": { "ours": url, "theirs": corp, "in_settings": true } })
            .to_string();
    let originals = computer
        .write(&format!("pauseless/routes/{}.json", routes::name(originals.as_bytes())), originals);
    let env = json!({ "ANTHROPIC_BASE_URL": url, "PAUSELESS_ORIGINALS": originals, "PAUSELESS_USER_IDLE_COMPACTION_OFF": "0" });
    let settings =
        computer.write(SETTINGS, json!({ "env": env, "idleCompaction": false }).to_string());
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
            json!({ "do": "remove", "path": computer.paths.installation() })
        ),
        entry(
            &format!("our entries in {}", settings.display()),
            json!({ "do": "unpatch", "path": settings, "patches": [{ "edits": edits, "original": null }] })
        ),
    ]);
    computer.write("pauseless/undo.json", journal.to_string());
    let program = testkit::Home::binary().canonicalize().unwrap();
    let installation = json!({ "mode": "base-url", "listen": computer.address, "program": program, "extra_ca": null, "search_path": "/bin" });
    computer.write("pauseless/enabled.json", installation.to_string());
    computer.set(&[
        ("upstream.openai_url", "http://127.0.0.1:2"),
        ("upstream.chatgpt_url", "http://127.0.0.1:3"),
    ]);

    let problems = computer.problems().to_string();
    assert!(!problems.contains("save the way") && !problems.contains("use base-url"), "{problems}");
    assert!(computer.run(&["enable", "--dry-run"]).ok().contains(&url));
    computer.run(&["enable", "--agent=codex"]).ok();
    computer.run(&["disable", "--agent=claude"]).ok();
    assert_eq!(computer.settings(), json!({ "env": { "ANTHROPIC_BASE_URL": corp } }));
    assert_eq!(computer.problems(), json!([]));

    let newer = computer.read("pauseless/undo.json").replace("\"version\": 2", "\"version\": 99");
    computer.write("pauseless/undo.json", newer);
    assert!(computer.run(&["disable"]).failed().contains("newer pauseless"));
}
