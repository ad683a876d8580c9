//! What the gateway has saved, and what it has been doing.

use std::num::NonZeroU16;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use engine::cost::SUMMARY_TIME;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use store::ledger::{Filter, Group};

use super::Shared;
use crate::net;
use crate::refusal::Refusal;
use crate::state::status;

pub async fn about(State(dashboard): Shared) -> Json<Value> {
    let core = &dashboard.core;
    let settings = core.settings.get();
    Json(json!({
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
            let events = core.events.recent().into_iter().rev().map(|event| {
                let mut described = json!(event);
                let session = report.by_session.iter().find(|it| it.key == event.session);
                described["repository"] = json!(session.map(|it| &it.repository));
                described["text"] = event.kind.to_string().into();
                described
            });
            let unused =
                report.by_day.is_empty() && ledger.report(&Filter::default())?.by_day.is_empty();
            Ok(json!({
                "since": since,
                "today": Filter::first_day(core.now(), 1),
                "unused": unused,
                "sessions": report.by_session.len(),
                "assumed_pause_seconds": SUMMARY_TIME.as_secs(),
                "total": report.total.to_json(),
                "plans": ledger.plan_report(&filter, &core.settings.get().plan)?.accounts,
                "by_day": rows(&report.by_day),
                "by_repository": rows(&report.by_repository),
                "by_model": rows(&report.by_model),
                "events": Value::from_iter(events),
            }))
        })
        .await
}

/// A process of its own reads the transcripts, so the gateway's memory does not grow with them.
pub async fn estimate() -> Result<Response, Refusal> {
    let mut command = tokio::process::Command::new(control::daemon::program()?);
    command.args(["estimate", "--json"]);
    let output = host::program::output(&mut command, b"", ESTIMATE_TIME).await?;
    match output.status.success() {
        true => Ok(net::respond(StatusCode::OK, "application/json", output.stdout)),
        false => {
            Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ").into())
        }
    }
}

const ESTIMATE_TIME: Duration = Duration::from_secs(10 * 60);
