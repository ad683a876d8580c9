//! Services, with a stand-in for their manager.

use std::process::Command;

use host::service::{Manager, Service};
use serde_json::{Value, json};
use testkit::Ran;

use crate::install::support::{Computer, NOWHERE};

/// It starts what the unit says, with no variable but those that the unit sets.
#[cfg(target_os = "linux")]
pub fn install_user_manager(computer: &Computer) {
    computer.install(
        "systemctl",
        r#"echo "$*" >> "$HOME/bin/calls"
case "$*" in *--now* | *start*)
    words=$(sed -n 's/^Environment=//p' "$HOME/.config/systemd/user/pauseless-gateway.service" | tr '\n' ' ')
    start=$(sed -n 's/^ExecStart=//p' "$HOME/.config/systemd/user/pauseless-gateway.service")
    eval "setsid env -i HOME=$HOME $words $start </dev/null >/dev/null 2>&1 &"
esac"#,
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_gateway_is_a_user_service_until_disable() {
    let computer = Computer::new(NOWHERE);
    install_user_manager(&computer);
    let before = computer.snapshot();
    assert!(computer.run(&["enable"]).ok().contains("systemd"));
    let supervisor = control::daemon::supervisor_pid(&computer.paths).unwrap();
    assert!(!computer.read(&format!("/proc/{supervisor}/cmdline")).contains("--detach"));
    std::fs::remove_file(computer.root.join(".config/systemd/user/pauseless-gateway.service"))
        .unwrap();
    assert!(computer.problems().to_string().contains("install the service"));
    computer.run(&["enable"]).ok();
    assert_eq!(control::daemon::supervisor_pid(&computer.paths), Some(supervisor));
    computer.run(&["disable"]).ok();
    assert!(computer.read("bin/calls").contains("--user disable pauseless-gateway.service"));
    assert_eq!(computer.snapshot(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn an_install_that_fails_half_way_is_undone() {
    let computer = Computer::new(NOWHERE);
    computer
        .install("systemctl", r#"case "$*" in *--now*) echo "Unit is masked." >&2; exit 1; esac"#);
    let before = computer.snapshot();
    let complaint = computer.run(&["enable"]).failed();
    assert!(
        complaint.contains("Unit is masked") && complaint.contains("were undone"),
        "{complaint}"
    );
    assert_eq!((computer.snapshot(), computer.problems()), (before, json!([])));
}

#[test]
#[ignore = "needs systemd-analyze and Python"]
fn definitions_pass_their_managers_own_checks() {
    let computer = Computer::new(NOWHERE);
    let odd = "a b%h$x&<é>";
    computer.install(odd, "");
    let service = Service {
        name: "gateway".into(),
        description: "A test".into(),
        program: computer.root.join("bin").join(odd),
        args: vec!["keep".into(), format!("{odd}\"'\\")],
        env: vec![("PAUSELESS_HOME".into(), odd.into())],
        after_end: vec!["release".into()],
    };
    for system in [false, true] {
        let unit = computer
            .write("pauseless-gateway.service", service.definition(Manager::Systemd, system));
        if cfg!(target_os = "linux") {
            assert_verifies(&unit);
        }
    }
    let read =
        "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";
    let job = Ran::of(
        Command::new("python3").args(["-c", read]),
        &service.definition(Manager::Launchd, false),
    );
    let job: Value = serde_json::from_str(&job.ok()).unwrap();
    assert_eq!(job["ProgramArguments"], json!([service.program, "keep", service.args[1]]));
    assert_eq!(job["EnvironmentVariables"], json!({ "PAUSELESS_HOME": odd }));
}

pub fn assert_verifies(unit: &std::path::Path) {
    let ran = Ran::of(Command::new("systemd-analyze").arg("verify").arg(unit), "");
    assert!(ran.code == Some(0) && !ran.stderr.contains("pauseless"), "{ran:#?}");
}
