//! The facts of one step that spending decisions go by.

use config::models::{Model, Prices};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cost::{Lifetime, Usage};

/// What is known of a step once its reply has begun.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Measurement {
    /// When the request began.
    pub started: Timestamp,
    /// The tokens of the prompt: input, cache reads and cache writes together.
    pub context: u64,
    /// `None` if the request has no cache marker.
    pub lifetime: Option<Lifetime>,
    /// The step follows a typed prompt, and not a tool's result.
    pub after_prompt: bool,
    /// The step's model, with the prices of the step's billing.
    pub model: Model,
    /// The context at which the client compacts.
    pub client_limit: u64,
    /// How far the context may pass `client_limit`, since the client's compaction can be put off.
    #[serde(default)]
    pub headroom: u64,
    /// The request's bytes or media count, whichever is fuller, as a fraction of the API's limit.
    pub fill: f64,
}

impl Measurement {
    /// The context that must not be reached.
    pub fn limit(&self) -> u64 {
        self.client_limit + self.headroom
    }

    /// What this context costs to send, if the cache holds `read` tokens of it.
    pub fn dollars(&self, read: u64) -> f64 {
        let lifetime = self.lifetime.unwrap_or(Lifetime::FiveMinutes);
        Usage::cached(self.context, read, lifetime).dollars(&self.prices())
    }

    pub fn prices(&self) -> Prices {
        self.model.prices.unwrap_or(Prices::CAUTIOUS)
    }
}
