//! An enabled gateway is there when a session needs it.

use std::fs;
use std::process::{Command, Stdio};

use control::daemon;
use serde_json::json;
use sim::{Agent, AgentConfig};
use testkit::net::{http, serve};
use testkit::{Home, Ran, eventually};

use crate::install::support::{
    Computer, NOWHERE, SETTINGS, api, fetch, make_window_small, simulator,
};

#[tokio::test(flavor = "multi_thread")]
async fn no_request_is_refused_while_gateways_come_and_go() {
    let theirs = serve(api("theirs")).await;
    let computer = Computer::new(NOWHERE);
    computer.write(
        SETTINGS,
        json!({ "env": { "ANTHROPIC_BASE_URL": format!("http://{theirs}") } }).to_string(),
    );
    // One that `run` has started gives way.
    computer.serve();
    computer.run(&["enable"]).ok();
    let url = computer.variable("ANTHROPIC_BASE_URL") + "/who";
    assert!(url.starts_with(&computer.url()));
    for _ in 0..3 {
        computer.kill_gateway();
        assert_eq!(fetch(&http(), &url).await.unwrap(), "theirs");
        computer.run(&["stop"]).ok();
        assert_eq!(fetch(&http(), &url).await.unwrap(), "theirs");
    }
}

#[test]
fn after_a_restart_of_the_computer_a_hook_starts_it() {
    let computer = Computer::new(NOWHERE);
    computer.run(&["enable"]).ok();
    computer.kill_all();
    assert!(computer.problems().to_string().contains("start the gateway"));
    computer.hook("SessionStart", "one", json!({ "source": "startup" }));
    eventually("the gateway", || computer.gateway_pid().is_some());
    assert_eq!(computer.problems(), json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_session_outlives_uninstall() {
    let computer = Computer::new(&format!("http://{}", serve(api("upstream")).await));
    computer.run(&["enable"]).ok();
    let mut client = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = client.id().to_string();
    computer.hook_with("SessionStart", "one", json!({}), &[("CLAUDE_PID", &pid)]);
    assert!(computer.run(&["uninstall", "--purge"]).failed().contains("close them first"));
    // The next gateway has never heard of the session.
    computer.kill_gateway();
    assert!(computer.run(&["uninstall"]).ok().contains("keeps serving"));
    computer.kill_gateway();
    assert_eq!(fetch(&http(), &(computer.url() + "/who")).await.unwrap(), "upstream");

    client.wait().unwrap();
    eventually("the end", || {
        !daemon::is_supervised(&computer.paths) && computer.gateway_pid().is_none()
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn uninstall_asks_before_it_leaves_an_outgrown_session_unreleased() {
    let sim = simulator();
    let computer = Computer::new(&sim.url());
    let config = AgentConfig { window: Some(120_000), ..AgentConfig::default() };
    make_window_small(&computer);
    computer.run(&["enable"]).ok();
    Agent::new(computer.url(), config).run("build it").await;
    let name = computer.status().conversations[0].short_id().to_owned();
    computer.install("claude", "echo asked >> ~/asked; echo 'Not logged in' >&2; exit 1");
    for (args, is_tried) in [(&["uninstall", "--no-release"][..], false), (&["uninstall"], true)] {
        let complaint = computer.run(args).failed();
        assert!(complaint.contains(&format!("pauseless release {name}")), "{complaint}");
        assert_eq!(complaint.contains("Not logged in"), is_tried, "{complaint}");
        assert_eq!(computer.root.join("asked").exists(), is_tried);
        assert!(computer.root.join(SETTINGS).exists());
    }
    computer.run(&["uninstall", "--yes"]).ok();
    assert!(!computer.root.join(SETTINGS).exists());
}

/// Enabled from a program of its own, which the test may replace.
fn with_own_program(upstream: &str) -> (Computer, std::path::PathBuf) {
    let computer = Computer::new(upstream);
    let program = computer.root.join("bin/pauseless");
    copy_program(&program);
    Ran::of(computer.program(&program).arg("enable"), "").ok();
    (computer, program)
}

/// By another process, since a file that this one has had open for writing may not run yet.
pub fn copy_program(to: &std::path::Path) {
    Ran::of(Command::new("cp").arg(Home::binary()).arg(to), "").ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_takes_over_while_the_old_gateway_finishes_its_stream() {
    let (computer, program) = with_own_program(&format!("http://{}", serve(api("upstream")).await));
    let old = computer.gateway_pid().unwrap();
    let mut events = http().get(computer.url() + "/events").send().await.unwrap();
    copy_program(&program.with_extension("new"));
    fs::rename(program.with_extension("new"), program).unwrap();
    eventually("the new gateway", || computer.gateway_pid().is_some_and(|pid| pid != old));
    for _ in 0..20 {
        events.chunk().await.unwrap().expect("the stream ended");
    }
    assert!(host::process::is_alive(old));
    drop(events);
    eventually("the old one's end", || !host::process::is_alive(old));
}

#[test]
#[ignore = "waits for half a minute"]
fn a_hung_gateway_is_replaced_and_a_deleted_program_restores_the_settings() {
    let ((hung, _), (orphaned, program)) = (with_own_program(NOWHERE), with_own_program(NOWHERE));
    let old = hung.gateway_pid().unwrap();
    crate::install::support::signal(old, nix::sys::signal::Signal::SIGSTOP);
    fs::remove_file(program).unwrap();
    eventually("a new gateway", || daemon::greet(&hung.paths).is_some_and(|it| it.1.pid != old));
    eventually("the settings", || !orphaned.root.join(".claude").exists());
    eventually("the supervisor's end", || !daemon::is_supervised(&orphaned.paths));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_install_outlives_its_data_folder_and_can_still_be_undone() {
    let theirs = serve(api("theirs")).await;
    let computer = Computer::new(NOWHERE);
    let own = json!({ "env": { "ANTHROPIC_BASE_URL": format!("http://{theirs}") } }).to_string();
    computer.write(SETTINGS, &own);
    computer.run(&["enable"]).ok();
    let url = computer.variable("ANTHROPIC_BASE_URL") + "/who";
    // The supervisor copies the files at the start of each round.
    tokio::time::sleep(3 * install::supervisor::ROUND).await;
    fs::remove_dir_all(&computer.paths.data).unwrap();
    eventually("the files", || {
        daemon::is_supervised(&computer.paths) && computer.gateway_pid().is_some()
    });
    assert_eq!(fetch(&http(), &url).await.unwrap(), "theirs");
    computer.run(&["disable"]).ok();
    assert_eq!(computer.read(SETTINGS), own);
}
