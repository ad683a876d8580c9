//! Drift, and its repair.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::net::serve;

use crate::install::support::{Machine, NOWHERE, SETTINGS, api};

fn machine(upstream: &str) -> Machine {
    let machine = Machine::new(upstream);
    machine.install("claude", "echo '2.1.358 (Claude Code)'");
    machine
}

#[tokio::test(flavor = "multi_thread")]
async fn each_drift_is_reported_and_repaired() {
    let machine = machine(&format!("http://{}", serve(api("upstream")).await));
    machine.run(&["doctor"]).ok();
    machine.run(&["enable"]).ok();
    let remove = |path: &str| fs::remove_file(machine.root.join(path)).unwrap();
    let harms: [(&dyn Fn(), &str); 8] = [
        (
            &|| _ = machine.write(SETTINGS, machine.read(SETTINGS).replace("\"Stop\"", "\"Gone\"")),
            "set hooks in",
        ),
        (&|| _ = machine.write(".claude.json", "{}"), "set mcpServers in"),
        (&|| remove(".claude/commands/pauseless/restore.md"), "add the slash commands"),
        (&|| machine.kill_all(), "start the gateway"),
        (&|| machine.set(&[("intercept", "proxy")]), "use proxy mode"),
        (&|| fs::remove_dir_all(machine.paths.routes()).unwrap(), "save the way"),
        (&|| machine.set(&[("listen", &testkit::free_address().to_string())]), "start the gateway"),
        (
            &|| {
                fs::set_permissions(machine.paths.token(), PermissionsExt::from_mode(0o644))
                    .unwrap()
            },
            "other users can read",
        ),
    ];
    for (harm, finding) in harms {
        harm();
        let ran = machine.run(&["doctor"]);
        assert!(ran.code == Some(1) && ran.stdout.contains(finding), "{finding}: {ran:#?}");
        assert!(machine.run(&["doctor", "--fix"]).ok().contains("No problems found"));
    }
}

#[test]
fn seen_from_inside_a_session_nothing_has_drifted() {
    let machine = machine(NOWHERE);
    machine.write(SETTINGS, r#"{"autoCompactEnabled": false}"#);
    for mode in ["base-url", "proxy"] {
        machine.run(&["enable", "--mode", mode]).ok();
        let (settings, mut enable) = (machine.settings(), machine.command(&["enable"]));
        let variables = settings["env"].as_object().unwrap().iter();
        enable.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
        assert!(testkit::Ran::of(&mut enable, "").ok().contains("Nothing was changed"));
    }
}

#[test]
fn what_cannot_be_repaired_is_named_with_its_remedy() {
    let machine = machine(NOWHERE);
    machine.run(&["enable"]).ok();
    machine.write("project/.claude/settings.json", json!({ "disableAllHooks": true }).to_string());
    machine.install("claude", "exit 1");
    let report = machine.run(&["doctor", "--fix"]).stdout;
    for finding in [
        "install Claude Code again",
        "`disableAllHooks`",
        "cannot reach http://127.0.0.1:1",
        "3 problems",
    ] {
        assert!(report.contains(finding), "{finding}: {report}");
    }
    machine.write("pauseless/config.toml", "listne = 1");
    assert!(machine.run(&["doctor"]).stdout.contains("listen"));
    machine.run(&["uninstall"]).ok();
}
