//! What the user reads in a terminal and in their client, through the real binary.
//!
//! `RECORD=1 cargo test terminal::` records the snapshots again.

mod commands;
mod features;
mod names;
mod notices;
mod real_client;
mod snapshot;
mod status_line;
mod wording;

use std::path::Path;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Script};
use testkit::{Home, Ran, World};

const NOWHERE: &str = "http://127.0.0.1:1";

/// With no gateway. Every host that it could ask is `upstream`.
fn home(upstream: &str) -> Home {
    let home = Home::new(upstream);
    home.set(&[("hotspot.witnesses", &json!([upstream]).to_string())]);
    home
}

/// A turn of `work` adds about 50k tokens, and a summary starts at 20k.
fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let world = World::start(config, &[&[("compaction.threshold", "20k")], settings].concat());
    world.sim.on("work", Script::new().bash_loop(24, 8_000).answer("done"));
    world
}

/// An open session in `folder`, which has had one turn.
async fn session(world: &World, folder: &Path, name: Option<&str>, prompt: &str) -> Agent {
    let mut agent = world.agent(AgentConfig::default());
    let facts = json!({ "source": "startup", "cwd": folder, "session_title": name });
    world.home.hook("SessionStart", agent.session(), facts);
    world.run(&mut agent, prompt).await;
    agent
}

fn close(world: &World, agent: &Agent, folder: &Path) {
    world.home.hook("SessionEnd", agent.session(), json!({ "cwd": folder }));
}

fn run_in(home: &Home, folder: &Path, args: &[&str]) -> Ran {
    Ran::of(home.command(args).current_dir(folder), "")
}

fn json_of(home: &Home, args: &[&str]) -> Value {
    serde_json::from_str(&home.run(args).ok()).unwrap()
}

fn git(home: &Home, folder: &Path, args: &[&str]) {
    let mut git = home.program("git");
    git.current_dir(folder).args(["-c", "user.name=Someone", "-c", "user.email=some@example.com"]);
    Ran::of(git.args(args), "").ok();
}

/// With one commit, on the branch `main`.
fn make_repository(home: &Home, folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    git(home, folder, &["init", "-b", "main"]);
    git(home, folder, &["commit", "--allow-empty", "-m", "Start"]);
}

/// Stands in for a client that is asked to compact a session, and writes its arguments to `asked`.
fn install_compacting_client(home: &Home) {
    home.install("claude", r#"echo "$@" >> ~/asked; echo '{"subtype":"compact_boundary"}'"#);
}
