//! What goes into a [`Policy`](super::Policy), and what comes out.

use std::time::Duration;

use config::Settings;
use config::compaction::{Threshold, Trigger};
use config::idle::Idle;
use config::models::{Model, Prices};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cost::{Lifetime, Usage, client_limit};

/// The settings that the policy obeys. They may differ from one call to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// Off, a summary starts only when the user asks for one.
    pub summaries: bool,
    pub threshold: Threshold,
    pub min_interval: Duration,
    pub idle: Idle,
}

impl From<&Settings> for Rules {
    fn from(settings: &Settings) -> Self {
        Self {
            summaries: settings.compaction.enabled,
            threshold: settings.compaction.threshold,
            min_interval: settings.compaction.min_interval.0,
            idle: settings.idle,
        }
    }
}

/// What is known of a request once its reply has begun.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    /// When the request began.
    pub started: Timestamp,
    /// Input, cache read and cache write tokens together.
    pub context: u64,
    /// `None` if the request has no cache marker.
    pub lifetime: Option<Lifetime>,
    /// It follows a typed prompt, and not a tool's result.
    pub after_prompt: bool,
    pub model: Model,
    /// The context at which the client compacts, if it is set lower than the window implies.
    pub client_limit: Option<u64>,
    /// The request's bytes or media count, whichever is fuller, as a fraction of the API's limit.
    pub fill: f64,
}

impl Reply {
    /// The context that must not be reached.
    pub fn limit(&self) -> u64 {
        client_limit(self.model.window).min(self.client_limit.unwrap_or(u64::MAX))
    }

    /// What this context costs to send, if the cache holds `read` tokens of it.
    pub(super) fn dollars(&self, read: u64) -> f64 {
        let lifetime = self.lifetime.unwrap_or(Lifetime::FiveMinutes);
        Usage::cached(self.context, read, lifetime).dollars(&self.prices())
    }

    pub(super) fn prices(&self) -> Prices {
        self.model.prices.unwrap_or(Prices::CAUTIOUS)
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client owes a tool's result, so the conversation is sure to go on.
    ToolCall,
    TurnOver,
    /// An error, or the client hung up.
    Failed,
}

/// How a summary that the policy started came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Written {
        /// Its request read the conversation's cache, and so renewed it.
        read_cache: bool,
    },
    Failed,
    /// It was hardly smaller than what it stands for.
    SavedLittle,
    /// It was written, and the upstream then refused it in every form.
    Rejected,
    /// The user no longer wants it, or it could not be started. Another may start at once.
    Withdrawn,
    /// It no longer fits the history.
    Dropped,
}

/// How a keep-warm request came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warming {
    Read,
    /// The cache was already gone.
    Wrote,
    Failed,
}

/// What only the gateway knows when an idle timer fires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdleInputs {
    /// A main conversation, and not a subagent's.
    pub main: bool,
    pub client_open: bool,
    /// The fullest of the account's limits, from 0 to 1.
    pub utilisation: f64,
    pub in_overage: bool,
    /// False if the user has turned off the client's own idle compaction.
    pub idle_compaction: bool,
    /// The user's floor for the client's own idle compaction, which replaces ours.
    pub client_floor: Option<u64>,
    /// Dollars of idle work today, over all sessions.
    pub spent_today: f64,
}

impl Default for IdleInputs {
    /// Nothing stands in the way.
    fn default() -> Self {
        Self {
            main: true,
            client_open: true,
            utilisation: 0.0,
            in_overage: false,
            idle_compaction: true,
            client_floor: None,
            spent_today: 0.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Summarise the latest request whose reply has begun, and report with `handle_summary`. One
    /// with [`Trigger::Idle`] is held. Any summary that was held before is superseded.
    Summarise {
        trigger: Trigger,
        /// The window or a limit of the API is near, so no cap may stop it.
        needed: bool,
    },
    /// The context has passed 75% of the threshold.
    Warn { context: u64, threshold: u64 },
    /// Read the latest request's cache, and report with `handle_warming`.
    KeepWarm,
}

/// Why an idle timer led to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    /// No idle work is due. `idle_deadline` says when to come back, if ever.
    NotDue,
    Subagent,
    ClientClosed,
    /// The timer was over a minute late, as after sleep.
    Late,
    /// The last keep-warm request has still not ended.
    ReadUnanswered,
    CacheCold,
    NearPlanLimit,
    Overage,
    DailyCap,
    /// No more reads are worth their price, and no summary is allowed or worth its price.
    NothingWorthDoing,
}

/// What becomes of a held summary if a request begins now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Send the full history. The summary stays held.
    Keep,
    Apply,
    /// The user chooses: `handle_manual` accepts, `handle_decline` declines. Until then, keep.
    Ask,
}
