//! What each token of a request costs, in dollars and against a plan's limits.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Mul, Sub};

use config::models::Prices;
use config::plan::Weights;

use crate::cost::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// At API rates.
    pub dollars: f64,
    /// In dollars of input tokens, by the plan's weights. It is zero unless the report's plan paid.
    pub weighted: f64,
}

/// The cost of one token of each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub input: Cost,
    pub output: Cost,
    pub cache_read: Cost,
    pub cache_write_5m: Cost,
    pub cache_write_1h: Cost,
}

impl Rates {
    /// The rates of a request with this usage, whose size decides on a surcharge.
    pub fn new(prices: &Prices, weights: Option<Weights>, usage: Usage) -> Self {
        let (factor, output_factor) = usage.surcharge(prices);
        let on_plan = weights.map(|weights| weights.apply(*prices));
        let rate = |price: fn(&Prices) -> f64, factor: f64| {
            let weighted = on_plan.as_ref().map_or(0.0, price);
            Cost { dollars: price(prices), weighted } * (factor / 1e6)
        };
        Self {
            input: rate(|prices| prices.input, factor),
            output: rate(|prices| prices.output, output_factor),
            cache_read: rate(|prices| prices.cache_read, factor),
            cache_write_5m: rate(|prices| prices.cache_write_5m, factor),
            cache_write_1h: rate(|prices| prices.cache_write_1h, factor),
        }
    }

    pub fn cost(&self, usage: Usage) -> Cost {
        self.input * usage.input as f64
            + self.output * usage.output as f64
            + self.cache_read * usage.cache_read as f64
            + self.cache_write_5m * usage.cache_write_5m as f64
            + self.cache_write_1h * usage.cache_write_1h as f64
    }

    /// The mean cost of a prompt token that the request did not read from the cache.
    pub fn uncached(&self, usage: Usage) -> Cost {
        let uncached = Usage { output: 0, cache_read: 0, ..usage };
        match uncached.context() {
            0 => self.input,
            tokens => self.cost(uncached) * (1.0 / tokens as f64),
        }
    }
}

/// The figure by which costs are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Dollars,
    Weighted,
}

impl Measure {
    pub fn of(self, cost: Cost) -> f64 {
        match self {
            Self::Dollars => cost.dollars,
            Self::Weighted => cost.weighted,
        }
    }

    pub fn dearest_first(self, a: Cost, b: Cost) -> Ordering {
        self.of(b).total_cmp(&self.of(a))
    }

    /// The part of `whole` that `cost` is.
    pub fn part(self, cost: Cost, whole: Cost) -> f64 {
        if self.of(whole) > 0.0 { self.of(cost) / self.of(whole) } else { 0.0 }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { dollars: self.dollars + other.dollars, weighted: self.weighted + other.weighted }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { dollars: self.dollars * factor, weighted: self.weighted * factor }
    }
}
