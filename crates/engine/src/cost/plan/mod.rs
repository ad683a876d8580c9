//! Measuring a subscription's limits from the readings that its replies carry.
//!
//! A reading is the used share of a limit, in steps of about 1%. It includes use on other devices,
//! and falls to zero at each reset. [`Calibration`] relates it to the tokens that were sent.

mod regression;
mod spans;

use std::ops::{Add, AddAssign, Mul, Sub};
use std::time::Duration;

use config::models::Prices;
use config::plan::{Plan, Weights};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Usage;
use regression::median;
use spans::{Charging, Span};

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
    /// From 0 to 1.
    pub used: f64,
    #[schemars(with = "Option<String>")]
    pub resets: Option<Timestamp>,
}

/// One request on a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub started: Timestamp,
    pub ended: Timestamp,
    /// `None` if its model has no known price.
    pub load: Option<Load>,
    pub reading: Reading,
}

/// What an account's readings have shown. The default has shown nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Calibration {
    /// `None` while there are too few readings for an interval.
    pub fit: Option<Fit>,
    /// The settings' weights are another vendor's, so the API's rates stand in for a fit.
    #[serde(default)]
    pub assumes_api_rates: bool,
    /// A recent load, and the share of the five-hour limit that it used.
    scale: Option<(Load, f64)>,
    /// How far the weekly reading rises for a rise of 1 in the five-hour one.
    weekly_ratio: Option<f64>,
}

/// The account's own weights, relative to a token that is input or written to the cache. Claude
/// Code sends almost no plain input, so readings cannot tell those two apart.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Fit {
    pub cache_read: Interval,
    pub output: Interval,
    /// The five-hour periods that it rests on.
    pub periods: usize,
}

/// An estimate, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Interval {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Shares of one period's allowance. Over several periods they can exceed 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Shares {
    pub five_hour: Option<f64>,
    pub weekly: Option<f64>,
}

impl Calibration {
    /// `samples` are one account's, in the order of their start.
    pub fn of(samples: &[Sample], assumes_api_rates: bool) -> Self {
        // Whether a reading includes its own request's prompt is not documented, so both are tried.
        let (spans, solution) = [Charging::AtEnd, Charging::PromptAtStart]
            .map(|charging| spans::find(samples, charging))
            .map(|spans| {
                let solution = regression::solve(&spans);
                (spans, solution)
            })
            .into_iter()
            .min_by(|(_, a), (_, b)| {
                let [a, b] = [a, b].map(|solution| solution.map_or(f64::MAX, |it| it.scatter));
                a.total_cmp(&b)
            })
            .unwrap_or_default();
        let mut calibration = Self {
            fit: solution.map(|solution| solution.fit),
            assumes_api_rates,
            scale: None,
            weekly_ratio: spans::weekly_ratio(samples),
        };
        let steady_use = solution.filter(|it| it.fit.is_tight()).map_or(0.0, |it| it.per_hour);
        calibration.scale = scale(&spans, calibration.weights(&Plan::default()), steady_use);
        calibration
    }

    /// The fit, if the settings allow it and it is tight.
    pub fn fit_in_use(&self, settings: &Plan) -> Option<Fit> {
        self.fit.filter(|fit| settings.fit && fit.is_tight())
    }

    pub fn weights(&self, settings: &Plan) -> Weights {
        let assumed = if self.assumes_api_rates { settings.at_api_rates() } else { *settings };
        self.fit_in_use(settings).map_or(assumed.weights(), |fit| Weights {
            cache_read: fit.cache_read.value,
            cache_write: 1.0,
            output: fit.output.value,
        })
    }

    /// How much of each limit a load uses, where the readings have risen enough to tell.
    pub fn shares(&self, load: Load, settings: &Plan) -> Shares {
        let weights = self.weights(settings);
        let five_hour = (self.scale)
            .map(|(measured, rise)| rise * load.weighted(weights) / measured.weighted(weights))
            .filter(|share| share.is_finite());
        let weekly = five_hour.zip(self.weekly_ratio).map(|(share, ratio)| share * ratio);
        Shares { five_hour, weekly }
    }
}

impl Fit {
    /// Whether both intervals are narrow enough to prefer it to the published weights.
    pub fn is_tight(&self) -> bool {
        let is_within = |interval: Interval, margin: f64| {
            let margin = margin.max(interval.value * MAX_RELATIVE_MARGIN);
            (interval.high - interval.value).max(interval.value - interval.low) <= margin
        };
        is_within(self.cache_read, MAX_READ_MARGIN) && is_within(self.output, 0.0)
    }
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

/// The load and the rise of the latest spans, so that a change of plan soon shows. Spans that rose
/// much faster than the median are left out: another device was in use.
fn scale(spans: &[Span], weights: Weights, steady_use_per_hour: f64) -> Option<(Load, f64)> {
    let recent = &spans[spans.len().saturating_sub(MAX_SCALE_SPANS)..];
    let rise = |span: &Span| span.rise - steady_use_per_hour * span.hours;
    let rate = |span: &Span| rise(span) / span.load.weighted(weights);
    let usual = median(recent.iter().map(rate))?;
    let undisturbed = recent.iter().filter(|span| rate(span) <= usual * MAX_RATE_OVER_MEDIAN);
    Some(
        undisturbed
            .fold((Load::default(), 0.0), |sum, span| (sum.0 + span.load, sum.1 + rise(span))),
    )
}

/// How far back readings count. The provider changes its weights and limits now and then.
pub const MAX_SAMPLE_AGE: Duration = Duration::from_secs(14 * 86_400);
/// A tight interval reaches no further than this from its estimate. The first applies to a read
/// weight near zero.
const MAX_READ_MARGIN: f64 = 0.004;
const MAX_RELATIVE_MARGIN: f64 = 0.25;
const MAX_SCALE_SPANS: usize = 60;
const MAX_RATE_OVER_MEDIAN: f64 = 1.2;
