//! What a plan's readings say: when its limits will be reached, and what was used elsewhere.

use std::fmt;

use config::plan::{Plan, Weights};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::period::{FIVE_HOURS, Period, PeriodKind, earlier, later};
use crate::cost::plan::{Calibration, Level, Load, Reading, Sample, Shares};

/// The plan that a report is about.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// Its name for the user.
    pub name: String,
    pub calibration: Calibration,
    pub settings: Plan,
    /// Its requests since [`Account::samples_since`], in the order of their start.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "UsageLimit")]
pub enum Limit {
    FiveHour,
    Weekly,
}

/// A limit's latest reading, and where the recent use leads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Pace {
    pub limit: Limit,
    /// The account's reading, from 0 to 1. It includes use that was not seen here.
    pub used: f64,
    #[schemars(with = "String")]
    pub resets: Timestamp,
    pub outlook: Outlook,
    /// When the limit is reached at this pace, if that is before its reset.
    #[schemars(with = "Option<String>")]
    pub reached_at: Option<Timestamp>,
    /// The reading at the reset at this pace, if the limit lasts until then.
    pub used_at_reset: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Outlook {
    /// The limit has been reset since the reading.
    Reset,
    Reached,
    /// The readings cover too short a time to show a pace.
    Unknown,
    RunsOut,
    Lasts,
}

/// Use that the account's readings show, and that no request here explains.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Unseen {
    pub limit: Limit,
    pub share: f64,
}

impl Account {
    /// From when on a report needs samples. The period may start within a five-hour one.
    pub fn samples_since(period: &Period) -> Timestamp {
        earlier(period.since, FIVE_HOURS)
    }

    /// Lets a five-hour period begin with the request that opened it. The provider starts its clock
    /// only when it serves that request, which is a little after the request has started.
    pub fn widen(&self, period: &mut Period) {
        if period.kind == PeriodKind::FiveHours
            && let Some((first, _)) = self.periods(Limit::FiveHour).last().and_then(|it| it.first())
        {
            period.since = period.since.min(first.started);
        }
    }

    pub(super) fn weights(&self) -> Weights {
        self.calibration.weights(&self.settings)
    }

    /// What a weighted dollar takes of each limit.
    pub(super) fn shares_per_dollar(&self) -> Shares {
        self.calibration.shares(Load { input: 1.0, ..Load::default() }, &self.settings)
    }

    /// The limit in whose shares a period is shown, and the share that a weighted dollar takes.
    pub(super) fn scale(&self, period: &Period) -> Option<(Limit, f64)> {
        let Shares { five_hour, weekly } = self.shares_per_dollar();
        let weekly = weekly.filter(|_| period.kind == PeriodKind::Days);
        weekly.map(|it| (Limit::Weekly, it)).or(five_hour.map(|it| (Limit::FiveHour, it)))
    }

    /// A limit that has been reset since its reading is left out, unless `period` ended with that.
    pub(super) fn paces(&self, period: &Period, now: Timestamp) -> Vec<Pace> {
        let paces =
            [Limit::FiveHour, Limit::Weekly].into_iter().filter_map(|it| self.pace(it, now));
        paces.filter(|pace| pace.outlook != Outlook::Reset || pace.resets == period.until).collect()
    }

    /// Sums over the five-hour periods that have a request in `period`.
    pub(super) fn unseen(&self, period: &Period) -> Option<Unseen> {
        let per_dollar = self.shares_per_dollar().five_hour;
        let five_hour: f64 = (self.periods(Limit::FiveHour).iter())
            .filter(|samples| samples.last().is_some_and(|(last, _)| last.started >= period.since))
            .map(|samples| unseen_in(samples, self.weights(), per_dollar))
            .sum();
        let (limit, share) = match self.scale(period).zip(per_dollar) {
            Some(((limit, scale), per_dollar)) => (limit, five_hour * scale / per_dollar),
            None => (Limit::FiveHour, five_hour),
        };
        (share > 0.0).then_some(Unseen { limit, share })
    }

