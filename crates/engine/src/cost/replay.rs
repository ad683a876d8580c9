//! Prices a recorded conversation with and without the gateway, by driving the real policy.
//!
//! Each request adds what it added in the recording, when it did. Only context is priced: ordinary
//! output is the same either way.

use std::ops::AddAssign;
use std::time::Duration;

use config::compaction::Trigger;
use config::models::{Model, Prices};
use jiff::Timestamp;
use serde::Serialize;

use super::{CARRIED_TOKENS, Lifetime, REREAD_TOKENS, SUMMARY_TIME, SUMMARY_TOKENS, Usage};
use crate::policy::{
    Action, Ending, IdleInputs, Outcome, Policy, Reply, Rules, Verdict, Warming, elapsed,
};

/// One recorded request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub started: Timestamp,
    pub took: Duration,
    pub context: u32,
    pub output: u32,
    pub lifetime: Lifetime,
    pub after_prompt: bool,
    /// The client compacted just before it.
    pub after_compaction: bool,
    pub called_tool: bool,
}

/// What a conversation came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Bill {
    /// Unknown prices count as cautious ones, so the caller must not show such a figure.
    #[serde(skip)]
    pub dollars: f64,
    /// The part of `dollars` that was spent after the last request.
    #[serde(skip)]
    pub left_open_dollars: f64,
    /// Ours and the client's.
    pub summaries: u64,
    pub pauses: u64,
    pub keep_warm_reads: u64,
    pub context_tokens: u64,
    /// The smallest context of which a summary was made.
    pub smallest_summary: Option<u64>,
}

impl AddAssign for Bill {
    fn add_assign(&mut self, other: Self) {
        self.dollars += other.dollars;
        self.left_open_dollars += other.left_open_dollars;
        self.summaries += other.summaries;
        self.pauses += other.pauses;
        self.keep_warm_reads += other.keep_warm_reads;
        self.context_tokens += other.context_tokens;
        self.smallest_summary =
            self.smallest_summary.into_iter().chain(other.smallest_summary).min();
    }
}

/// One conversation under way. It is given one request at a time, and so sees no future.
pub struct Replay {
    /// `None` for the client alone.
    rules: Option<Rules>,
    policy: Policy,
    circumstances: IdleInputs,
    /// The day, counted in UTC, to which `circumstances.spent_today` belongs.
    day: i64,
    bill: Bill,
    last: Option<(Request, Model)>,
    /// The first request, which stays cached through every summary.
    head: u64,
    context: u64,
    cached: u64,
    touched: Timestamp,
    summary: Option<Summary>,
}

#[derive(Clone, Copy)]
struct Summary {
    covers: u64,
    held: bool,
    /// `None` once it is written.
    ready_at: Option<Timestamp>,
}

impl Replay {
    /// `rules` is `None` for the client alone. A subagent's conversation is not `main`.
    pub fn new(rules: Option<Rules>, main: bool) -> Self {
        Self {
            rules,
            policy: Policy::default(),
            circumstances: IdleInputs { main, ..IdleInputs::default() },
            day: 0,
            bill: Bill::default(),
            last: None,
            head: 0,
            context: 0,
            cached: 0,
            touched: Timestamp::MIN,
            summary: None,
        }
    }

    pub fn send(&mut self, request: Request, model: Model) {
        let now = request.started;
        let growth = match self.last {
            None => request.context,
            // What it added cannot be told from its size, so the last reply stands in.
            Some((last, _)) if request.after_compaction || request.context < last.context => {
                last.output
            }
            Some((last, _)) => request.context - last.context,
        };
        if self.last.is_none() {
            self.head = growth.into();
        }
        self.wait_until(now);
        self.last = Some((request, model));
        if elapsed(self.touched, now) > request.lifetime.duration() {
            self.cached = 0;
        }
        self.swap_if_due(now);
        self.context += u64::from(growth);

        let limit = super::client_limit(model.window).min(model.window - model.window / 20);
        if self.context > limit && self.context > self.after_summary() {
            self.pay_summary(self.cached);
            self.bill.pauses += 1;
            self.shrink_to(self.after_summary(), now);
        }
        self.pay(Usage::cached(self.context, self.cached, request.lifetime));
        self.bill.context_tokens += self.context;
        (self.cached, self.touched) = (self.context, now);

        let Some(rules) = self.rules else { return };
        self.policy.handle_request();
        self.policy.handle_reply(Reply {
            started: now,
            context: self.context,
            lifetime: Some(request.lifetime),
            after_prompt: request.after_prompt,
            model,
            client_limit: Some(limit),
            fill: 0.0,
        });
        if let Some(action) = self.policy.poll(now, &rules) {
            self.carry_out(action, now);
        }
        self.policy.handle_ending(if request.called_tool {
            Ending::ToolCall
        } else {
            Ending::TurnOver
        });
    }

