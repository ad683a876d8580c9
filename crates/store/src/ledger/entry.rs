//! One request, as the gateway reports it.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use config::compaction::Trigger;
use config::models::Prices;
use engine::cost::{RequestMetrics, Usage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub started: Timestamp,
    /// How long the request took.
    pub took: Duration,
    pub session: String,
    /// `None` for the main conversation.
    pub agent: Option<String>,
    pub repository: Option<String>,
    pub model: String,
    pub prices: Option<Prices>,
    pub kind: Kind,
    /// Why a summary or a compaction was made.
    pub trigger: Option<Trigger>,
    /// The secondary that served it. `None` for the session's own upstream.
    pub provider: Option<String>,
    /// All zero for a compaction that we answered ourselves.
    pub usage: Usage,
    /// How long the session stood still for a summary or a compaction in this request.
    pub pause: Duration,
    /// Given for a [`Kind::Turn`], whose twin then follows it.
    pub shape: Option<RequestMetrics>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A step of a conversation, the main one or a subagent's.
    #[default]
    Turn,
    /// A title, a permission check or a side question.
    Auxiliary,
    /// The client's own compaction.
    Compaction,
    Summary,
    KeepWarm,
    Handoff,
}

impl Kind {
    /// Whether the request exists only because of the gateway.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Summary | Self::KeepWarm | Self::Handoff)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Dollars that count against the daily caps. Unknown prices count as cautious ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spending {
    /// Keep-warm reads and idle summaries.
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
        let dollars = self.usage.dollars(&self.prices.unwrap_or(Prices::CAUTIOUS));
        let counted = |counts: bool| if counts { dollars } else { 0.0 };
        let idle_summary = self.kind == Kind::Summary && self.trigger == Some(Trigger::Idle);
        Spending {
            idle: counted(self.kind == Kind::KeepWarm || idle_summary),
            handoff: counted(self.kind == Kind::Handoff),
            secondary: counted(self.provider.is_some()),
        }
    }
}
