//! What `enable` does to Claude Code's files, and how it is undone.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use testkit::Ran;

use crate::install::support::{Machine, NOWHERE, SETTINGS};

const THEIRS: &str = r#"{
    "model": "opus",
    "env": { "ANTHROPIC_BASE_URL": "http://127.0.0.1:2/corp", "EDITOR": "v\u0069" },
    "idleCompaction": true,
    "permissions": {"allow": ["Read"], "deny": ["Bash(rm:*)"]},
    "hooks": {
        "Stop": [{ "hooks": [{ "type": "command", "command": "say done" }] }]
    }
}
"#;

#[test]
fn disable_gives_back_every_byte_of_files_as_users_save_them() {
    let machine = Machine::new(NOWHERE);
    let texts = [
        None,
        Some("".into()),
        Some("{}".into()),
        Some("{ \"env\": {}, \"hooks\": {\"Stop\": [ ]} }\n\n".into()),
        Some(THEIRS.into()),
        Some(format!("\u{feff}{}", THEIRS.replace('\n', "\r\n").replace("    ", "\t"))),
        Some(THEIRS.replace("http://", "http:\\/\\/").replace(['\n', ' '], "")),
    ];
    for (text, mode) in texts.iter().zip(["base-url", "proxy"].iter().cycle()) {
        if let Some(text) = text {
            machine.write(SETTINGS, text);
            machine.write(".claude.json", text);
        }
        let before = machine.snapshot();
        machine.run(&["enable", "--mode", mode]).ok();
        assert!(machine.settings()["hooks"]["SessionStart"].is_array());
        assert!(machine.read(".claude.json").contains("\"mcp\""));
        let enabled = machine.snapshot();
        assert!(machine.run(&["enable"]).ok().contains("Nothing was changed"), "{text:?}");
        assert_eq!((machine.snapshot(), machine.problems()), (enabled, json!([])));
        machine.run(&["disable"]).ok();
        assert_eq!(machine.snapshot(), before);
        assert_eq!(machine.gateway_pid(), None);
    }
}

