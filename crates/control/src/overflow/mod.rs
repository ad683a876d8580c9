//! Overflow: the plan's limits, and where requests go once one is reached.

use std::collections::BTreeMap;

use config::overflow::Mode;
use config::units::Dollars;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `GET /overflow`, and the answer to `POST /overflow/mode`.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Overflow {
    pub mode: Mode,
    /// The name of the first of `secondaries`. `None` until one is set up.
    pub secondary: Option<String>,
    /// Each provider's name, by the id of the client that overflows to it.
    pub secondaries: BTreeMap<String, String>,
    /// Other models of the plan, which are tried first.
    pub chain: Vec<String>,
    /// Dollars on the secondary, estimated.
    pub spent_today: f64,
    pub daily_cap: f64,
    /// Some account has used up a limit. Its [`Account::reached`] says which, and until when.
    pub limit_reached: bool,
    /// Nothing more goes to a secondary today.
    pub cap_reached: bool,
    /// What keeps the secondary from being used, or why its last request failed.
    pub problem: Option<String>,
    /// The last used first.
    pub accounts: Vec<Account>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Account {
    /// Such as `subscription 3fa9`. It gives nothing of the credential away.
    pub label: String,
    /// The id of the client that uses it. `None` stands for the first.
    pub client: Option<String>,
    /// When the upstream last answered it, which is how old these figures are.
    #[schemars(with = "String")]
    pub seen: Timestamp,
    /// Empty for an API key.
    pub allowances: Vec<Allowance>,
    pub reached: Vec<Reached>,
}

/// One of a plan's limits, as the upstream last reported it.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Allowance {
    /// Such as `5-hour` or `weekly`.
    pub name: String,
    /// The share of the limit that is used, from 0 to 1.
    pub used: f64,
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
}

/// A limit that is used up.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Reached {
    /// Such as `weekly Opus limit`.
    pub limit: String,
    /// Such as `all models` or `Opus models`.
    pub models: String,
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
}

/// `GET /overflow/sessions/{session}`: who answers in place of the plan's model, while that lasts.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Serving {
    /// `None` for another model of the same plan.
    pub provider: Option<String>,
    pub model: String,
    /// Dollars on secondaries, by all sessions, estimated.
    pub spent_today: f64,
    pub daily_cap: f64,
    /// Such as `5-hour limit`. `None` if no limit is the reason.
    pub limit: Option<String>,
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
}

/// Such as `zai-org/GLM-5.3 at Together AI, $1.20 of $20.00 today`.
impl std::fmt::Display for Serving {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (model, spent, cap) = (&self.model, Dollars(self.spent_today), Dollars(self.daily_cap));
        match &self.provider {
            Some(provider) => write!(f, "{model} at {provider}, {spent} of {cap} today"),
            None => write!(f, "{model} on the same plan"),
        }
    }
}

/// The query of `POST /overflow/test` and of `POST /overflow/keys`, which only reads the keys. Both
/// answer with a list of [`Check`](crate::Check)s.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Trial {
    /// A client's id. Without it, every secondary is tried.
    pub agent: Option<String>,
    /// How long each of its two requests may take. Without it 30, or 180 at a local server.
    pub seconds: Option<u64>,
}

/// `POST /overflow/mode`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Force {
    pub mode: Mode,
}
