//! Lid mode's switches and status reports, which the commands and the gateway's routes share.
//! They work without a gateway. The loops that keep the computer awake and join the hotspot are the
//! gateway's.

pub mod awake;
pub mod hotspot;

use config::{Paths, Settings};
use host::blocking;
use serde_json::Value;
use store::journal::{Entry, Journal};

async fn load_settings(paths: &Paths) -> Result<Settings, config::Error> {
    let paths = paths.clone();
    blocking(move || Settings::load(&paths)).await
}

/// Stores changes to one section of the settings. A null leaves its setting alone.
async fn set(paths: &Paths, section: &str, changes: Value) -> Result<Settings, config::Error> {
    let changes = changes.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    // These values are written in JSON as they are in TOML, so a name is never taken for a number.
    let changes: Vec<_> =
        changes.map(|(name, value)| (format!("{section}.{name}"), value.to_string())).collect();
    let paths = paths.clone();
    blocking(move || {
        let changes: Vec<_> = changes.iter().map(|(name, value)| (&**name, &**value)).collect();
        config::set(&paths, &changes)
    })
    .await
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
