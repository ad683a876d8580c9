//! The real binary when its data folder is deleted under it.

use std::fs;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use sim::{Agent, AgentConfig};
use testkit::{Home, eventually};

use crate::privacy::crashes::{rig, until_swapped};

fn has_ended(pid: u32) -> bool {
    kill(Pid::from_raw(pid.cast_signed()), None).is_err()
}

/// Deletes the data folder and keeps the settings, as on Linux, where they are in another folder.
/// The folder is moved away first, so that the gateway never finds it half deleted.
fn delete_data(home: &Home) {
    let (old, new) = (home.root.join("old"), home.root.join("new"));
    fs::create_dir(&new).unwrap();
    fs::copy(&home.paths.settings, new.join("config.toml")).unwrap();
    fs::rename(&home.paths.data, &old).unwrap();
    fs::rename(&new, &home.paths.data).unwrap();
    fs::remove_dir_all(old).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gateway_finishes_its_replies_and_ends_and_no_text_comes_back() {
    let (sim, home, mut agent) = rig();
    home.serve();
    until_swapped(&sim, &mut agent).await;
    let (pid, seen) = (home.gateway_pid().unwrap(), sim.records().len());
    assert!(!home.files_holding("planted-prompt-text").is_empty());

    sim.clock().freeze();
    sim.configure(|config| config.reply_latency = Duration::from_secs(60));
    let reply = tokio::spawn(async move {
        agent.run("hello").await;
        agent.errors
    });
    sim.wait_for(seen + 1, |_| true).await;
    // The settings are in this folder too, as on macOS.
    fs::rename(&home.paths.data, home.root.join("old")).unwrap();
    fs::remove_dir_all(home.root.join("old")).unwrap();
    eventually("the port", || std::net::TcpStream::connect(home.address).is_err());
    assert!(!has_ended(pid) && !reply.is_finished());
    // Without these the next gateway would take the default port and the default upstream.
    let settings = config::Settings::load(&home.paths).unwrap();
    assert_eq!((settings.listen.address(), settings.upstream.origin()), (home.address, sim.url()));

    home.serve();
    sim.configure(|config| config.reply_latency = Duration::ZERO);
    eventually("the reply", || {
        sim.clock().advance(Duration::from_secs(10));
        reply.is_finished()
    });
    assert!(reply.await.unwrap().is_empty());
    eventually("the old gateway's end", || has_ended(pid));
    assert!(home.status().conversations.is_empty());
    assert!(home.files_holding("planted-prompt-text").is_empty());

    // The old gateway's end has not harmed the files of the new one.
    until_swapped(&sim, &mut Agent::new(home.url(), AgentConfig::default())).await;
    home.kill_gateway();
    assert!(home.run(&["recall", "planted-prompt-text"]).ok().contains("planted-prompt-text"));
}

#[test]
fn a_command_ends_a_gateway_at_rest_that_has_lost_its_folder() {
    let (_sim, home, _) = rig();
    home.install("claude", "true");
    home.serve();
    let starts: [&dyn Fn(); 2] = [&|| _ = home.run(&["run"]).ok(), &|| home.serve()];
    for start in starts {
        let old = home.gateway_pid().unwrap();
        delete_data(&home);
        start();
        assert!(home.gateway_pid().is_some_and(|new| new != old));
    }
    delete_data(&home);
    home.run(&["stop"]).ok();
    assert!(std::net::TcpStream::connect(home.address).is_err());
}

#[test]
fn settings_that_are_held_back_outlast_the_folder() {
    let (sim, home, _) = rig();
    home.serve();
    // Behind a link, the file stays untouched when the folder goes, as it does on Linux.
    let cut = home.write("cut.toml", format!("listen = \"{}\"\n", home.address));
    fs::remove_file(&home.paths.settings).unwrap();
    std::os::unix::fs::symlink(&cut, &home.paths.settings).unwrap();
    eventually("the notice", || home.run(&["status"]).ok().contains("is gone from the settings"));

    let (old, new) = (home.root.join("old"), home.root.join("new"));
    fs::create_dir(&new).unwrap();
    std::os::unix::fs::symlink(&cut, new.join("config.toml")).unwrap();
    fs::rename(&home.paths.data, old).unwrap();
    fs::rename(&new, &home.paths.data).unwrap();
    home.run(&["stop"]).ok();
    assert_eq!(config::Settings::load(&home.paths).unwrap().upstream.origin(), sim.url());
}
