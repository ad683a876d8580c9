//! A model's prices, and the options of a request that multiply them.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::units::Tokens;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write_5m: f64,
    pub cache_write_1h: f64,
    pub surcharge: Option<Surcharge>,
    #[serde(default)]
    pub tiers: TierFactors,
    #[serde(default)]
    pub on_plan: ModelWeights,
}

impl Prices {
    /// Replaces unknown prices in decisions and caps, and is never shown. No current model of
    /// either agent has a higher ratio of read to write price, so these justify the least idle work.
    pub const CAUTIOUS: Self = Self {
        input: 5.0,
        output: 25.0,
        cache_read: 0.5,
        cache_write_5m: 6.25,
        cache_write_1h: 10.0,
        surcharge: None,
        tiers: TierFactors::USUAL,
        on_plan: ModelWeights::EVEN,
    };

    pub(super) fn with_premium(self, premium: Premium) -> Self {
        self.times(if premium.fast { self.tiers.fast } else { 1.0 }).times(if premium.us_only {
            US_ONLY_FACTOR
        } else {
            1.0
        })
    }

    pub(super) fn at_tier(self, tier: Tier) -> Self {
        let (on_key, on_plan) = match tier {
            Tier::Standard => return self,
            // No plan offers it.
            Tier::Flex => (self.tiers.flex, self.tiers.flex),
            Tier::Fast => (self.tiers.fast, FAST_FACTOR_ON_PLAN),
            Tier::Ultrafast => (self.tiers.ultrafast, ULTRAFAST_FACTOR_ON_PLAN),
        };
        let all = self.on_plan.all * on_plan / on_key;
        Self { on_plan: ModelWeights { all, ..self.on_plan }, ..self.times(on_key) }
    }

    /// These prices, each multiplied by `factor`.
    pub fn times(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            output: self.output * factor,
            cache_read: self.cache_read * factor,
            cache_write_5m: self.cache_write_5m * factor,
            cache_write_1h: self.cache_write_1h * factor,
            ..self
        }
    }
}

/// The options of Anthropic's API that multiply the price of all of a request's tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Premium {
    /// Fast mode. A plan does not cover it, so a subscriber pays for it from usage credits.
    pub fast: bool,
    /// Inference in the United States only.
    pub us_only: bool,
}

/// A `service_tier` of OpenAI's API. A ChatGPT plan covers the faster ones, at factors of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Fast,
    Ultrafast,
}

impl Tier {
    /// `None` for `auto`, which leaves the choice to the account's settings, and for an unknown name.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "default" => Some(Self::Standard),
            "flex" => Some(Self::Flex),
            "fast" | "priority" => Some(Self::Fast),
            "ultrafast" => Some(Self::Ultrafast),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "default",
            Self::Flex => "flex",
            Self::Fast => "fast",
            Self::Ultrafast => "ultrafast",
        }
    }
}

/// How many times the standard prices each tier costs. `fast` is also for Anthropic's fast mode.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TierFactors {
    #[serde(deserialize_with = "tier_factor")]
    pub flex: f64,
    #[serde(deserialize_with = "tier_factor")]
    pub fast: f64,
    #[serde(deserialize_with = "tier_factor")]
    pub ultrafast: f64,
}

impl TierFactors {
    const USUAL: Self = Self { flex: 0.5, fast: 2.0, ultrafast: 6.0 };
}

impl Default for TierFactors {
    fn default() -> Self {
        Self::USUAL
    }
}

/// Factors on an account's weights for one model and tier, where a plan's rate card has them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct ModelWeights {
    /// The factor for every kind of token.
    pub all: f64,
    pub cache_read: f64,
    pub output: f64,
}

impl ModelWeights {
    /// The prices of OpenAI's newest models, as multiples of their input price.
    pub(crate) const USUAL_READ_RATIO: f64 = 0.05;
    pub(crate) const USUAL_OUTPUT_RATIO: f64 = 5.0;
    pub const EVEN: Self = Self { all: 1.0, cache_read: 1.0, output: 1.0 };

    /// The factors that turn ChatGPT's usual weights into the ratios of `prices`.
    pub(crate) fn as_priced(prices: &Prices) -> Self {
        if prices.input == 0.0 {
            return Self::EVEN;
        }
        Self {
            all: 1.0,
            cache_read: prices.cache_read / prices.input / Self::USUAL_READ_RATIO,
            output: prices.output / prices.input / Self::USUAL_OUTPUT_RATIO,
        }
    }
}

impl Default for ModelWeights {
    fn default() -> Self {
        Self::EVEN
    }
}

/// A request whose context is larger than `above` costs `factor` times as much.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    pub above: Tokens,
    #[serde(deserialize_with = "factor")]
    pub factor: f64,
    /// The factor for output tokens, if that differs from `factor`.
    #[serde(default, deserialize_with = "some_factor", skip_serializing_if = "Option::is_none")]
    pub output_factor: Option<f64>,
}

fn factor<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(deserializer)?)
        .filter(|factor| (1.0..1e3).contains(factor))
        .ok_or_else(|| de::Error::custom("a surcharge's factor is from 1 to 1000"))
}

fn some_factor<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    factor(deserializer).map(Some)
}

fn tier_factor<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(deserializer)?)
        .filter(|factor| (0.01..=100.0).contains(factor))
        .ok_or_else(|| de::Error::custom("a tier's factor is from 0.01 to 100"))
}

const US_ONLY_FACTOR: f64 = 1.1;
/// How many times as quickly each tier uses a ChatGPT plan's limits, by Codex's manual.
const FAST_FACTOR_ON_PLAN: f64 = 2.5;
const ULTRAFAST_FACTOR_ON_PLAN: f64 = 8.0;