    fn pace(&self, limit: Limit, now: Timestamp) -> Option<Pace> {
        let samples = self.periods(limit).pop()?;
        let (last, level) = *samples.last()?;
        // Parallel replies may report out of order.
        let used = samples.iter().map(|(_, level)| level.used).fold(0.0, f64::max);
        let (resets, now) = (level.resets?, now.max(last.started));
        let (from, used_then, min_time) = match limit {
            Limit::FiveHour => {
                let from = earlier(now, PACE_TIME).max(samples[0].0.started);
                let (_, then) = samples.iter().rfind(|(sample, _)| sample.started <= from)?;
                (from, then.used, MIN_PACE_TIME)
            }
            // A week's pace must include its nights.
            Limit::Weekly => (earlier(resets, WEEK), 0.0, MIN_WEEKLY_PACE_TIME),
        };
        let seconds_until = |time: Timestamp| time.duration_since(now).as_secs_f64();
        let per_second = (used - used_then) / -seconds_until(from);
        let at_reset = used + per_second * seconds_until(resets);
        let outlook = match () {
            () if resets <= now => Outlook::Reset,
            () if used >= 1.0 => Outlook::Reached,
            () if now.duration_since(from) < min_time => Outlook::Unknown,
            () if at_reset > 1.0 => Outlook::RunsOut,
            () => Outlook::Lasts,
        };
        let time_left = || SignedDuration::from_secs(((1.0 - used) / per_second) as i64);
        Some(Pace {
            limit,
            used,
            resets,
            outlook,
            reached_at: (outlook == Outlook::RunsOut).then(|| later(now, time_left())),
            used_at_reset: (outlook == Outlook::Lasts).then_some(at_reset),
        })
    }

    /// The samples that have a reading of `limit`, in runs that have the same reset.
    fn periods(&self, limit: Limit) -> Vec<Vec<(&Sample, Level)>> {
        let mut periods = Vec::<Vec<_>>::new();
        let mut current = Timestamp::MIN;
        for sample in &self.samples {
            let Some(level @ Level { resets: Some(resets), .. }) = limit.level(sample.reading)
            else {
                continue;
            };
            match periods.last_mut() {
                Some(period) if resets.duration_since(current).abs() <= MAX_RESET_DRIFT => {
                    period.push((sample, level));
                }
                _ => periods.push(vec![(sample, level)]),
            }
            current = resets;
        }
        periods
    }
}

/// The share of one five-hour period that its samples do not explain. It is zero within the error
/// of the scale, so that no user is told of use that never happened.
fn unseen_in(samples: &[(&Sample, Level)], weights: Weights, per_dollar: Option<f64>) -> f64 {
    let Some(((first, opening), (_, closing))) = samples.first().zip(samples.last()) else {
        return 0.0;
    };
    let share = |sample: &Sample| Some(sample.load?.weighted(weights) * per_dollar?);
    // A reading may include its own request.
    let before_first = opening.used - share(first).unwrap_or(0.0);
    let seen: Option<f64> = samples.iter().map(|(sample, _)| share(sample)).sum();
    let rest = seen.map(|seen| (closing.used - seen, seen));
    match rest {
        Some((rest, seen)) if rest >= MIN_UNSEEN.max(seen * MAX_SCALE_ERROR) => rest,
        _ if before_first >= MIN_UNSEEN => before_first,
        _ => 0.0,
    }
}

impl Limit {
    fn level(self, reading: Reading) -> Option<Level> {
        match self {
            Self::FiveHour => reading.five_hour,
            Self::Weekly => reading.weekly,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FiveHour => "five-hour limit",
            Self::Weekly => "weekly limit",
        })
    }
}

/// The five-hour pace is that of this last stretch of time.
const PACE_TIME: SignedDuration = SignedDuration::from_hours(1);
const MIN_PACE_TIME: SignedDuration = SignedDuration::from_mins(10);
const MIN_WEEKLY_PACE_TIME: SignedDuration = SignedDuration::from_hours(24);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A provider that reports the time left until a reset gives each reply a slightly different one.
const MAX_RESET_DRIFT: SignedDuration = SignedDuration::from_mins(10);
/// Two steps of a reading, less a margin for rounding.
const MIN_UNSEEN: f64 = 0.019;
/// A limit's shares were off by up to 9% against the simulator, which docs/plan.md describes.
const MAX_SCALE_ERROR: f64 = 0.15;
