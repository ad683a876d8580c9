//! What a reply says of the account's limits.

use std::time::Duration;

use http::HeaderMap;

/// How much of a subscription's allowance is used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// The fullest of its limits, from 0 to 1.
    pub utilisation: f64,
    /// The plan is used up, and requests are paid for one by one.
    pub in_overage: bool,
}

/// One of a subscription's limits.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Gauge {
    /// As the API calls it, such as `5h`.
    pub name: String,
    /// From 0 to 1.
    pub used: f64,
    /// In Unix seconds.
    pub resets: Option<i64>,
}

/// A refusal because something is used up, as opposed to one for load or for the request's kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Exhausted {
    /// `claim` is the API's name for the limit, and `resets` is in Unix seconds. A limit that is
    /// not known to bind `all_models` may bind only some.
    Plan { claim: String, all_models: bool, resets: Option<i64> },
    /// An API key's monthly cap, be it the tier's or the user's own.
    SpendCap,
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// The names of the [gauges](Gauge) of a subscription's two usual limits.
pub const FIVE_HOURS: &str = "5h";
pub const WEEK: &str = "7d";
