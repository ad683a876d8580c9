//! Overflow's part of the control API.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use config::overflow::Mode;
use control::overflow::{Account, Allowance, Force, Overflow as Status, Reached, Serving, Trial};
use control::{Answer, Check};
use engine::overflow::period_name;
use host::blocking;
use http::StatusCode;
use jiff::Timestamp;

use super::Overflow;
use super::blocked::Blocked;
use crate::state::CredentialQuota;

type Shared = State<Arc<Overflow>>;

pub fn routes<S>(overflow: Arc<Overflow>) -> Router<S> {
    Router::new()
        .route("/overflow", get(async |State(overflow): Shared| Json(overflow.status())))
        .route("/overflow/sessions/{session}", get(serving))
        .route("/overflow/mode", post(force))
        .route("/overflow/test", post(super::trial::run))
        .route("/overflow/keys", post(check_keys))
        .with_state(overflow)
}

async fn serving(State(overflow): Shared, Path(session): Path<String>) -> Json<Option<Serving>> {
    Json(overflow.serving(&session))
}

/// Only the gateway knows what its own environment and its own keychain hold.
async fn check_keys(State(overflow): Shared, Query(asked): Query<Trial>) -> Json<Vec<Check>> {
    let mut checks = Vec::new();
    for (_, secondary) in overflow.secondaries(asked.agent.as_deref()) {
        let found = overflow.check_key(&secondary).await;
        let (name, ok) = ("Key".into(), found.is_ok());
        checks.push(Check { name, ok, detail: found.unwrap_or_else(|problem| problem) });
    }
    Json(checks)
}

async fn force(State(overflow): Shared, Json(force): Json<Force>) -> Response {
    let paths = overflow.core.paths.clone();
    if let Err(error) =
        blocking(move || config::change::set_overflow_mode(&paths, force.mode)).await
    {
        return (StatusCode::CONFLICT, Json(Answer { text: error.to_string() })).into_response();
    }
    overflow.core.settings.refresh_off_thread().await;
    Json(overflow.status()).into_response()
}

impl Overflow {
    fn status(&self) -> Status {
        let (settings, now) = (self.core.settings.get(), self.core.now());
        let overflow = &settings.overflow;
        let secondaries = self.secondaries(None);
        let mut quotas = self.core.quotas.all();
        quotas.sort_by_key(|quota| Reverse(quota.seen));
        // A login's token is renewed every few hours. The newest stands for the account.
        let mut labels = HashSet::new();
        quotas.retain(|quota| labels.insert(quota.label.clone()));
        let mut in_use = secondaries.iter().filter(|_| overflow.mode != Mode::Off);
        let problem = in_use.find_map(|(_, secondary)| {
            let blocked = self.check_available(secondary).err();
            blocked.map(|reason| reason.to_string()).or(self.last_errors.of(secondary))
        });
        let is_capped = |secondary| matches!(self.check_cap(secondary), Err(Blocked::CapSpent(_)));
        let accounts: Vec<_> = quotas.into_iter().map(|quota| account(quota, now)).collect();
        Status {
            limit_reached: accounts.iter().any(|account| !account.reached.is_empty()),
            cap_reached: secondaries.iter().any(|(_, secondary)| is_capped(secondary)),
            mode: overflow.mode,
            chain: overflow.chain.clone(),
            spent_today: self.spent_today().unwrap_or_default(),
            daily_cap: overflow.daily_cap.0,
            problem,
            secondary: secondaries.first().map(|(_, secondary)| secondary.name.clone()),
            secondaries: (secondaries.iter())
                .map(|(app, secondary)| (app.id().to_owned(), secondary.name.clone()))
                .collect(),
            accounts,
        }
    }
}

fn account(quota: CredentialQuota, now: Timestamp) -> Account {
    let CredentialQuota { label, client, seen, gauges, limits } = quota;
    let allowances = gauges.into_iter().map(|gauge| {
        let resets = gauge.resets.and_then(|second| Timestamp::from_second(second).ok());
        let name = period_name(&gauge.name);
        if resets.is_some_and(|resets| resets <= now) {
            return Allowance { name, used: 0.0, resets: None };
        }
        Allowance { name, used: gauge.used, resets }
    });
    let reached = limits.reached(now).map(|limit| Reached {
        limit: limit.kind.to_string(),
        models: limit.scope.to_string(),
        resets: limit.resets,
    });
    Account { label, client, seen, allowances: allowances.collect(), reached: reached.collect() }
}
