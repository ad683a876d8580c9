//! Having Codex compact its own rollout. The request goes through the gateway, over the swapped view.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use config::{Paths, Settings};
use serde_json::json;

use super::launch::{self, OurHooks};
use super::server::Server;
use super::setup::Setup;

pub fn compact(
    paths: &Paths,
    gateway: SocketAddr,
    session: &str,
    folder: &Path,
) -> anyhow::Result<()> {
    // `codex exec` would send `/compact` to the model as text.
    let setup = Setup::read(folder, &["app-server".into()])?;
    if let Some(reason) = launch::bypass(&setup) {
        bail!("{reason}");
    }
    // With our hooks this would count as a visit to the session, and end in a handoff.
    let settings = Settings::load(paths)?;
    let mut command = launch::through_gateway(paths, &settings, &setup, gateway, OurHooks::Off)?;
    let mut server = Server::start(command.current_dir(folder), MAX_WAIT)?;
    let outcome = compact_thread(&mut server, session);
    server.finish();
    outcome.context("Codex did not compact the session, and it is unchanged")
}

fn compact_thread(server: &mut Server, thread: &str) -> anyhow::Result<()> {
    server.call("thread/resume", json!({ "threadId": thread, "excludeTurns": true }))?;
    server.call("thread/compact/start", json!({ "threadId": thread }))?;
    let end = server
        .wait_for(|it| it["method"] == "turn/completed" && it["params"]["threadId"] == thread)?;
    let turn = &end["params"]["turn"];
    let reason = turn["error"]["message"].as_str().unwrap_or("it was interrupted");
    ensure!(turn["status"] == "completed", "{reason}");
    Ok(())
}

const MAX_WAIT: Duration = Duration::from_mins(15);
