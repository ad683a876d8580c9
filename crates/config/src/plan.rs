//! The `[plan]` settings: how tokens count against a subscription's limits.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::models::{ModelWeights, Prices};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    #[serde(deserialize_with = "weight")]
    pub cache_read: f64,
    #[serde(deserialize_with = "weight")]
    pub cache_write: f64,
    #[serde(deserialize_with = "weight")]
    pub output: f64,
    /// Use the weights that were fitted to the account's own readings, once that fit is tight.
    pub fit: bool,
}

impl Plan {
    /// These settings with ChatGPT's weights, which follow the API's prices, with no fee for cache
    /// writes.
    pub fn at_api_rates(self) -> Self {
        Self {
            cache_read: ModelWeights::USUAL_READ_RATIO,
            cache_write: 1.0,
            output: ModelWeights::USUAL_OUTPUT_RATIO,
            ..self
        }
    }

    pub fn weights(&self) -> Weights {
        Weights { cache_read: self.cache_read, cache_write: self.cache_write, output: self.output }
    }
}

impl Default for Plan {
    /// Anthropic publishes no weights. These are from jonathanavis96/claude-usage-tracker, which
    /// fitted the read weight on three Max accounts.
    fn default() -> Self {
        Self { cache_read: 0.011, cache_write: 1.0, output: 5.0, fit: true }
    }
}

/// What each kind of token counts for, where an input token counts for 1.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Weights {
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
}

impl Weights {
    /// What a model's tokens cost on a plan. Its standard input price sets the unit.
    pub fn apply(self, list: Prices) -> Prices {
        let input = list.input * list.on_plan.all;
        Prices {
            input,
            output: input * self.output * list.on_plan.output,
            cache_read: input * self.cache_read * list.on_plan.cache_read,
            cache_write_5m: input * self.cache_write,
            cache_write_1h: input * self.cache_write,
            on_plan: ModelWeights::EVEN,
            ..list
        }
    }
}

fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let weight = f64::deserialize(deserializer)?;
    if !(0.0..=MAX_WEIGHT).contains(&weight) {
        return Err(de::Error::custom(format!(
            "{weight} is not a weight: write a multiple of an input token, from 0 to {MAX_WEIGHT}"
        )));
    }
    Ok(weight)
}

const MAX_WEIGHT: f64 = 100.0;
