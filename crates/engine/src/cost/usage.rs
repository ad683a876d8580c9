//! The tokens of a request, how they are billed, and the sizes of a typical summary.

use std::time::Duration;

use config::models::{Model, Premium, Prices};
use config::plan::Weights;
use serde::{Deserialize, Serialize};

/// The tokens of one request, by how they are billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    /// The tokens written to a cache entry that lasts less than an hour.
    pub cache_write_5m: u64,
    /// The tokens written to a cache entry that lasts an hour or more.
    pub cache_write_1h: u64,
}

impl Usage {
    /// A request that finds `read` tokens of its context in the cache, and writes the rest.
    pub fn cached(context: u64, read: u64, lifetime: Lifetime) -> Self {
        let read = read.min(context);
        let usage = Self { cache_read: read, ..Self::default() };
        if lifetime.is_long() {
            Self { cache_write_1h: context - read, ..usage }
        } else {
            Self { cache_write_5m: context - read, ..usage }
        }
    }

    /// A request for a summary of `context` tokens, of which the cache holds `read`.
    pub fn of_summary(context: u64, read: u64) -> Self {
        let cache_read = read.min(context);
        Self { input: context - cache_read, cache_read, output: SUMMARY_TOKENS, ..Self::default() }
    }

    pub fn context(&self) -> u64 {
        [self.cache_read, self.cache_write_5m, self.cache_write_1h]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    pub fn dollars(&self, prices: &Prices) -> f64 {
        let prompt = self.input as f64 * prices.input
            + self.cache_read as f64 * prices.cache_read
            + self.cache_write_5m as f64 * prices.cache_write_5m
            + self.cache_write_1h as f64 * prices.cache_write_1h;
        let (factor, output_factor) = self.surcharge(prices);
        (prompt * factor + self.output as f64 * prices.output * output_factor) / 1e6
    }

    /// The factors by which a context of this size raises the prices of the prompt and the output.
    pub(crate) fn surcharge(&self, prices: &Prices) -> (f64, f64) {
        let surcharge = prices.surcharge.filter(|surcharge| self.context() > surcharge.above.0);
        surcharge.map_or((1.0, 1.0), |it| (it.factor, it.output_factor.unwrap_or(it.factor)))
    }
}

/// How a credential pays for its requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Billing {
    /// At API rates: a key, or a subscription in paid overage.
    Key,
    /// From a subscription's allowance.
    Plan(Weights),
}

impl Billing {
    /// How one request is paid for: a plan does not cover fast mode.
    pub fn of_request(self, premium: Premium) -> Self {
        if premium.fast { Self::Key } else { self }
    }

    /// The model with the prices by which the policy decides. Unknown prices become cautious ones,
    /// so no figure from the result may be shown for a model that had none.
    pub fn price(self, model: Model) -> Model {
        let rates = model.prices.unwrap_or(Prices::CAUTIOUS);
        let prices = match self {
            Self::Key => rates,
            Self::Plan(weights) => weights.apply(rates),
        };
        Model { prices: Some(prices), ..model }
    }
}

/// How long a prompt cache entry lasts after the start of the last request that used it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Lifetime {
    FiveMinutes,
    Hour,
    /// Any other lifetime that an API reports.
    Other(Duration),
}

impl Lifetime {
    pub fn of(ttl: Duration) -> Self {
        let mut named = [Self::FiveMinutes, Self::Hour].into_iter();
        named.find(|lifetime| lifetime.duration() == ttl).unwrap_or(Self::Other(ttl))
    }

    pub fn duration(self) -> Duration {
        match self {
            Self::FiveMinutes => Duration::from_mins(5),
            Self::Hour => Duration::from_hours(1),
            Self::Other(ttl) => ttl,
        }
    }

    /// Whether writing such an entry has the higher of a model's two prices for cache writes.
    pub fn is_long(self) -> bool {
        self.duration() >= Self::Hour.duration()
    }
}

/// The length of a long summary, for budgets. Where one size must stand both for what a compaction
/// writes and for what it leaves, this one lies between [the two](super::SummarySizes).
pub const SUMMARY_TOKENS: u64 = 8_000;
/// The median time that a summary takes.
pub const SUMMARY_TIME: Duration = Duration::from_secs(85);
/// What the first swap of a history carries on average beside its summary.
pub const CARRIED_TOKENS: u64 = 7_000;
/// The most that a system prompt and tools are taken to weigh. A first request that is larger
/// is taken to resume a conversation.
pub(crate) const MAX_HEAD_TOKENS: u64 = 50_000;
