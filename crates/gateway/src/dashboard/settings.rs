//! The settings that the page may see and change.
//!
//! They are listed by name, so that a new one stays out until someone has thought about it. None
//! may run a program, hold a secret, or choose where a conversation or a key is sent.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use config::{Edit, Paths, Settings};
use control::Answer;
use host::blocking;
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Shared;
use crate::refusal::Refusal;
use crate::state::Core;

pub async fn read(State(dashboard): Shared) -> Response {
    dashboard.answer(describe).await
}

#[derive(Deserialize)]
pub struct Change {
    name: String,
    /// As it would be typed after `pauseless config set NAME`. `None` stands for the default.
    value: Option<String>,
    /// The user has agreed to what it deletes.
    #[serde(default)]
    confirmed: bool,
}

pub async fn change(State(dashboard): Shared, Json(change): Json<Change>) -> Response {
    let core = &dashboard.core;
    let (paths, now) = (core.paths.clone(), core.now());
    match blocking(move || store(&paths, &change, now)).await {
        Ok(None) => {}
        Ok(Some(text)) => {
            return (StatusCode::PRECONDITION_REQUIRED, Json(Answer { text })).into_response();
        }
        Err(refusal) => return refusal.into_response(),
    }
    core.reload_settings().await;
    dashboard.answer(describe).await
}

/// Stores the change, or returns the question that the user must answer first.
fn store(paths: &Paths, change: &Change, now: Timestamp) -> Result<Option<String>, Refusal> {
    let name = change.name.as_str();
    if !OFFERED.contains(&name) {
        return Err(format!("`{name}` cannot be changed here: use `pauseless config set`").into());
    }
    let values = change.value.as_deref().map(|value| [(name, value)]);
    let edit = values.as_ref().map_or(Edit::Unset(name), |values| Edit::Set(values));
    // A mistake in the file fails every change but the one that mends it.
    if edit.preview(paths).is_err()
        && let Err(mistake) = Settings::load(paths)
    {
        return Err(format!("the settings file has a mistake, which `pauseless config edit` lets you mend. {mistake}").into());
    }
    if !change.confirmed
        && let Some(question) = store::retention::question(paths, edit, now)?
    {
        return Ok(Some(question));
    }
    edit.apply(paths)?;
    Ok(None)
}

fn describe(core: &Core) -> Result<Value, Refusal> {
    let offered = |mut all: Vec<(String, Value)>| {
        all.retain(|(name, _)| OFFERED.contains(&name.as_str()));
        Map::from_iter(all)
    };
    let settings = core.settings.get();
    let absent = ["compaction.exclude", "overflow.exclude"]
        .map(|name| (name.to_owned(), json!(settings.absent_exclusions(name))));
    let left_on_disk =
        if settings.storage.enabled { Some(0) } else { core.storage.sessions_on_disk().ok() };
    Ok(json!({
        "file": core.paths.settings.to_string_lossy(),
        "sessions_on_disk": left_on_disk,
        "problem": core.settings.error(),
        "absent": Map::from_iter(absent),
        "values": offered(config::get(&settings, "")?),
        "written": offered(core.settings.in_force().get("")?),
        "defaults": offered(config::get(&Settings::default(), "")?),
    }))
}

const OFFERED: &[&str] = &[
    "compaction.enabled",
    "compaction.threshold",
    "compaction.min_interval",
    "compaction.form",
    "compaction.verbatim",
    "compaction.instructions",
    "compaction.notices",
    "compaction.status_line",
    "compaction.exclude",
    "idle.mode",
    "idle.floor",
    "idle.keep_warm",
    "idle.daily_cap",
    "idle.notify",
    "storage.enabled",
    "storage.keep",
    "storage.max_size",
    "handoff.enabled",
    "handoff.commit",
    "handoff.min_prompts",
    "handoff.min_files",
    "handoff.model",
    "handoff.daily_cap",
    "handoff.notify",
    "overflow.daily_cap",
    "overflow.chain",
    "overflow.on_spend_cap",
    "overflow.exclude",
    "awake.while",
    "awake.limit",
    "awake.battery_floor",
    "hotspot.needs_lid_shut",
    "hotspot.needs_session",
    "hotspot.check_every",
    "hotspot.misses",
    "hotspot.retry_after",
    "hotspot.give_up_after",
];
