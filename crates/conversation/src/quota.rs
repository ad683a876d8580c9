//! What a reply says of the account's limits.

use std::time::Duration;

use http::HeaderMap;

/// How much of a subscription's allowance is used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// The used share of the subscription's fullest limit, from 0 to 1.
    pub utilisation: f64,
    /// The plan is used up, and requests are paid for one by one.
    pub in_overage: bool,
}

/// The level of one of a subscription's limits.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Gauge {
    /// The limit's name, such as `5h`.
    pub name: String,
    /// The used share of the limit, from 0 to 1.
    pub used: f64,
    /// The time at which the limit is reset, in Unix seconds.
    pub resets: Option<i64>,
}

/// What an account has used up, when a request is refused for that reason and not for load.
#[derive(Clone, Debug, PartialEq)]
pub enum Exhausted {
    /// A limit of a subscription. `claim` is the API's name for the limit, and `resets` is in Unix
    /// seconds. If `all_models` is false, the limit may apply to only some models.
    Plan { claim: String, all_models: bool, resets: Option<i64> },
    /// The monthly spending cap of an API key, whether the vendor or the user has set it.
    SpendCap,
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

/// The names of the [gauges](Gauge) of a subscription's two usual limits.
pub const FIVE_HOURS: &str = "5h";
pub const WEEK: &str = "7d";
