//! Where the money or the plan's limit went, as `pauseless usage` reports it.

use axum::extract::{Query, State};
use axum::response::Response;
use engine::usage::Span;
use http::HeaderMap;
use store::ledger::{Filter, UsageQuery};

use super::Shared;
use super::overview::{self, Period};
use crate::refusal::Refusal;
use crate::state::status;

pub async fn recorded(State(dashboard): Shared, Query(Period { days }): Query<Period>) -> Response {
    dashboard
        .answer(move |core| {
            let mut report = core.storage.costs.ledger()?.usage(&UsageQuery {
                span: days.map_or(Span::Current, |days| Span::Days(days.get())),
                filter: &Filter::default(),
                settings: &core.settings.get(),
                now: core.now(),
                client_facts: &|id| core.clients.find(Some(id)).usage_facts(),
            })?;
            let labels = status::labels(core);
            report.name_sessions(|session| labels.get(session).cloned());
            Ok(report)
        })
        .await
}

pub async fn from_transcripts(
    State(dashboard): Shared,
    Query(Period { days }): Query<Period>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let days = days.map(|days| format!("--days={days}"));
    let args = ["usage", "--transcripts", "--json"].into_iter().chain(days.as_deref());
    overview::read_transcripts(&dashboard, &headers, &Vec::from_iter(args)).await
}
