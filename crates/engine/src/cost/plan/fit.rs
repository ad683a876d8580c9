//! The weights that an account's readings have shown, with their uncertainty.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The account's own weights, relative to a token that is input or written to the cache. A client
/// that caches sends almost no plain input, so readings cannot tell those two apart.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Fit {
    pub cache_read: Interval,
    pub output: Interval,
    /// How many five-hour periods the fit rests on.
    pub periods: usize,
}

/// An estimate, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Fit {
    /// Whether both intervals are narrow enough to prefer the fit to the published weights.
    pub fn is_tight(&self) -> bool {
        let is_within = |interval: Interval, margin: f64| {
            let margin = margin.max(interval.value * MAX_RELATIVE_MARGIN);
            (interval.high - interval.value).max(interval.value - interval.low) <= margin
        };
        is_within(self.cache_read, MAX_READ_MARGIN) && is_within(self.output, 0.0)
    }
}

/// A tight interval reaches no further than this from a read weight that is near zero.
const MAX_READ_MARGIN: f64 = 0.004;
/// Any other tight interval reaches no further from its estimate than this share of it.
const MAX_RELATIVE_MARGIN: f64 = 0.25;
