//! Overflow's part of the control API.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use config::overflow::Mode;
use control::overflow::{Account, Allowance, Force, Overflow, Reached};
use engine::overflow::period_name;
use jiff::Timestamp;

use super::book::Page;
use crate::api::{Refusal, Shared};
use crate::{Gateway, blocking};

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/overflow", get(async |State(gateway): Shared| Json(gateway.overflow_state())))
        .route("/overflow/mode", post(force))
        .route("/overflow/test", post(super::trial::run))
}

async fn force(
    State(gateway): Shared,
    Json(force): Json<Force>,
) -> Result<Json<Overflow>, Refusal> {
    let paths = gateway.paths.clone();
    blocking(move || config::overflow::set_mode(&paths, force.mode)).await?;
    gateway.settings.refresh();
    Ok(Json(gateway.overflow_state()))
}

impl Gateway {
    pub(crate) fn overflow_state(&self) -> Overflow {
        let (settings, now) = (self.settings.get(), self.now());
        let overflow = &settings.overflow;
        let secondary = overflow.secondary();
        let mut pages: Vec<Page> =
            self.overflow.book.pages(&self.paths).values().cloned().collect();
        pages.sort_by_key(|page| Reverse(page.seen));
        // A login's token is renewed every few hours, and the newest speaks for the account.
        let mut labels = HashSet::new();
        pages.retain(|page| labels.insert(page.label.clone()));
        let in_use = secondary.as_ref().filter(|_| overflow.mode != Mode::Off);
        let problem =
            |secondary| self.objection_to(secondary).or(self.overflow.trouble.with(secondary));
        Overflow {
            mode: overflow.mode,
            chain: overflow.chain.clone(),
            spent_today: self.ledger.as_ref().map_or(0.0, |it| it.spent_today(now).secondary),
            daily_cap: overflow.daily_cap.0,
            problem: in_use.and_then(problem),
            secondary: secondary.map(|secondary| secondary.name),
            accounts: pages.into_iter().map(|page| account(page, now)).collect(),
        }
    }
}

fn account(Page { label, seen, gauges, limits }: Page, now: Timestamp) -> Account {
    let allowances = gauges.into_iter().map(|gauge| {
        let resets = gauge.resets.and_then(|second| Timestamp::from_second(second).ok());
        let name = period_name(&gauge.name);
        match resets.is_some_and(|resets| resets <= now) {
            true => Allowance { name, used: 0.0, resets: None },
            false => Allowance { name, used: gauge.used, resets },
        }
    });
    let reached = limits.reached(now).map(|limit| Reached {
        limit: limit.kind.to_string(),
        models: limit.scope.to_string(),
        resets: limit.resets,
    });
    Account { label, seen, allowances: allowances.collect(), reached: reached.collect() }
}
