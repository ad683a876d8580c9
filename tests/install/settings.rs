//! What `enable` does to Claude Code's files, and how it is undone.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use testkit::Ran;

use crate::install::support::{Computer, NOWHERE, SETTINGS};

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
    let computer = Computer::new(NOWHERE);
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
            computer.write(SETTINGS, text);
            computer.write(".claude.json", text);
        }
        let before = computer.snapshot();
        computer.run(&["enable", "--mode", mode]).ok();
        assert!(computer.settings()["hooks"]["SessionStart"].is_array());
        assert!(computer.read(".claude.json").contains("\"mcp\""));
        let enabled = computer.snapshot();
        assert!(computer.run(&["enable"]).ok().contains("Nothing was changed"), "{text:?}");
        assert_eq!((computer.snapshot(), computer.problems()), (enabled, json!([])));
        computer.run(&["disable"]).ok();
        assert_eq!(computer.snapshot(), before);
        assert_eq!(computer.gateway_pid(), None);
    }
}

#[test]
fn what_the_user_has_changed_since_stays() {
    let computer = Computer::new(NOWHERE);
    let real = computer.write("dotfiles/settings.json", THEIRS);
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    fs::create_dir(computer.root.join(".claude")).unwrap();
    std::os::unix::fs::symlink(&real, computer.root.join(SETTINGS)).unwrap();
    computer.run(&["enable"]).ok();
    assert!(computer.read(SETTINGS).contains(r#""EDITOR": "v\u0069""#));

    let edit = |settings: &mut Value| {
        settings["model"] = "haiku".into();
        settings["env"]["ENABLE_TOOL_SEARCH"] = "auto".into();
        settings["permissions"]["allow"].as_array_mut().unwrap().push("Edit".into());
    };
    let (mut edited, mut expected) = (computer.settings(), serde_json::from_str(THEIRS).unwrap());
    edit(&mut edited);
    edit(&mut expected);
    computer.write(SETTINGS, format!("{edited:#}"));
    computer.write(".claude/commands/pauseless/mine.md", "mine");
    computer.run(&["disable"]).ok();
    assert_eq!(computer.settings(), expected);
    assert_eq!(computer.read(".claude/commands/pauseless/mine.md"), "mine");
    assert!(computer.root.join(SETTINGS).is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_file_that_the_client_could_not_read_is_refused_and_left_alone() {
    let computer = Computer::new(NOWHERE);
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
        let path = computer.write(path, bytes);
        let before = computer.snapshot();
        let complaint = computer.run(&["enable"]).failed();
        assert!(
            complaint.contains(cause) && complaint.contains(path.to_str().unwrap()),
            "{complaint}"
        );
        assert_eq!(computer.snapshot(), before);
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn while_the_settings_cannot_be_restored_the_gateway_stays() {
    let computer = Computer::new(NOWHERE);
    computer.run(&["enable"]).ok();
    let enabled = computer.read(SETTINGS);
    computer.write(SETTINGS, format!("{enabled},"));
    assert!(computer.run(&["disable"]).failed().contains("must be mended"));
    assert!(computer.gateway_pid().is_some());
    computer.write(SETTINGS, enabled);
    computer.run(&["disable"]).ok();
    assert!(!computer.root.join(".claude").exists());
}

#[test]
fn a_dry_run_and_a_taken_port_change_nothing() {
    let computer = Computer::new(NOWHERE);
    computer.write(SETTINGS, THEIRS);
    let everything = || walkdir::WalkDir::new(&computer.root).into_iter().count();
    let before = (computer.snapshot(), everything());
    let shown = computer.run(&["enable", "--dry-run"]).ok();
    assert!(
        shown.contains(&format!("env.ANTHROPIC_BASE_URL = \"{}/pauseless/route/", computer.url())),
        "{shown}"
    );
    assert_eq!((computer.snapshot(), everything()), before);

    let _squatter = std::net::TcpListener::bind(computer.address).unwrap();
    assert!(computer.run(&["enable"]).failed().contains("config set listen"));
    assert_eq!(computer.snapshot(), before.0);
}

#[test]
fn the_users_keys_are_neither_shown_nor_copied() {
    let computer = Computer::new(NOWHERE);
    computer.write(SETTINGS, r#"{"env":{"ANTHROPIC_API_KEY":"planted key"}}"#);
    computer.write(".claude.json", r#"{ "primaryApiKey": "planted key" }"#);
    let before = computer.snapshot();
    assert!(!computer.run(&["enable", "--dry-run"]).ok().contains("planted"));
    computer.run(&["enable"]).ok();
    assert!(computer.files_holding("planted").is_empty());
    // After a reboot, another process has the id of a client that was open.
    computer.write(&format!("pauseless/clients/{}", std::process::id()), "1");
    assert!(!computer.run(&["disable"]).ok().contains("keeps serving"));
    assert_eq!(computer.snapshot(), before);
}

#[test]
fn modes_are_switched_in_place_and_another_config_dir_is_respected() {
    let computer = Computer::new(NOWHERE);
    computer.write("work/settings.json", "{\n  \"model\": \"opus\"\n}\n");
    let before = computer.snapshot();
    let enable = |mode| {
        let mut command = computer.command(&["enable", "--mode", mode]);
        command.env("CLAUDE_CONFIG_DIR", computer.root.join("work"));
        Ran::of(command.env("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:3"), "").ok();
        computer.read("work/settings.json")
    };
    let (first, second) = (enable("base-url"), enable("PROXY"));
    assert!(first.contains("ANTHROPIC_BASE_URL") && !first.contains("HTTPS_PROXY"));
    assert!(second.contains("HTTPS_PROXY") && !second.contains("ANTHROPIC_BASE_URL"));
    assert!(
        !second.contains("hunter2") && computer.read("work/.claude.json").contains("pauseless")
    );
    assert_eq!(enable("base-url"), first);
    computer.run(&["disable"]).ok();
    assert_eq!(computer.snapshot(), before);
}

#[test]
fn uninstall_keeps_the_data_and_purge_deletes_only_that() {
    let computer = Computer::new(NOWHERE);
    let before = computer.snapshot();
    computer.run(&["enable", "--mode=proxy"]).ok();
    computer.write("pauseless/archive.db.mine", "mine");
    assert!(computer.run(&["uninstall"]).ok().contains("--purge"));
    assert!(computer.paths.database().exists() && computer.snapshot() == before);
    computer.run(&["enable"]).ok();
    computer.run(&["uninstall", "--purge"]).ok();
    let left = fs::read_dir(&computer.paths.data).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["archive.db.mine"]);
}

/// Each file is replaced by a rename, so a kill before each of those reaches every state there is.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_is_undone() {
    let computer = Computer::new(NOWHERE);
    crate::install::services::install_user_manager(&computer);
    computer.write(SETTINGS, THEIRS.replace("ANTHROPIC_BASE_URL", "OTHER"));
    let before = computer.snapshot();
    for (earlier, command) in [
        (None, &["enable", "--mode=proxy"][..]),
        (Some("--mode=base-url"), &["enable", "--mode=proxy"]),
        (Some("--mode=proxy"), &["disable"]),
    ] {
        let mut kills = 0;
        // strace counts each of the calls by itself.
        for call in ["?rename", "renameat", "renameat2"] {
            for nth in 1.. {
                earlier.into_iter().for_each(|mode| _ = computer.run(&["enable", mode]).ok());
                let mut strace = computer.program("strace");
                strace.args(["-o/dev/null", &format!("--inject={call}:signal=KILL:when={nth}")]);
                let ran = Ran::of(strace.arg(testkit::Home::binary()).args(command), "");
                // The client is never left pointing at nothing.
                assert!(
                    !computer.read(SETTINGS).contains(&computer.url())
                        || computer.gateway_pid().is_some()
                );
                computer.run(&["uninstall"]).ok();
                assert_eq!(computer.snapshot(), before, "{command:?} killed at {call} {nth}");
                assert_eq!(computer.gateway_pid(), None);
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
