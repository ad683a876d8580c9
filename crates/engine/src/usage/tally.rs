//! Dividing each request among its causes, and making the report.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::cache::{Cache, Lookup};
use super::cause::Cause;
use super::events::{Detail, Event};
use super::limits::Account;
use super::period::{Period, PeriodKind};
use super::rates::{Cost, Measure, Rates};
use super::remedy::{Gain, Gains, Setup};
use super::report::{Advice, Report, Total};
use super::request::{ClientFacts, Request};
use super::sums::{Currency, SessionSum, Sums};
use super::trials::Trials;
use crate::cost::Usage;

pub struct Tally<'a> {
    setup: Setup<'a>,
    period: Period,
    plan: Option<Account>,
    sums: Sums,
    gains: Gains,
    tokens: Usage,
    first_request: Option<Timestamp>,
    unpriced_requests: u64,
    dollars_paid_otherwise: f64,
}

impl<'a> Tally<'a> {
    /// `plan` is `None` for a report in dollars.
    pub fn new(setup: Setup<'a>, period: Period, plan: Option<Account>) -> Self {
        Self {
            setup,
            period,
            plan,
            sums: Sums::default(),
            gains: Gains::default(),
            tokens: Usage::default(),
            first_request: None,
            unpriced_requests: 0,
            dollars_paid_otherwise: 0.0,
        }
    }

    /// Takes one session's requests, oldest first. Those from before the period are not counted,
    /// but show what the cache held when it began.
    pub fn add_session(
        &mut self,
        id: &str,
        client: &'static ClientFacts,
        requests: impl IntoIterator<Item = Request>,
    ) {
        let (session, weights) =
            (self.sums.sessions.len(), self.plan.as_ref().map(Account::weights));
        self.sums.sessions.push(SessionSum {
            id: id.into(),
            requests: 0,
            by_group: BTreeMap::new(),
        });
        let mut trials = Trials::new(client, self.setup, weights, &mut self.gains);
        let mut caches = BTreeMap::<Option<u64>, Cache>::new();
        // A subagent's or a handoff's requests are one event together.
        let mut runs = BTreeMap::<(Cause, Option<u64>), (Event, u64)>::new();
        for request in requests {
            let lookup =
                caches.entry(request.subagent).or_default().handle_request(&request, client);
            if request.is_filtered_out || request.started < self.period.since {
                continue;
            }
            self.sums.sessions[session].requests += 1;
            self.tokens = sum(self.tokens, request.usage);
            self.first_request =
                Some(request.started.min(self.first_request.unwrap_or(Timestamp::MAX)));
            let Some(pricing) = &request.pricing else {
                self.unpriced_requests += 1;
                continue;
            };
            let weights = weights.filter(|_| !request.is_paid_otherwise);
            let rates = Rates::new(&pricing.paid, weights, request.usage);
            if request.is_paid_otherwise {
                self.dollars_paid_otherwise += rates.cost(request.usage).dollars;
            } else {
                trials.handle_request(&request, &rates, lookup);
            }
            for part in divide(&request, &rates, lookup, session).into_iter().flatten() {
                self.sums.add(part, &self.period);
                match part.cause {
                    Cause::Rereading => {}
                    Cause::Subagents | Cause::Handoffs => {
                        (runs.entry((part.cause, request.subagent)))
                            .and_modify(|(run, count)| {
                                (run.cost, *count) = (run.cost + part.cost, *count + 1)
                            })
                            .or_insert((part, 1));
                    }
                    _ => self.sums.dearest.offer(part),
                }
            }
        }
        trials.finish(caches.get(&None).and_then(Cache::cached));
        for (run, count) in runs.into_values() {
            self.sums.dearest.offer(Event { detail: Detail::Requests(count), ..run });
        }
        self.sums.sessions.pop_if(|session| session.requests == 0);
    }

