//! Overflow: the plan's limits, and where requests go once one is reached.

use config::overflow::Mode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `GET /overflow`, and the answer to `POST /overflow/mode`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Overflow {
    pub mode: Mode,
    /// The provider's name. `None` until one is set up.
    pub secondary: Option<String>,
    /// Other models of the plan, which are tried first.
    pub chain: Vec<String>,
    /// Dollars on the secondary, estimated.
    pub spent_today: f64,
    pub daily_cap: f64,
    /// What keeps the secondary from being used, or why its last request failed.
    pub problem: Option<String>,
    /// The last used first.
    pub accounts: Vec<Account>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Account {
    /// Such as `subscription 3fa9`. It gives nothing of the credential away.
    pub label: String,
    /// When the upstream last answered it, which is how old these figures are.
    pub seen: Timestamp,
    /// Empty for an API key.
    pub allowances: Vec<Allowance>,
    pub reached: Vec<Reached>,
}

/// One of a plan's limits, as the upstream last reported it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Allowance {
    /// Such as `5-hour` or `weekly`.
    pub name: String,
    /// From 0 to 1.
    pub used: f64,
    pub resets: Option<Timestamp>,
}

/// A limit that is used up.
#[derive(Debug, Deserialize, Serialize)]
pub struct Reached {
    /// Such as `weekly Opus limit`.
    pub limit: String,
    /// Such as `all models` or `Opus models`.
    pub models: String,
    pub resets: Option<Timestamp>,
}

/// `POST /overflow/mode`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Force {
    pub mode: Mode,
}
