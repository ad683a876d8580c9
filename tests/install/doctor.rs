//! Drift, and its repair.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::net::serve;

use crate::install::support::{Computer, NOWHERE, SETTINGS, api};

fn computer(upstream: &str) -> Computer {
    let computer = Computer::new(upstream);
    computer.install("claude", "echo '2.1.358 (Claude Code)'");
    computer
}

#[tokio::test(flavor = "multi_thread")]
async fn each_drift_is_reported_and_repaired() {
    let computer = computer(&format!("http://{}", serve(api("upstream")).await));
    computer.run(&["doctor"]).ok();
    computer.run(&["enable"]).ok();
    let remove = |path: &str| fs::remove_file(computer.root.join(path)).unwrap();
    let harms: [(&dyn Fn(), &str); 8] = [
        (
            &|| {
                _ = computer
                    .write(SETTINGS, computer.read(SETTINGS).replace("\"Stop\"", "\"Gone\""))
            },
            "set hooks in",
        ),
        (&|| _ = computer.write(".claude.json", "{}"), "set mcpServers in"),
        (&|| remove(".claude/commands/pauseless/restore.md"), "add the slash commands"),
        (&|| computer.kill_all(), "start the gateway"),
        (&|| computer.set(&[("intercept", "proxy")]), "use proxy mode"),
        (&|| fs::remove_dir_all(computer.paths.routes()).unwrap(), "save the way"),
        (
            &|| computer.set(&[("listen", &testkit::free_address().to_string())]),
            "start the gateway",
        ),
        (
            &|| {
                fs::set_permissions(computer.paths.token(), PermissionsExt::from_mode(0o644))
                    .unwrap()
            },
            "other users can read",
        ),
    ];
    for (harm, finding) in harms {
        harm();
        let ran = computer.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains(finding), "{finding}: {ran:#?}");
        assert!(computer.run(&["doctor", "--fix"]).ok().contains("No problems found"));
    }
}

#[test]
fn seen_from_inside_a_session_nothing_has_drifted() {
    let computer = computer(NOWHERE);
    computer.write(SETTINGS, r#"{"autoCompactEnabled": false}"#);
    for mode in ["base-url", "proxy"] {
        computer.run(&["enable", "--mode", mode]).ok();
        let (settings, mut enable) = (computer.settings(), computer.command(&["enable"]));
        let variables = settings["env"].as_object().unwrap().iter();
        enable.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
        assert!(testkit::Ran::of(&mut enable, "").ok().contains("Nothing was changed"));
    }
}

#[test]
fn what_cannot_be_repaired_is_named_with_its_remedy() {
    let computer = computer(NOWHERE);
    computer.run(&["enable"]).ok();
    computer.write("project/.claude/settings.json", json!({ "disableAllHooks": true }).to_string());
    computer.install("claude", "exit 1");
    let report = computer.run(&["doctor", "--fix"]).stdout;
    for finding in [
        "install Claude Code again",
        "`disableAllHooks`",
        "cannot reach http://127.0.0.1:1",
        "3 problems",
    ] {
        assert!(report.contains(finding), "{finding}: {report}");
    }
    computer.write("pauseless/config.toml", "listne = 1");
    assert!(computer.run(&["doctor"]).stdout.contains("listen"));
    computer.run(&["uninstall"]).ok();
}
