//! The settings and the facts that spending decisions go by.

use std::time::Duration;

use config::Settings;
use config::compaction::{Form, Threshold};
use config::idle::Idle;
use config::models::{Model, Prices};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cost::{Lifetime, Usage};

/// The settings that the policy obeys. They may differ from one call to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// Off, a summary starts only when the user asks for one.
    pub summaries: bool,
    pub threshold: Threshold,
    pub min_interval: Duration,
    /// A summary may be asked for in the signed form.
    pub signed: bool,
    pub idle: Idle,
}

impl From<&Settings> for Rules {
    fn from(settings: &Settings) -> Self {
        Self {
            summaries: settings.compaction.enabled,
            threshold: settings.compaction.threshold,
            min_interval: settings.compaction.min_interval.0,
            signed: settings.compaction.form == Form::Auto,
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
    /// With the prices of the request's billing.
    pub model: Model,
    /// The context at which the client compacts.
    pub client_limit: u64,
    /// How far the context may pass that, since the client's compaction can be put off.
    #[serde(default)]
    pub headroom: u64,
    /// The request's bytes or media count, whichever is fuller, as a fraction of the API's limit.
    pub fill: f64,
}

impl Reply {
    /// The context that must not be reached.
    pub fn limit(&self) -> u64 {
        self.client_limit + self.headroom
    }

    /// What this context costs to send, if the cache holds `read` tokens of it.
    pub(crate) fn dollars(&self, read: u64) -> f64 {
        let lifetime = self.lifetime.unwrap_or(Lifetime::FiveMinutes);
        Usage::cached(self.context, read, lifetime).dollars(&self.prices())
    }

    pub(crate) fn prices(&self) -> Prices {
        self.model.prices.unwrap_or(Prices::CAUTIOUS)
    }
}
