//! Work with the lid closed: keeping the machine awake, and joining the hotspot.
//!
//! Each has a loop, which runs no timer while the feature is off, and a `switch` module that the
//! commands and the dashboard's routes share.

pub mod awake;
pub mod hotspot;

use std::sync::Arc;
use std::time::Duration;

use axum::{Json, Router};
use config::{Paths, Settings};
use engine::awake::Sessions;
use serde_json::Value;
use store::journal::{Entry, Journal};

use crate::api::Refusal;
use crate::{Gateway, blocking, elapsed};

#[derive(Default)]
pub(crate) struct Machine {
    awake: tokio::sync::Mutex<awake::Hold>,
    hotspot: hotspot::Watch,
}

/// Runs for as long as the gateway serves, and lets go when it stops.
pub(crate) async fn run(gateway: Arc<Gateway>) {
    let both = async { tokio::join!(awake::run(&gateway), hotspot::run(&gateway)) };
    gateway.stopping.run_until_cancelled(both).await;
    gateway.machine.awake.lock().await.leave().await;
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().merge(awake::routes()).merge(hotspot::routes())
}

/// A route's answer, once the gateway has taken up the settings that the route has changed.
async fn answer<T>(gateway: &Gateway, outcome: anyhow::Result<T>) -> Result<Json<T>, Refusal> {
    gateway.follow_settings().await;
    outcome.map(Json).map_err(|error| Refusal(format!("{error:#}")))
}

/// Stores changes to one section of the settings. A null leaves its setting alone.
fn set(paths: &Paths, section: &str, changes: Value) -> Result<Settings, config::Error> {
    let changes = changes.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
    // These values are written in JSON as they are in TOML, so a name is never taken for a number.
    let changes: Vec<_> =
        changes.map(|(name, value)| (format!("{section}.{name}"), value.to_string())).collect();
    config::set(paths, &changes.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>())
}

/// Runs work on the undo journal, which may have to wait for another process.
async fn with_journal<T: Send + 'static>(
    paths: &Paths,
    work: impl FnOnce(&mut Journal) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let paths = paths.clone();
    blocking(move || work(&mut Journal::open(&paths)?)).await
}

async fn record(paths: &Paths, entry: Entry) -> anyhow::Result<()> {
    with_journal(paths, |journal| Ok(journal.record(entry)?)).await
}

async fn undo(
    paths: &Paths,
    chosen: impl Fn(&Entry) -> bool + Send + 'static,
) -> anyhow::Result<()> {
    with_journal(paths, |journal| install::undo::replay(journal, chosen, |_| {})).await
}

fn sessions(gateway: &Gateway) -> Sessions {
    let mut sessions = Sessions::default();
    for conversation in gateway.conversations.all() {
        let state = conversation.lock();
        let quiet = elapsed(state.seen, gateway.now());
        // Without our hooks, or after a restart in mid-turn, only the requests are seen.
        let unhooked = state.prompted.is_none() && state.latest.is_some();
        let recent = unhooked && conversation.parent.is_none() && quiet < UNHOOKED_QUIET;
        let working = state.in_flight > 0 || recent || (state.working && quiet < LONGEST_TOOL);
        sessions.working |= working;
        sessions.open |= working || state.open;
        sessions.prompted = sessions.prompted.max(state.prompted);
    }
    sessions
}

const UNHOOKED_QUIET: Duration = Duration::from_secs(10 * 60);
/// No hook tells of an interrupted turn, so one that has been silent for this long is over.
const LONGEST_TOOL: Duration = Duration::from_secs(30 * 60);
const NOT_RUNNING: &str = "the gateway is not running: `pauseless run` starts it";
