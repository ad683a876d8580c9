//! Measuring a subscription's limits from the readings that its replies carry.
//!
//! A reading is the used share of a limit, in steps of about 1%. It includes use on other devices,
//! and falls to zero at each reset. [`Calibration`] relates it to the tokens that were sent.

mod fit;
mod regression;
mod sample;
mod spans;

use std::time::Duration;

use config::plan::{Plan, Weights};
use serde::{Deserialize, Serialize};

pub use fit::{Fit, Interval};
use regression::median;
pub use sample::{Level, Load, Reading, Sample};
use spans::{Charging, Span};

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

/// Shares of one period's allowance. Over several periods they can exceed 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Shares {
    pub five_hour: Option<f64>,
    pub weekly: Option<f64>,
}

impl Calibration {
    /// Fits one account's samples, which must be in the order of their start.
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

    /// The fit, if it is tight and the settings allow its use.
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
const MAX_SCALE_SPANS: usize = 60;
const MAX_RATE_OVER_MEDIAN: f64 = 1.2;