    /// A request that is on another bill, as is the history that a fork starts with.
    pub fn inherit(&mut self, request: Request, model: Model) {
        let bill = self.bill;
        self.send(request, model);
        self.bill = bill;
    }

    /// The conversation stays open and unused for a night, so idle work that never pays is charged.
    pub fn finish(mut self) -> Bill {
        let closed = self.bill.dollars;
        if let Some((last, _)) = self.last {
            self.wait_until(later(last.started, LEFT_OPEN));
        }
        Bill { left_open_dollars: self.bill.dollars - closed, ..self.bill }
    }

    /// Finishes summaries and fires idle timers, in their order.
    fn wait_until(&mut self, end: Timestamp) {
        let Some((rules, (last, _))) = self.rules.zip(self.last) else { return };
        let mut now = later(last.started, last.took);
        loop {
            let ready = |at: &mut Timestamp| *at <= end;
            if let Some(at) = self.summary.as_mut().and_then(|it| it.ready_at.take_if(ready)) {
                self.policy.handle_summary(at, Outcome::Written { read_cache: true });
                now = now.max(at);
            }
            let Some(due) = self.policy.idle_deadline(&rules) else { return };
            now = now.max(due);
            if now >= end {
                return;
            }
            let day = now.as_second().div_euclid(86_400);
            if std::mem::replace(&mut self.day, day) != day {
                self.circumstances.spent_today = 0.0;
            }
            let Ok(action) = self.policy.poll_idle(now, &rules, &self.circumstances) else {
                return;
            };
            let before = self.bill.dollars;
            self.carry_out(action, now);
            self.circumstances.spent_today += self.bill.dollars - before;
        }
    }

    fn carry_out(&mut self, action: Action, now: Timestamp) {
        match action {
            Action::Warn { .. } => return,
            Action::KeepWarm => {
                self.pay(Usage { cache_read: self.context, ..Usage::default() });
                self.bill.keep_warm_reads += 1;
                self.policy.handle_warming(Warming::Read);
            }
            Action::Summarise { trigger, .. } => {
                self.pay_summary(self.context);
                self.summary = Some(Summary {
                    covers: self.context,
                    held: trigger == Trigger::Idle,
                    ready_at: Some(later(now, SUMMARY_TIME)),
                });
            }
        }
        self.touched = now;
    }

    fn swap_if_due(&mut self, now: Timestamp) {
        let Some((summary, rules)) = self.summary.zip(self.rules) else { return };
        // A user who is asked is taken to accept.
        let applies = !summary.held || self.policy.verdict(now, &rules) != Verdict::Keep;
        if summary.ready_at.is_none() && applies {
            self.shrink_to(self.after_summary() + self.context - summary.covers, now);
        }
    }

    fn shrink_to(&mut self, context: u64, now: Timestamp) {
        self.context = context;
        self.cached = self.cached.min(self.head);
        self.summary = None;
        self.policy.handle_swap(now);
    }

    fn after_summary(&self) -> u64 {
        self.head + SUMMARY_TOKENS + REREAD_TOKENS + self.rules.map_or(0, |_| CARRIED_TOKENS)
    }

    fn pay_summary(&mut self, cached: u64) {
        self.pay(Usage::of_summary(self.context, cached));
        self.bill += Bill { summaries: 1, smallest_summary: Some(self.context), ..Bill::default() };
    }

    fn pay(&mut self, usage: Usage) {
        let prices = self.last.and_then(|(_, model)| model.prices);
        self.bill.dollars += usage.dollars(&prices.unwrap_or(Prices::CAUTIOUS));
    }
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

const LEFT_OPEN: Duration = Duration::from_secs(14 * 3_600);