#[test]
fn what_the_user_has_changed_since_stays() {
    let machine = Machine::new(NOWHERE);
    let real = machine.write("dotfiles/settings.json", THEIRS);
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    fs::create_dir(machine.root.join(".claude")).unwrap();
    std::os::unix::fs::symlink(&real, machine.root.join(SETTINGS)).unwrap();
    machine.run(&["enable"]).ok();
    assert!(machine.read(SETTINGS).contains(r#""EDITOR": "v\u0069""#));

    let edit = |settings: &mut Value| {
        settings["model"] = "haiku".into();
        settings["env"]["ENABLE_TOOL_SEARCH"] = "auto".into();
        settings["permissions"]["allow"].as_array_mut().unwrap().push("Edit".into());
    };
    let (mut edited, mut expected) = (machine.settings(), serde_json::from_str(THEIRS).unwrap());
    edit(&mut edited);
    edit(&mut expected);
    machine.write(SETTINGS, format!("{edited:#}"));
    machine.write(".claude/commands/pauseless/mine.md", "mine");
    machine.run(&["disable"]).ok();
    assert_eq!(machine.settings(), expected);
    assert_eq!(machine.read(".claude/commands/pauseless/mine.md"), "mine");
    assert!(machine.root.join(SETTINGS).is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_file_that_the_client_could_not_read_is_refused_and_left_alone() {
    let machine = Machine::new(NOWHERE);
    let comma = THEIRS.replace("\"Bash(rm:*)\"", "\"Bash(rm:*)\",");
    let cases: [(&str, &[u8], &str); 7] = [
        (SETTINGS, comma.as_bytes(), "trailing comma at line 5"),
        (SETTINGS, b"// mine\n{}", "line 1"),
        (SETTINGS, b"[]", "expected a map"),
        (SETTINGS, b"{\"hooks\": []}", "`hooks` must be an object"),
        (SETTINGS, b"{\"env\": {}, \"env\": {}}", "twice"),
        (SETTINGS, b"\xff\xfe{\0}\0", "save it as UTF-8"),
        (".claude.json", b"{\"projects\": {", "EOF"),
    ];
    for (path, bytes, cause) in cases {
        let path = machine.write(path, bytes);
        let before = machine.snapshot();
        let complaint = machine.run(&["enable"]).failed();
        assert!(
            complaint.contains(cause) && complaint.contains(path.to_str().unwrap()),
            "{complaint}"
        );
        assert_eq!(machine.snapshot(), before);
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn while_the_settings_cannot_be_restored_the_gateway_stays() {
    let machine = Machine::new(NOWHERE);
    machine.run(&["enable"]).ok();
    let enabled = machine.read(SETTINGS);
    machine.write(SETTINGS, format!("{enabled},"));
    assert!(machine.run(&["disable"]).failed().contains("must be mended"));
    assert!(machine.gateway_pid().is_some());
    machine.write(SETTINGS, enabled);
    machine.run(&["disable"]).ok();
    assert!(!machine.root.join(".claude").exists());
}

#[test]
fn a_dry_run_and_a_taken_port_change_nothing() {
    let machine = Machine::new(NOWHERE);
    machine.write(SETTINGS, THEIRS);
    let everything = || walkdir::WalkDir::new(&machine.root).into_iter().count();
    let before = (machine.snapshot(), everything());
    let shown = machine.run(&["enable", "--dry-run"]).ok();
    assert!(
        shown.contains(&format!("env.ANTHROPIC_BASE_URL = \"{}/pauseless/route/", machine.url())),
        "{shown}"
    );
    assert_eq!((machine.snapshot(), everything()), before);

    let _squatter = std::net::TcpListener::bind(machine.address).unwrap();
    assert!(machine.run(&["enable"]).failed().contains("config set listen"));
    assert_eq!(machine.snapshot(), before.0);
}

#[test]
fn the_users_keys_are_neither_shown_nor_copied() {
    let machine = Machine::new(NOWHERE);
    machine.write(SETTINGS, r#"{"env":{"ANTHROPIC_API_KEY":"planted key"}}"#);
    machine.write(".claude.json", r#"{ "primaryApiKey": "planted key" }"#);
    let before = machine.snapshot();
    assert!(!machine.run(&["enable", "--dry-run"]).ok().contains("planted"));
    machine.run(&["enable"]).ok();
    assert!(machine.files_holding("planted").is_empty());
    // After a reboot, another process has the id of a client that was open.
    machine.write(&format!("pauseless/clients/{}", std::process::id()), "1");
    assert!(!machine.run(&["disable"]).ok().contains("keeps serving"));
    assert_eq!(machine.snapshot(), before);
}

#[test]
fn modes_are_switched_in_place_and_another_config_dir_is_respected() {
    let machine = Machine::new(NOWHERE);
    machine.write("work/settings.json", "{\n  \"model\": \"opus\"\n}\n");
    let before = machine.snapshot();
    let enable = |mode| {
        let mut command = machine.command(&["enable", "--mode", mode]);
        command.env("CLAUDE_CONFIG_DIR", machine.root.join("work"));
        Ran::of(command.env("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:3"), "").ok();
        machine.read("work/settings.json")
    };
    let (first, second) = (enable("base-url"), enable("PROXY"));
    assert!(first.contains("ANTHROPIC_BASE_URL") && !first.contains("HTTPS_PROXY"));
    assert!(second.contains("HTTPS_PROXY") && !second.contains("ANTHROPIC_BASE_URL"));
    assert!(!second.contains("hunter2") && machine.read("work/.claude.json").contains("pauseless"));
    assert_eq!(enable("base-url"), first);
    machine.run(&["disable"]).ok();
    assert_eq!(machine.snapshot(), before);
}

#[test]
fn uninstall_keeps_the_data_and_purge_deletes_only_that() {
    let machine = Machine::new(NOWHERE);
    let before = machine.snapshot();
    machine.run(&["enable", "--mode=proxy"]).ok();
    machine.write("pauseless/archive.db.mine", "mine");
    assert!(machine.run(&["uninstall"]).ok().contains("--purge"));
    assert!(machine.paths.database().exists() && machine.snapshot() == before);
    machine.run(&["enable"]).ok();
    machine.run(&["uninstall", "--purge"]).ok();
    let left = fs::read_dir(&machine.paths.data).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["archive.db.mine"]);
}

/// Each file is replaced by a rename, so a kill before each of those reaches every state there is.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_is_undone() {
    let machine = Machine::new(NOWHERE);
    crate::install::services::install_user_manager(&machine);
    machine.write(SETTINGS, THEIRS.replace("ANTHROPIC_BASE_URL", "OTHER"));
    let before = machine.snapshot();
    for (earlier, command) in [
        (None, &["enable", "--mode=proxy"][..]),
        (Some("--mode=base-url"), &["enable", "--mode=proxy"]),
        (Some("--mode=proxy"), &["disable"]),
    ] {
        let mut kills = 0;
        // strace counts each of the calls by itself.
        for call in ["?rename", "renameat", "renameat2"] {
            for nth in 1.. {
                earlier.into_iter().for_each(|mode| _ = machine.run(&["enable", mode]).ok());
                let mut strace = machine.program("strace");
                strace.args(["-o/dev/null", &format!("--inject={call}:signal=KILL:when={nth}")]);
                let ran = Ran::of(strace.arg(testkit::Home::binary()).args(command), "");
                // The client is never left pointing at nothing.
                assert!(
                    !machine.read(SETTINGS).contains(&machine.url())
                        || machine.gateway_pid().is_some()
                );
                machine.run(&["uninstall"]).ok();
                assert_eq!(machine.snapshot(), before, "{command:?} killed at {call} {nth}");
                assert_eq!(machine.gateway_pid(), None);
                if ran.code.is_some() {
                    ran.ok();
                    break;
                }
                kills += 1;
            }
        }
        assert!(kills >= 4, "{command:?} was killed only {kills} times");
    }
}
