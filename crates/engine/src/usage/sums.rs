//! The running sums of a report, and their conversion into the user's currency.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::cause::{Cause, Group};
use super::events::{Dearest, Event};
use super::period::Period;
use super::rates::{Cost, Measure};
use super::report::{Amount, CauseUse, EventUse, SessionUse, Step};
use crate::label::Label;

#[derive(Debug, Default)]
pub struct Sums {
    pub total: Cost,
    pub sessions: Vec<SessionSum>,
    pub dearest: Dearest,
    /// Each cause's cost, and its number of requests.
    by_cause: BTreeMap<Cause, (Cost, u64)>,
    over_time: BTreeMap<Timestamp, BTreeMap<Group, Cost>>,
    /// The step of the last request. The next is mostly in it too, and finding a day takes time.
    step: Range<Timestamp>,
}

#[derive(Debug)]
pub struct SessionSum {
    pub id: String,
    pub requests: u64,
    pub by_group: BTreeMap<Group, Cost>,
}

/// How costs are shown to the user.
#[derive(Clone, Copy, Debug)]
pub struct Currency {
    pub measure: Measure,
    /// The share of the report's limit that a weighted dollar takes.
    pub scale: Option<f64>,
    pub total: Cost,
}

impl Sums {
    /// Adds the tokens of one cause in one request. The caller decides whether they are an event.
    pub fn add(&mut self, Event { time, session, cause, cost, .. }: Event, period: &Period) {
        if !self.step.contains(&time) {
            self.step = period.step_of(time);
        }
        self.total += cost;
        let (sum, requests) = self.by_cause.entry(cause).or_default();
        (*sum, *requests) = (*sum + cost, *requests + 1);
        *self.sessions[session].by_group.entry(cause.group()).or_default() += cost;
        let step = self.over_time.entry(self.step.start).or_default();
        *step.entry(cause.group()).or_default() += cost;
    }

    pub fn by_cause(&self, currency: Currency) -> Vec<CauseUse> {
        let mut causes = Vec::from_iter(&self.by_cause);
        causes.sort_by(|(_, (a, _)), (_, (b, _))| currency.measure.dearest_first(*a, *b));
        let describe = |(&cause, &(cost, requests)): (&Cause, &(Cost, u64))| CauseUse {
            cause,
            group: cause.group(),
            name: cause.name(),
            requests,
            amount: currency.amount(cost),
        };
        causes.into_iter().map(describe).collect()
    }

    pub fn dearest_sessions(&self, currency: Currency) -> Vec<SessionUse> {
        let total =
            |session: &SessionSum| session.by_group.values().fold(Cost::default(), |a, b| a + *b);
        let mut sessions = Vec::from_iter(self.sessions.iter().map(|it| (total(it), it)));
        sessions.sort_by(|(a, _), (b, _)| currency.measure.dearest_first(*a, *b));
        let describe = |(cost, session): (Cost, &SessionSum)| {
            let (&mostly, _) = session
                .by_group
                .iter()
                .min_by(|(_, a), (_, b)| currency.measure.dearest_first(**a, **b))?;
            let (label, requests) = (Label::new(&session.id, None), session.requests);
            Some(SessionUse { label, requests, mostly, amount: currency.amount(cost) })
        };
        sessions.into_iter().filter_map(describe).take(MAX_SESSIONS).collect()
    }

    pub fn dearest_events(&self, currency: Currency) -> Vec<EventUse> {
        let describe = |event: &Event| EventUse {
            time: event.time,
            label: Label::new(&self.sessions[event.session].id, None),
            cause: event.cause,
            text: event.to_string(),
            amount: currency.amount(event.cost),
        };
        self.dearest.events(currency.measure).iter().map(describe).collect()
    }

    pub fn over_time(&self, currency: Currency) -> Vec<Step> {
        let describe = |(&start, groups): (&Timestamp, &BTreeMap<Group, Cost>)| Step {
            start,
            by_group: groups.iter().map(|(group, cost)| (*group, currency.amount(*cost))).collect(),
        };
        self.over_time.iter().map(describe).collect()
    }
}

impl Currency {
    pub fn amount(&self, cost: Cost) -> Amount {
        Amount {
            dollars: cost.dollars,
            share: self.scale.map(|scale| cost.weighted * scale),
            part: self.measure.part(cost, self.total),
        }
    }
}

const MAX_SESSIONS: usize = 10;
