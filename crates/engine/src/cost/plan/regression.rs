//! The weights that best explain the spans' rises.
//!
//! The model is linear: rise = a × (input + cache writes) + b × cache reads + c × output + d × hours.
//! Steady use elsewhere goes into `d`. Bursts of it make outliers, all of them too high, which a
//! robust regression discounts. The interval is from a jackknife over five-hour periods, since the
//! errors within one period are not independent.

use super::fit::{Fit, Interval};
use super::spans::Span;

#[derive(Clone, Copy, Debug)]
pub struct Solution {
    pub fit: Fit,
    /// `d`, the steady use elsewhere.
    pub per_hour: f64,
    /// The median size of the residuals.
    pub scatter: f64,
}

/// The coefficients `a` to `d`, or the regressors that they multiply.
type Vector = [f64; 4];

/// `None` if the spans are too few, or too much alike to tell the weights apart.
pub fn solve(spans: &[Span]) -> Option<Solution> {
    let groups = groups(spans);
    if spans.len() < MIN_SPANS || groups.len() < MIN_GROUPS {
        return None;
    }
    let coefficients = robust(spans)?;
    let without_group = |skipped: usize| {
        let rest = groups.iter().enumerate().filter(|(index, _)| *index != skipped);
        robust(&rest.flat_map(|(_, group)| group.iter().copied()).collect::<Vec<_>>())
    };
    let replicates = (0..groups.len()).map(without_group).collect::<Option<Vec<_>>>()?;
    let interval = |index: usize| {
        let weight = |coefficients: &Vector| coefficients[index] / coefficients[0];
        let count = replicates.len() as f64;
        let mean = replicates.iter().map(weight).sum::<f64>() / count;
        let squares: f64 = replicates.iter().map(|it| (weight(it) - mean).powi(2)).sum();
        let margin = student_t(count - 1.0) * (squares * (count - 1.0) / count).sqrt();
        let value = weight(&coefficients).max(0.0);
        let margin = margin.hypot(value * BIAS);
        Interval { value, low: (value - margin).max(0.0), high: value + margin }
    };
    let periods = spans.chunk_by(|a, b| a.period == b.period).count();
    Some(Solution {
        fit: Fit { cache_read: interval(1), output: interval(2), periods },
        per_hour: coefficients[3].max(0.0),
        scatter: scatter(spans, coefficients)?,
    })
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The spans, grouped by period. Short periods are joined to the next, which bounds the jackknife's work.
fn groups(spans: &[Span]) -> Vec<&[Span]> {
    let (mut groups, mut start, mut end) = (Vec::new(), 0, 0);
    for period in spans.chunk_by(|a, b| a.period == b.period) {
        end += period.len();
        if end - start > spans.len() / MAX_GROUPS || end == spans.len() {
            groups.push(&spans[start..end]);
            start = end;
        }
    }
    groups
}

/// Iteratively reweighted least squares. A quantile regression below the median finds the
/// undisturbed spans. Tukey's biweight then gives the others no weight at all.
fn robust(spans: &[Span]) -> Option<Vector> {
    let mut coefficients = least_squares(spans, |_| 1.0)?;
    for _ in 0..ITERATIONS {
        coefficients = least_squares(spans, |span| {
            let residual = residual(span, coefficients);
            let side = if residual > 0.0 { QUANTILE } else { 1.0 - QUANTILE };
            side / residual.abs().max(MIN_SCATTER)
        })?;
    }
    // Only the negative residuals are free of outliers.
    let shortfalls = spans.iter().map(|span| -residual(span, coefficients)).filter(|it| *it > 0.0);
    let cutoff = median(shortfalls).unwrap_or(0.0).max(MIN_SCATTER) * CUTOFF_IN_SCATTERS;
    for _ in 0..ITERATIONS {
        coefficients = least_squares(spans, |span| {
            (1.0 - (residual(span, coefficients) / cutoff).powi(2)).max(0.0).powi(2)
        })?;
    }
    (coefficients[0] > 0.0).then_some(coefficients)
}

/// Solves the normal equations by Gauss-Jordan elimination. They are symmetric and positive
/// definite unless the regressors are collinear, so no pivoting is needed.
fn least_squares(spans: &[Span], weight: impl Fn(&Span) -> f64) -> Option<Vector> {
    let mut rows = [[0.0; 5]; 4];
    for span in spans {
        let (weight, [a, b, c, d]) = (weight(span), regressors(span));
        for (row, factor) in rows.iter_mut().zip([a, b, c, d]) {
            for (cell, value) in row.iter_mut().zip([a, b, c, d, span.rise]) {
                *cell += weight * factor * value;
            }
        }
    }
    let diagonal: Vector = std::array::from_fn(|index| rows[index][index]);
    for (index, original) in diagonal.into_iter().enumerate() {
        let pivot = rows[index][index];
        if !pivot.is_finite() || pivot <= original * MIN_INDEPENDENT_SHARE {
            // Hours that add nothing to the tokens leave `d` at zero.
            return (index == 3).then(|| [rows[0][4], rows[1][4], rows[2][4], 0.0]);
        }
        let unit = rows[index].map(|cell| cell / pivot);
        rows =
            rows.map(|row| std::array::from_fn(|column| row[column] - row[index] * unit[column]));
        rows[index] = unit;
    }
    Some(rows.map(|row| row[4]))
}

fn regressors(Span { load, hours, .. }: &Span) -> Vector {
    [load.input + load.cache_write, load.cache_read, load.output, *hours]
}

fn residual(span: &Span, coefficients: Vector) -> f64 {
    span.rise - regressors(span).iter().zip(coefficients).map(|(x, b)| x * b).sum::<f64>()
}

fn scatter(spans: &[Span], coefficients: Vector) -> Option<f64> {
    median(spans.iter().map(|span| residual(span, coefficients).abs()))
}

/// The 97.5% quantile of Student's t, to within 1% from four degrees of freedom on.
fn student_t(freedom: f64) -> f64 {
    1.96 + 2.37 / freedom + 3.4 / freedom.powi(2)
}

const MIN_SPANS: usize = 30;
const MIN_GROUPS: usize = 5;
const MAX_GROUPS: usize = 24;
const ITERATIONS: usize = 20;
const QUANTILE: f64 = 0.25;
/// The biweight's usual cutoff of 4.7 standard deviations, in median residuals.
const CUTOFF_IN_SCATTERS: f64 = 7.0;
/// Light use elsewhere passes for noise. In simulated weeks it shifts a weight by up to this share,
/// which the jackknife cannot see.
const BIAS: f64 = 0.05;
/// A hundredth of a step.
const MIN_SCATTER: f64 = 1e-4;
const MIN_INDEPENDENT_SHARE: f64 = 1e-9;
