//! Work with the lid closed: keeping the machine awake, and joining the hotspot.
//!
//! Each has a loop, which runs no timer while the feature is off, and a `switch` module that the
//! commands and the dashboard's routes share.

pub mod awake;
pub mod hotspot;
mod sessions;

use std::sync::Arc;

use axum::{Json, Router};
use config::{Paths, Settings};
use serde_json::Value;
use store::journal::{Entry, Journal};

use crate::api::Refusal;
use crate::{Gateway, blocking};

#[derive(Default)]
pub(crate) struct Machine {
    awake: tokio::sync::Mutex<awake::Hold>,
    hotspot: hotspot::Watch,
    survivors: sessions::Survivors,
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
    Ok(Json(outcome?))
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

const NOT_RUNNING: &str = "the gateway is not running: `pauseless run` starts it";
