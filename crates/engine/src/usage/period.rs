//! The stretch of time that a report covers, and its steps in a chart.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::Serialize;

/// The period that the user has asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// A plan's latest five-hour period, or else today.
    Current,
    /// This many days, today included.
    Days(u16),
    /// All time, for one session.
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "UsagePeriod")]
pub struct Period {
    pub kind: PeriodKind,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// The end of a five-hour period or of today. It is now for all time.
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// The length of a step in `over_time`. A day's step follows the clock when that is changed.
    pub step_seconds: i64,
    #[serde(skip)]
    zone: TimeZone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum PeriodKind {
    FiveHours,
    Today,
    Days,
    All,
}

impl Period {
    /// `reset` ends the five-hour period of the latest request, if a plan paid for that request.
    pub fn new(span: Span, reset: Option<Timestamp>, now: Timestamp, zone: TimeZone) -> Self {
        let today = day_of(now, &zone);
        let (kind, since, until, step) = match (span, reset) {
            (Span::Current, Some(reset)) => {
                (PeriodKind::FiveHours, earlier(reset, FIVE_HOURS), reset, TEN_MINUTES)
            }
            (Span::Current | Span::Days(..=1), _) => {
                (PeriodKind::Today, today.start, today.end, HOUR)
            }
            (Span::Days(days), _) => {
                let first = today
                    .start
                    .to_zoned_datetime(zone.clone())
                    .checked_sub(i64::from(days - 1).days());
                let since = first.map_or(Timestamp::MIN, |first| first.timestamp());
                (PeriodKind::Days, since, today.end, DAY)
            }
            (Span::All, _) => (PeriodKind::All, Timestamp::UNIX_EPOCH, now, HOUR),
        };
        Self { kind, since, until, step_seconds: step.as_secs(), zone }
    }

    /// The step in which `time` lies.
    pub(super) fn step_of(&self, time: Timestamp) -> Range<Timestamp> {
        if self.kind == PeriodKind::Days {
            return day_of(time, &self.zone);
        }
        let steps = time.duration_since(self.since).as_secs() / self.step_seconds;
        let start_of =
            |step| later(self.since, SignedDuration::from_secs(step * self.step_seconds));
        start_of(steps)..start_of(steps + 1)
    }
}

/// When the five-hour period of the last of these requests ends, for a plan that reports nothing.
/// A period starts with the first request after the one before has ended. `starts` must be in order.
pub fn likely_reset(starts: impl IntoIterator<Item = Timestamp>) -> Option<Timestamp> {
    starts.into_iter().fold(None, |reset, start| {
        reset.filter(|reset| start < *reset).or(Some(later(start, FIVE_HOURS)))
    })
}

pub(super) fn earlier(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_sub(by).unwrap_or(Timestamp::MIN)
}

pub(super) fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

fn day_of(time: Timestamp, zone: &TimeZone) -> Range<Timestamp> {
    let local = time.to_zoned_datetime(zone.clone());
    let start = local.start_of_day().map_or(time, |start| start.timestamp());
    let end = local.tomorrow().and_then(|next| next.start_of_day());
    start..end.map_or(Timestamp::MAX, |end| end.timestamp())
}

pub(super) const FIVE_HOURS: SignedDuration = SignedDuration::from_hours(5);
const TEN_MINUTES: SignedDuration = SignedDuration::from_mins(10);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
