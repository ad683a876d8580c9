//! From readings to spans of work whose effect on the five-hour limit is known.
//!
//! One reading is only good to a step. But when two readings in a row differ, the true level
//! crossed a step between them, which places it to within one request. So spans run from one such
//! crossing to a later one.

use std::time::Duration;

use jiff::Timestamp;

use super::sample::{Level, Load, Sample};
use crate::time::elapsed;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The number of the span's five-hour period.
    pub period: usize,
    pub load: Load,
    pub hours: f64,
    /// How far the five-hour reading rose.
    pub rise: f64,
}

/// When the provider adds a request to the readings.
#[derive(Clone, Copy, PartialEq)]
pub enum Charging {
    AtEnd,
    /// A request's prompt is added before its own reading, and its output at its end.
    PromptAtStart,
}

/// The five-hour reading at some time, and all the load that was charged until then.
#[derive(Clone, Copy)]
struct Point {
    time: Timestamp,
    used: f64,
    load: Load,
}

pub fn find(samples: &[Sample], charging: Charging) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut charges = charges(samples, charging).into_iter().peekable();
    let mut load = Load::default();
    for (period, samples) in periods(samples).enumerate() {
        let (mut last, mut start) = (None::<Point>, None::<Point>);
        let mut busy_until = Timestamp::MIN;
        for sample in samples {
            while let Some((_, charge)) = charges.next_if(|(time, _)| *time <= sample.started) {
                load += charge;
            }
            // In a pause the user may well be on another device.
            let paused = elapsed(busy_until, sample.started) > MAX_PAUSE;
            busy_until = busy_until.max(sample.ended);
            if paused || sample.load.is_none() {
                (last, start) = (None, None);
            }
            let level = sample.reading.five_hour.filter(|level| level.used < 1.0);
            let (Some(Level { used, .. }), Some(_)) = (level, sample.load) else { continue };
            // Parallel replies may report out of order.
            let used = last.map_or(used, |last| used.max(last.used));
            let point = Point { time: sample.started, used, load };
            let Some(before) = last.replace(point).filter(|last| last.used < used) else {
                continue;
            };
            let crossing = Point {
                time: point.time,
                used: before.used.midpoint(used),
                load: (before.load + load) * 0.5,
            };
            let from = *start.get_or_insert(crossing);
            if crossing.used - from.used >= MIN_RISE {
                spans.push(Span {
                    period,
                    load: crossing.load - from.load,
                    hours: elapsed(from.time, crossing.time).as_secs_f64() / 3_600.0,
                    rise: crossing.used - from.used,
                });
                start = Some(crossing);
            }
        }
    }
    spans
}

/// Use on other devices moves both limits alike, so whole periods can be compared.
pub fn weekly_ratio(samples: &[Sample]) -> Option<f64> {
    let (mut five_hour_rise, mut weekly_rise) = (0.0, 0.0);
    for period in periods(samples) {
        let mut levels = (period.iter())
            .filter_map(|sample| sample.reading.five_hour.zip(sample.reading.weekly));
        let Some((first, last)) = levels.next().zip(levels.next_back()) else { continue };
        five_hour_rise += last.0.used - first.0.used;
        weekly_rise += last.1.used - first.1.used;
    }
    (weekly_rise >= MIN_WEEKLY_RISE && five_hour_rise > 0.0).then(|| weekly_rise / five_hour_rise)
}

/// Runs of samples with no reset of either limit within them.
fn periods(samples: &[Sample]) -> impl Iterator<Item = &[Sample]> {
    let mut rest = samples;
    std::iter::from_fn(move || {
        let mut known = [None::<Level>; 2];
        let follows_reset = |sample: &Sample| {
            let levels = [sample.reading.five_hour, sample.reading.weekly];
            levels.into_iter().zip(&mut known).any(|(level, known)| {
                let Some(level) = level else { return false };
                known.replace(level).is_some_and(|before| {
                    before.resets.is_some_and(|reset| reset <= sample.started)
                        || level.used < before.used - MAX_DISORDER
                })
            })
        };
        let length = rest.iter().position(follows_reset).unwrap_or(rest.len());
        rest.split_off(..length).filter(|period| !period.is_empty())
    })
}

/// Each load, with the first start of a request whose reading includes that load, in order of time.
fn charges(samples: &[Sample], charging: Charging) -> Vec<(Timestamp, Load)> {
    let mut charges = Vec::new();
    for sample in samples {
        let load = sample.load.unwrap_or_default();
        let just_after_start = sample.started.checked_add(Duration::from_nanos(1));
        let ended = sample.ended.max(just_after_start.unwrap_or(sample.ended));
        let early = match charging {
            Charging::AtEnd => Load::default(),
            Charging::PromptAtStart => Load { output: 0.0, ..load },
        };
        charges.extend([(sample.started, early), (ended, load - early)]);
    }
    charges.sort_by_key(|(time, _)| *time);
    charges
}

/// Two steps of 1%, less a margin for rounding. Longer spans have less error at their ends, but
/// more of them overlap use on another device.
const MIN_RISE: f64 = 0.019;
const MIN_WEEKLY_RISE: f64 = 0.029;
/// How far a reading may fall without a reset.
const MAX_DISORDER: f64 = 0.025;
const MAX_PAUSE: Duration = Duration::from_secs(20 * 60);
