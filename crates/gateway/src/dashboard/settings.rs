//! Reading and changing the settings that the page is offered.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use config::{Edit, Paths, Settings};
use control::Answer;
use host::blocking;
use http::StatusCode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Shared;
use super::fields::{FIELDS, Field, is_offered};
use crate::refusal::Refusal;
use crate::state::Core;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Settings")]
pub struct Offer {
    fields: &'static [Field],
    file: String,
    /// The sessions that are left on the disk while storage is off. `None` if they cannot be counted.
    sessions_on_disk: Option<usize>,
    /// Why the file is not in force as it is.
    problem: Option<String>,
    /// The excluded folders that do not exist, by setting.
    absent: BTreeMap<&'static str, Vec<String>>,
    values: Map<String, Value>,
    /// The values again, with quantities as they were typed.
    written: Map<String, Value>,
    defaults: Map<String, Value>,
}

pub async fn read(State(dashboard): Shared) -> Response {
    dashboard.answer(describe).await
}

#[derive(Deserialize)]
pub struct Change {
    name: String,
    /// The value as it would be typed after `pauseless config set NAME`. `None` means the default.
    value: Option<String>,
    /// Whether the user has confirmed a change that deletes stored text.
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
    if !is_offered(name) {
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

fn describe(core: &Core) -> Result<Offer, Refusal> {
    let offered = |mut all: Vec<(String, Value)>| {
        all.retain(|(name, _)| is_offered(name));
        Map::from_iter(all)
    };
    let settings = core.settings.get();
    let absent = ["compaction.exclude", "overflow.exclude"].map(|name| {
        (name, settings.absent_exclusions(name).into_iter().map(String::from).collect())
    });
    let left_on_disk = if settings.storage.enabled {
        Some(0)
    } else {
        core.storage.eraser.sessions_on_disk().ok()
    };
    Ok(Offer {
        fields: FIELDS,
        file: core.paths.settings.to_string_lossy().into_owned(),
        sessions_on_disk: left_on_disk,
        problem: core.settings.error(),
        absent: absent.into(),
        values: offered(config::get(&settings, "")?),
        written: offered(core.settings.in_force().get("")?),
        defaults: offered(config::get(&Settings::default(), "")?),
    })
}
