//! One request, as the gateway reports it.

use std::ops::AddAssign;
use std::time::Duration;

use config::compaction::Trigger;
use config::models::Prices;
use config::plan::Weights;
use engine::cost::plan::Reading;
use engine::cost::{Kind, RequestMetrics, Usage};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub started: Timestamp,
    /// How long the request took.
    pub took: Duration,
    pub session: String,
    /// `None` for the main conversation.
    pub agent: Option<String>,
    /// The id of the session's client. Empty for a request that belongs to no session of the user's.
    pub client: String,
    pub repository: Option<String>,
    pub branch: Option<String>,
    pub model: String,
    /// At API rates, with any premium.
    pub prices: Option<Prices>,
    /// Given if a subscription's allowance paid for it.
    pub plan: Option<PlanEntry>,
    pub kind: Kind,
    /// Why a summary or a compaction was made.
    pub trigger: Option<Trigger>,
    /// For a [`Kind::Summary`]: it was paid for, and gave no summary.
    pub is_failed: bool,
    /// The secondary that served it. `None` for the session's own upstream.
    pub provider: Option<String>,
    /// All zero for a compaction that we answered ourselves.
    pub usage: Usage,
    /// How long the session stood still for a summary or a compaction in this request.
    pub pause: Duration,
    /// Given for a [`Kind::Turn`], whose baseline then takes it.
    pub shape: Option<RequestMetrics>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanEntry {
    /// As in [`Calibration`](engine::cost::plan::Calibration).
    pub assumes_api_rates: bool,
    /// A label that stays the same when the login's token is renewed.
    pub account: String,
    /// The weights in use when it was made.
    pub weights: Weights,
    pub reading: Reading,
}

/// Dollars that count against the daily caps. Unknown prices count as cautious ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spending {
    /// Keep-warm reads and idle summaries, by the plan's weights if they were on a plan.
    pub idle: f64,
    pub handoff: f64,
    pub secondary: f64,
}

impl AddAssign for Spending {
    fn add_assign(&mut self, other: Self) {
        self.idle += other.idle;
        self.handoff += other.handoff;
        self.secondary += other.secondary;
    }
}

impl Entry {
    /// A request belongs to the day on which it ended, which is when it is recorded.
    pub(super) fn ended(&self) -> Timestamp {
        self.started.checked_add(self.took).unwrap_or(self.started)
    }

    /// Leaves only its share of the day's spending to be recorded.
    pub fn anonymise(&mut self) {
        self.session.clear();
    }

    pub fn spending(&self) -> Spending {
        let list = self.prices.unwrap_or(Prices::CAUTIOUS);
        let billed = self.plan.as_ref().map_or(list, |plan| plan.weights.apply(list));
        let counted = |counts: bool, prices| if counts { self.usage.dollars(prices) } else { 0.0 };
        let idle_summary = self.kind == Kind::Summary && self.trigger == Some(Trigger::Idle);
        Spending {
            idle: counted(self.kind == Kind::KeepWarm || idle_summary, &billed),
            handoff: counted(self.kind == Kind::Handoff, &list),
            secondary: counted(self.provider.is_some(), &list),
        }
    }
}