    /// `is_partial` says that a filter may have left out some of the plan's requests. The use that
    /// was not seen is then left out too, since it belongs to no session or repository.
    pub fn finish(self, now: Timestamp, is_partial: bool) -> Report {
        let Self { mut period, plan, sums, .. } = self;
        let scale = plan.as_ref().and_then(|plan| plan.scale(&period));
        let payers = if plan.is_some() { Measure::Weighted } else { Measure::Dollars };
        // The plan's weights give nothing to what others paid, so they would hide a large part.
        let is_mixed = self.dollars_paid_otherwise > sums.total.dollars * MAX_PART_PAID_OTHERWISE;
        let measure = if is_mixed { Measure::Dollars } else { payers };
        let currency = Currency { measure, scale: scale.map(|it| it.1), total: sums.total };
        let unseen = plan.as_ref().filter(|_| !is_partial).and_then(|plan| plan.unseen(&period));
        if period.kind == PeriodKind::All {
            period.since = self.first_request.unwrap_or(now);
        }
        let advise = |gain: Gain| Advice {
            remedy: gain.remedy,
            text: gain.advice(),
            command: gain.command().unwrap_or_default(),
            gain: Currency { measure: payers, ..currency }.amount(gain.saved),
            is_upper_bound: gain.is_upper_bound(),
        };
        let best = self.gains.best(
            Cost { dollars: sums.total.dollars - self.dollars_paid_otherwise, ..sums.total },
            payers,
        );
        let pace = plan.as_ref().map(|plan| plan.paces(&period, now)).unwrap_or_default();
        Report {
            source: self.setup.source,
            period,
            limit: scale.map(|it| it.0),
            is_weighted: measure == Measure::Weighted,
            total: Total {
                amount: currency.amount(sums.total),
                sessions: sums.sessions.len(),
                requests: sums.sessions.iter().map(|session| session.requests).sum(),
                unpriced_requests: self.unpriced_requests,
                dollars_paid_otherwise: self.dollars_paid_otherwise,
                tokens: self.tokens,
            },
            by_cause: sums.by_cause(currency),
            sessions: sums.dearest_sessions(currency),
            events: sums.dearest_events(currency),
            over_time: sums.over_time(currency),
            unseen,
            pace,
            plan: plan.map(|plan| plan.name),
            remedies: best.into_iter().map(advise).collect(),
        }
    }
}

/// The parts of a request, each with its cause. Together they have all of its tokens.
fn divide(
    request: &Request,
    rates: &Rates,
    lookup: Option<Lookup>,
    session: usize,
) -> [Option<Event>; 4] {
    let Request { started: time, usage, .. } = *request;
    let part = |cause, detail, tokens: u64, cost| {
        (tokens > 0).then_some(Event { time, session, cause, detail, cost })
    };
    if let Some(cause) = Cause::of_whole(request.kind, request.subagent.is_some()) {
        let tokens = usage.context().max(usage.output);
        return [part(cause, Detail::Tokens(tokens), tokens, rates.cost(usage)), None, None, None];
    }
    let at_rate =
        |cause, detail, tokens, rate: Cost| part(cause, detail, tokens, rate * tokens as f64);
    let (missed, uncached) = (lookup.and_then(|lookup| lookup.missed), rates.uncached(usage));
    let new = usage.context() - usage.cache_read - missed.map_or(0, |missed| missed.lost);
    let addition = if lookup.is_some() { Detail::Tokens(new) } else { Detail::Opening(new) };
    let (read, output) = (usage.cache_read, usage.output);
    [
        at_rate(Cause::Rereading, Detail::Tokens(read), read, rates.cache_read),
        missed.and_then(|it| at_rate(it.cause, Detail::Missed(it), it.lost, uncached)),
        at_rate(Cause::NewInput, addition, new, uncached),
        at_rate(Cause::Output, Detail::Tokens(output), output, rates.output),
    ]
}

fn sum(a: Usage, b: Usage) -> Usage {
    Usage {
        input: a.input + b.input,
        output: a.output + b.output,
        cache_read: a.cache_read + b.cache_read,
        cache_write_5m: a.cache_write_5m + b.cache_write_5m,
        cache_write_1h: a.cache_write_1h + b.cache_write_1h,
    }
}

const MAX_PART_PAID_OTHERWISE: f64 = 0.1;
