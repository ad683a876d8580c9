//! The answer of `pauseless usage`, as the terminal and the dashboard both get it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::cause::{Cause, Group};
use super::limits::{Limit, Pace, Unseen};
use super::period::Period;
use super::remedy::{Remedy, Source};
use crate::cost::Usage;
use crate::label::Label;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "UsageReport")]
pub struct Report {
    pub source: Source,
    pub period: Period,
    /// The plan that the report is about, or `None` for a key.
    pub plan: Option<String>,
    /// The limit that every `share` is of. `None` on a key, and until the readings show its size.
    pub limit: Option<Limit>,
    /// The order and each `part` go by the plan's weights, and not by dollars.
    pub is_weighted: bool,
    pub total: Total,
    /// The dearest first. The entries add up to `total`.
    pub by_cause: Vec<CauseUse>,
    /// The dearest sessions and events, dearest first.
    pub sessions: Vec<SessionUse>,
    pub events: Vec<EventUse>,
    /// The steps of the period that had a request, oldest first.
    pub over_time: Vec<Step>,
    pub unseen: Option<Unseen>,
    pub pace: Vec<Pace>,
    pub remedies: Vec<Advice>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[schemars(rename = "UsageAmount")]
pub struct Amount {
    /// At API rates.
    pub dollars: f64,
    /// The share of one period's allowance, which can exceed 1 over several periods.
    pub share: Option<f64>,
    /// The part of the report's total. A remedy's gain on a plan is always by the plan's weights.
    pub part: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "UsageTotal")]
pub struct Total {
    #[serde(flatten)]
    pub amount: Amount,
    pub sessions: usize,
    pub requests: u64,
    /// The requests that only `requests` and `tokens` include, for want of a price.
    pub unpriced_requests: u64,
    /// The part of `dollars` that the report's key or plan did not pay.
    pub dollars_paid_otherwise: f64,
    #[schemars(with = "BTreeMap<String, u64>")]
    pub tokens: Usage,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CauseUse {
    pub cause: Cause,
    pub group: Group,
    pub name: &'static str,
    /// The requests that had tokens of this cause.
    pub requests: u64,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SessionUse {
    pub label: Label,
    pub requests: u64,
    /// The group of causes that took the most.
    pub mostly: Group,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct EventUse {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub label: Label,
    pub cause: Cause,
    pub text: String,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "UsageStep")]
pub struct Step {
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[schemars(with = "BTreeMap<String, Amount>")]
    pub by_group: BTreeMap<Group, Amount>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Advice {
    pub remedy: Remedy,
    pub text: String,
    pub command: String,
    /// An estimate of what the remedy would have saved in this period. Gains overlap.
    pub gain: Amount,
    /// The true gain may be much smaller.
    pub is_upper_bound: bool,
}

impl Report {
    /// Completes the labels, which a tally makes from the sessions' ids alone.
    pub fn name_sessions(&mut self, label_of: impl Fn(&str) -> Option<Label>) {
        let of_events = self.events.iter_mut().map(|event| &mut event.label);
        for label in self.sessions.iter_mut().map(|session| &mut session.label).chain(of_events) {
            if let Some(known) = label_of(&label.session) {
                *label = known;
            }
        }
    }
}
