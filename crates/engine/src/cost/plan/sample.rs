//! What one request on a plan has used, and what its reply said of the plan's limits.

use std::ops::{Add, AddAssign, Mul, Sub};

use config::models::Prices;
use config::plan::Weights;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cost::usage::Usage;

/// Tokens of each kind, in dollars at their model's input price. Unlike token counts, loads can
/// be summed over models, and unlike costs they can be weighted afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Load {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
}

/// What one reply says of the account's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Reading {
    pub five_hour: Option<Level>,
    pub weekly: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Level {
    /// The used share of the limit, from 0 to 1.
    pub used: f64,
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
}

/// One request on a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub started: Timestamp,
    pub ended: Timestamp,
    /// `None` if the request's model has no known price.
    pub load: Option<Load>,
    pub reading: Reading,
}

impl Load {
    pub fn of(usage: Usage, prices: &Prices) -> Self {
        let (factor, output_factor) = usage.surcharge(prices);
        let tokens = Self {
            input: usage.input as f64,
            cache_read: usage.cache_read as f64 * prices.on_plan.cache_read,
            cache_write: usage.cache_write_5m as f64 + usage.cache_write_1h as f64,
            output: usage.output as f64 * prices.on_plan.output * output_factor / factor,
        };
        tokens * (prices.input * prices.on_plan.all / 1e6 * factor)
    }

    pub fn weighted(self, weights: Weights) -> f64 {
        self.input
            + self.cache_read * weights.cache_read
            + self.cache_write * weights.cache_write
            + self.output * weights.output
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input + other.input,
            cache_read: self.cache_read + other.cache_read,
            cache_write: self.cache_write + other.cache_write,
            output: self.output + other.output,
        }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Load {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            cache_read: self.cache_read * factor,
            cache_write: self.cache_write * factor,
            output: self.output * factor,
        }
    }
}
