//! What the gateway has saved, and what it has been doing.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use config::overflow::{Provider, Slot};
use control::session::label;
use engine::cost::SUMMARY_TIME;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use store::ledger::{Filter, Group};

use super::{Shared, activity};
use crate::net;
use crate::refusal::Refusal;
use crate::state::status;

pub async fn about(State(dashboard): Shared) -> Json<Value> {
    let core = &dashboard.core;
    let settings = core.settings.get();
    let clients = core.clients.iter().map(|client| {
        let name = client.dialect().spec().client_name;
        let slot = client.overflow().slot();
        let presets = Provider::ALL.map(Provider::title);
        json!({
            "id": client.id(),
            "name": name,
            "program": client.spec().program,
            "overflow": {
                "setup": slot.setup_command(),
                "presets": if slot == Slot::Provider { &presets[..] } else { &[] },
                "chain": settings.overflow.chain_of(slot),
            },
        })
    });
    Json(json!({
        "clients": Value::from_iter(clients),
        "version": control::VERSION,
        "demo": core.paths.demo_mark().exists(),
        "now": core.now(),
        "problems": status::problems(core),
        "awake": settings.awake.enabled,
        "hotspot": settings.hotspot.name.is_some(),
    }))
}

#[derive(Deserialize)]
pub struct Period {
    days: Option<NonZeroU16>,
}

pub async fn overview(State(dashboard): Shared, Query(Period { days }): Query<Period>) -> Response {
    dashboard
        .answer(move |core| {
            let since = days.map(|days| Filter::first_day(core.now(), days.get()));
            let ledger = core.storage.ledger()?;
            let filter = Filter { since, ..Filter::default() };
            let report = ledger.report(&filter)?;
            let rows = |groups: &[Group]| Value::from_iter(groups.iter().map(Group::to_json));
            let labels = status::labels(core);
            let sessions = report.by_session.iter().filter(|it| labels.contains_key(&it.key));
            let paths =
                BTreeSet::from_iter(report.by_repository.iter().map(|it| PathBuf::from(&it.key)));
            let names = paths.iter().map(|path| {
                (path.to_string_lossy().into_owned(), label::repository_name(path, &paths).into())
            });
            let unused =
                report.by_day.is_empty() && ledger.report(&Filter::default())?.by_day.is_empty();
            Ok(json!({
                "since": since,
                "today": Filter::first_day(core.now(), 1),
                "unused": unused,
                "sessions": sessions.count(),
                "assumed_pause_seconds": SUMMARY_TIME.as_secs(),
                "total": report.total.to_json(),
                "plans": ledger.plan_report(&filter, &core.settings.get().plan)?.accounts,
                "by_day": rows(&report.by_day),
                "by_repository": rows(&report.by_repository),
                "by_model": rows(&report.by_model),
                "by_client": rows(&report.by_client),
                "repository_names": Map::from_iter(names),
                "events": activity::recent(core, &labels),
            }))
        })
        .await
}

/// A process of its own reads the transcripts, so the gateway's memory does not grow with them.
pub async fn estimate(State(dashboard): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    let mut command = tokio::process::Command::new(control::daemon::program()?);
    command.args(["estimate", "--json"]);
    let sign_in = dashboard.browsers.sign_in_of(&headers).unwrap_or_default();
    for client in dashboard.core.clients {
        match sign_in.config_folders.get(client.id()) {
            Some(Some(folder)) => _ = command.env(client.spec().config_variable, folder),
            Some(None) => _ = command.env_remove(client.spec().config_variable),
            None => {}
        }
    }
    let output = host::program::output(&mut command, b"", ESTIMATE_TIME).await?;
    match output.status.success() {
        true => Ok(net::respond(StatusCode::OK, "application/json", output.stdout)),
        false => {
            Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ").into())
        }
    }
}

const ESTIMATE_TIME: Duration = Duration::from_secs(10 * 60);
