//! What a tally is told of a request, and of the client that made it.

use std::time::Duration;

use config::models::{Model, Premium, Prices, Tier};
use jiff::Timestamp;

use crate::cost::{Kind, Lifetime, Miss, Usage};

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub started: Timestamp,
    /// A hash of the subagent's id, or `None` in the main conversation.
    pub subagent: Option<u64>,
    pub kind: Kind,
    /// A hash of the model's id.
    pub model: u64,
    pub usage: Usage,
    /// `None` if the model's prices are unknown.
    pub pricing: Option<Pricing>,
    /// The reason for a cache miss, if the gateway saw the request and recorded one.
    pub miss: Option<Miss>,
    /// Something other than the report's account paid: a key beside a plan, or another plan.
    pub is_paid_otherwise: bool,
    /// The user's filter leaves the request out. It still shows what the cache held for the next.
    pub is_filtered_out: bool,
}

/// A request's prices at API rates.
#[derive(Clone, Copy, Debug)]
pub struct Pricing {
    pub paid: Prices,
    /// What the same request would have paid at standard speed, if it asked for a faster one.
    pub at_standard_speed: Option<Prices>,
}

/// What a tally must know of a client: how its cache behaves, and how its user changes what it
/// spends. A remedy for which the client has no command is never suggested.
#[derive(Debug, PartialEq)]
pub struct ClientFacts {
    /// The command that starts the client through the gateway.
    pub run_command: Option<&'static str>,
    /// The lifetime of a cache entry that was not written for an hour.
    pub short_lifetime: Duration,
    /// The setting that gives a key the one-hour cache.
    pub long_cache_setting: Option<&'static str>,
    pub subagent_model: Option<SubagentModel>,
    pub new_session_command: Option<&'static str>,
    pub model_command: Option<&'static str>,
    pub tools_command: Option<&'static str>,
    pub fast_command: Option<&'static str>,
}

/// A cheaper model that can do a subagent's work, and the variable that selects it.
#[derive(Debug, PartialEq)]
pub struct SubagentModel {
    pub variable: &'static str,
    pub id: &'static str,
}

impl ClientFacts {
    pub const UNKNOWN: Self = Self {
        run_command: None,
        short_lifetime: Duration::from_mins(5),
        long_cache_setting: None,
        subagent_model: None,
        new_session_command: None,
        model_command: None,
        tools_command: None,
        fast_command: None,
    };
}

impl Request {
    /// The lifetime of what this request wrote to the cache, if its usage shows that.
    pub(super) fn written_lifetime(&self, client: &ClientFacts) -> Option<Duration> {
        match (self.usage.cache_write_1h, self.usage.cache_write_5m) {
            (0, 0) => None,
            (0, _) => Some(client.short_lifetime),
            _ => Some(Lifetime::Hour.duration()),
        }
    }
}

impl Pricing {
    /// `None` if the model has no prices.
    pub fn new(model: Model, premium: Premium, tier: Tier) -> Option<Self> {
        let is_fast = premium.fast || matches!(tier, Tier::Fast | Tier::Ultrafast);
        let standard = model.with_premium(Premium { fast: false, ..premium }).prices;
        let paid = model.with_premium(premium).at_tier(tier).prices?;
        Some(Self { paid, at_standard_speed: standard.filter(|_| is_fast) })
    }

    /// The prices by which `usage` came to `dollars`. The ledger keeps only that sum, so the speed
    /// and the region are found by trying each. If none fits, the model's prices have changed
    /// since, and today's are scaled to the sum.
    pub fn recover(model: Model, usage: Usage, dollars: f64) -> Self {
        let regions = [false, true].map(|us_only| Premium { us_only, fast: false });
        let tiers = [Tier::Standard, Tier::Fast, Tier::Ultrafast, Tier::Flex];
        let options = regions.iter().flat_map(|region| tiers.iter().map(move |it| (region, it)));
        let mut candidates = options.filter_map(|(region, tier)| Self::new(model, *region, *tier));
        let fits = |it: &Self| (usage.dollars(&it.paid) - dollars).abs() <= dollars * ROUNDING;
        candidates.find(fits).unwrap_or_else(|| {
            let is_usable = |prices: &Prices| usage.dollars(prices) > 0.0;
            let today = model.prices.filter(is_usable).unwrap_or(Prices::CAUTIOUS);
            let factor = dollars / usage.dollars(&today).max(f64::MIN_POSITIVE);
            Self { paid: today.times(factor), at_standard_speed: None }
        })
    }
}

/// The relative error that two ways of multiplying the same prices can leave.
const ROUNDING: f64 = 1e-9;
