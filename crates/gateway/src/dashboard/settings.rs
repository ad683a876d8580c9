//! The settings that the page may see and change.
//!
//! They are listed by name, so that a new one stays out until someone has thought about it. None
//! may run a program, hold a secret, or choose where a conversation or a key is sent.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use config::Settings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer;
use crate::Gateway;
use crate::api::{Refusal, Shared};

pub async fn read(State(gateway): Shared) -> Response {
    answer(gateway, describe).await
}

#[derive(Deserialize)]
pub struct Change {
    name: String,
    /// As it would be typed after `pauseless config set NAME`. `None` stands for the default.
    value: Option<String>,
}

pub async fn change(
    State(gateway): Shared,
    Json(Change { name, value }): Json<Change>,
) -> Response {
    let response = answer(gateway.clone(), move |gateway| {
        if !OFFERED.contains(&name.as_str()) {
            return Err(
                format!("`{name}` cannot be changed here: use `pauseless config set`").into()
            );
        }
        match value {
            Some(value) => config::set(&gateway.paths, &[(&name, &value)]),
            None => config::unset(&gateway.paths, &name),
        }?;
        gateway.settings.refresh();
        describe(gateway)
    })
    .await;
    gateway.follow_settings().await;
    response
}

fn describe(gateway: &Gateway) -> Result<Value, Refusal> {
    let values = |settings: &Settings| {
        let mut all = config::get(settings, "")?;
        all.retain(|(name, _)| OFFERED.contains(&name.as_str()));
        Ok::<_, Refusal>(Map::from_iter(all))
    };
    let is_on = gateway.settings.get().storage.enabled;
    let left_on_disk = if is_on { Some(0) } else { gateway.storage.sessions_on_disk().ok() };
    Ok(json!({
        "file": gateway.paths.settings.to_string_lossy(),
        "sessions_on_disk": left_on_disk,
        "values": values(&gateway.settings.get())?,
        "defaults": values(&Settings::default())?,
    }))
}

const OFFERED: &[&str] = &[
    "compaction.enabled",
    "compaction.threshold",
    "compaction.min_interval",
    "compaction.form",
    "compaction.verbatim",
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
