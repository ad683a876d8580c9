//! Prices a recorded conversation with and without the gateway, by driving its state machine.
//!
//! Each request adds what it added in the recording, when it did. Only context is priced: ordinary
//! output is the same either way.

use std::collections::VecDeque;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use config::models::{Model, Prices};
use conversation::view::InsertedMessages;
use conversation::{BYTES_PER_TOKEN, Cause, Digest, Excess};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::catalog::Catalog;
use crate::cost::{CARRIED_TOKENS, Lifetime, REREAD_TOKENS, SUMMARY_TIME, SUMMARY_TOKENS, Usage};
use crate::history::HistoryIndex;
use crate::machine::{
    Command, Context, Draft, Effect, Ending, Hook, HookResult, JobEvent, JobId, JobStep,
    LocalError, Machine, Next, Persisted, ReplyEvent, RequestId, SessionFacts, Warming,
};
use crate::policy::Rules;
use crate::quirks::Quirks;
use crate::request::{Limits, Rejection, RequestFacts};
use crate::synthetic::{SyntheticHistory, SyntheticRequest};
use crate::time::elapsed;

/// One recorded request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub started: Timestamp,
    pub took: Duration,
    pub context: u32,
    pub output: u32,
    pub lifetime: Lifetime,
    pub after_prompt: bool,
    /// The client compacted just before this request.
    pub after_compaction: bool,
    pub called_tool: bool,
}

/// What a conversation has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Bill {
    /// Unknown prices count as cautious ones, so the caller must not show such a figure.
    #[serde(skip)]
    pub dollars: f64,
    /// The part of `dollars` that was spent after the last request.
    #[serde(skip)]
    pub left_open_dollars: f64,
    /// The gateway's summaries and the client's together.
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

/// The replay of one conversation. It is given one request at a time, and so cannot see the future.
pub struct Replay {
    /// `None` for the client alone.
    gateway: Option<Gateway>,
    limits: Limits,
    bill: Bill,
    last: Option<(Request, Model)>,
    /// The client's own history.
    history: SyntheticHistory,
    /// The tokens of the first request, which stay cached through every summary.
    head: u64,
    /// The tokens of the last request as it went upstream.
    context: u64,
    /// How many tokens of the last request the cache holds.
    cached: u64,
    touched: Timestamp,
}

/// The state machine, with what the gateway keeps around it.
struct Gateway {
    machine: Machine<SyntheticRequest>,
    rules: Rules,
    session: SessionFacts,
    catalog: Catalog,
    quirks: Quirks,
    /// What every swap inserts. The files that the agent reads again count as part of it.
    inserted: Arc<InsertedMessages>,
    /// The summaries that are being written, with when each is done.
    jobs: VecDeque<(Timestamp, JobId, Draft)>,
    /// The day, counted in UTC, and the dollars of idle work on it.
    spent_today: (i64, f64),
}

impl Gateway {
    fn at(&mut self, now: Timestamp) -> (&mut Machine<SyntheticRequest>, Context<'_>) {
        let Self { machine, rules, session, catalog, quirks, .. } = self;
        (machine, Context { now, rules: *rules, session: *session, catalog, quirks })
    }

    fn begin(&mut self, request: SyntheticRequest, now: Timestamp) -> (RequestId, Next) {
        let (machine, mut cx) = self.at(now);
        // A user who is asked about a held summary is taken to accept.
        if let HookResult::Offer(_) = machine.handle_hook(Hook::Prompt, &mut cx) {
            _ = machine.handle_command(Command::Compact { focus: None }, &mut cx);
        }
        machine.handle_request(request, &mut cx)
    }

    /// Finishes the summaries that are done by `end`, but no later than `latest`. Returns when the
    /// last of them was.
    fn finish_jobs(&mut self, end: Timestamp, latest: Timestamp) -> Timestamp {
        let mut last = Timestamp::MIN;
        while let Some((done, job, draft)) = self.jobs.pop_front_if(|job| job.0 <= end) {
            last = done.min(latest);
            let (machine, mut cx) = self.at(last);
            if let JobStep::Store(checkpoint) = machine.handle_summary(job, Ok(draft), &mut cx) {
                machine.handle_stored(job, Ok(checkpoint), &mut cx);
            }
        }
        last
    }
}

impl Replay {
    /// `rules` is `None` for the client alone. A subagent's conversation is not `main`. With
    /// `client_defers`, a hook can put off the client's own compaction.
    pub fn new(rules: Option<Rules>, main: bool, limits: Limits, client_defers: bool) -> Self {
        let gateway = rules.map(|rules| Gateway {
            machine: Machine::new(Persisted::default()),
            rules,
            session: SessionFacts { is_subagent: !main, client_defers, ..SessionFacts::default() },
            catalog: Catalog::default(),
            quirks: Quirks::default(),
            inserted: SyntheticRequest::inserted(
                SUMMARY_TOKENS + CARRIED_TOKENS + REREAD_TOKENS,
                false,
            ),
            jobs: VecDeque::new(),
            spent_today: (0, 0.0),
        });
        Self {
            gateway,
            limits,
            bill: Bill::default(),
            last: None,
            history: SyntheticHistory::new(0),
            head: 0,
            context: 0,
            cached: 0,
            touched: Timestamp::MIN,
        }
    }

    pub fn send(&mut self, request: Request, model: Model) {
        let now = request.started;
        let growth = match self.last {
            None => {
                self.head = request.context.into();
                self.history = SyntheticHistory::new(self.head);
                0
            }
            // The size does not tell what this request added, so the last reply stands in.
            Some((last, _)) if request.after_compaction || request.context < last.context => {
                last.output
            }
            Some((last, _)) => request.context - last.context,
        };
        self.wait_until(now);
        self.last = Some((request, model));
        if elapsed(self.touched, now) > request.lifetime.duration() {
            self.cached = 0;
        }
        self.history.push(REPLY, growth.into());

        let facts = SyntheticRequest::facts_of(
            self.limits,
            model,
            Some(request.lifetime),
            !request.after_prompt,
        );
        // The client goes by the last request's size, and so knows of no swap that is due.
        self.context = self.context.max(self.head) + u64::from(growth);
        let limit = self.limits.client_limit(model.window).min(model.window - model.window / 20);
        if self.context > limit && self.has_much_to_summarise() && !self.defers_compaction(now) {
            self.compact_as_client();
        }
        let mut id = self.plan(facts, now);
        if self.context > model.window && self.has_much_to_summarise() {
            self.end(id, Ending::Failed, now);
            self.compact_as_client();
            id = self.plan(facts, now);
        }
        self.pay(Usage::cached(self.context, self.cached, request.lifetime));
        self.bill.context_tokens += self.context;
        self.cached = self.context;
        self.touched = now;

        if let Some((gateway, id)) = self.gateway.as_mut().zip(id) {
            let (machine, mut cx) = gateway.at(now);
            machine.handle_reply(id, ReplyEvent::Accepted(None), &mut cx);
            machine.handle_reply(id, ReplyEvent::Usage(self.context), &mut cx);
        }
        let ending = if request.called_tool { Ending::ToolCall } else { Ending::TurnOver };
        self.end(id, ending(REPLY), now);
    }

    /// Takes a request that is on another bill, such as the history that a fork starts with.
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

    fn defers_compaction(&mut self, now: Timestamp) -> bool {
        self.gateway.as_mut().is_some_and(|gateway| {
            let (machine, mut cx) = gateway.at(now);
            let hook = Hook::Compacting { idle_silence: self.limits.idle_compaction_silence };
            matches!(machine.handle_hook(hook, &mut cx), HookResult::Defer)
        })
    }

    fn compact_as_client(&mut self) {
        self.pay_summary(self.context, self.cached);
        self.bill.pauses += 1;
        let summarised = self.history.content_end();
        self.history = SyntheticHistory::new(self.head);
        self.history.continues_a_summary = true;
        self.history.push(summarised, self.tokens_for_summary());
        self.cached = self.cached.min(self.head);
    }

    fn has_much_to_summarise(&self) -> bool {
        self.context > self.head + self.tokens_for_summary()
    }

    /// What stands in place of a history that the client has compacted.
    fn tokens_for_summary(&self) -> u64 {
        let carries = self.gateway.as_ref().is_some_and(|gateway| gateway.rules.summaries);
        SUMMARY_TOKENS + REREAD_TOKENS + if carries { CARRIED_TOKENS } else { 0 }
    }

    /// Begins a request for the present history, and sets the context to that of its view. A view
    /// that exceeds the window is rejected, and stays only if the machine finds no other.
    fn plan(&mut self, facts: RequestFacts, now: Timestamp) -> Option<RequestId> {
        let Some(gateway) = &mut self.gateway else {
            self.context = self.history.full_weight() / BYTES_PER_TOKEN;
            return None;
        };
        let (id, mut next) =
            gateway.begin(SyntheticRequest { history: self.history.clone(), facts }, now);
        let mut has_waited = false;
        loop {
            if let Next::Wait = next {
                self.bill.pauses += u64::from(!std::mem::replace(&mut has_waited, true));
                // A rescue cuts where the cache may have no entry any more.
                self.carry_out_effects(now, false);
                self.gateway.as_mut()?.finish_jobs(Timestamp::MAX, now);
            }
            let gateway = self.gateway.as_mut()?;
            let inserted = gateway.inserted.clone();
            let (machine, mut cx) = gateway.at(now);
            next = match next {
                Next::Load(_) | Next::Build(_) => machine.handle_view(id, Some(inserted), &mut cx),
                Next::Omit { checkpoint, .. } => {
                    machine.handle_omission(id, Some(checkpoint), &mut cx)
                }
                Next::Wait => machine.poll_request(id, &mut cx),
                Next::Send { view, .. } => {
                    if view.layout().start_index == self.history.message_count() {
                        self.cached = self.cached.min(self.head);
                    }
                    self.context = view.full_weight(&self.history) / BYTES_PER_TOKEN;
                    let excess = Excess { tokens: self.context, window: facts.model.window };
                    if excess.tokens <= excess.window {
                        return Some(id);
                    }
                    let rejection = Rejection {
                        status: 400,
                        is_status_unknown: false,
                        cause: Cause::TooLong(Some(excess)),
                        is_transient: false,
                        retry_after: None,
                        reports_quota: false,
                    };
                    machine.handle_rejection(id, rejection, &mut cx)
                }
                // The client compacts after this error.
                Next::Refuse(LocalError::TooLong { window }) => {
                    self.context = window + 1;
                    return Some(id);
                }
                _ => return Some(id),
            };
        }
    }

    fn end(&mut self, id: Option<RequestId>, ending: Ending, now: Timestamp) {
        if let Some((gateway, id)) = self.gateway.as_mut().zip(id) {
            let (machine, mut cx) = gateway.at(now);
            machine.handle_end(id, ending, &mut cx);
            self.carry_out_effects(now, true);
        }
    }

    /// Finishes summaries and fires idle timers, in their order.
    fn wait_until(&mut self, end: Timestamp) {
        let Some((last, _)) = self.last else { return };
        let mut now = later(last.started, last.took).min(end);
        while let Some(gateway) = &mut self.gateway {
            now = now.max(gateway.finish_jobs(end, end));
            let (machine, cx) = gateway.at(now);
            match machine.poll_timeout(&cx) {
                Some(due) if due.max(now) < end => now = due.max(now),
                _ => return,
            }
            let day = now.as_second().div_euclid(86_400);
            let spent = if gateway.spent_today.0 == day { gateway.spent_today.1 } else { 0.0 };
            let (machine, mut cx) = gateway.at(now);
            machine.handle_timeout(Some(spent), &mut cx);
            let cost = self.carry_out_effects(now, true);
            if let Some(gateway) = &mut self.gateway {
                gateway.spent_today = (day, spent + cost);
            }
        }
    }

    /// Carries out the machine's effects, and returns what they cost.
    fn carry_out_effects(&mut self, now: Timestamp, is_cached: bool) -> f64 {
        let before = self.bill.dollars;
        while let Some(gateway) = &mut self.gateway
            && let Some(effect) = gateway.machine.poll_effect()
        {
            let (machine, mut cx) = gateway.at(now);
            match effect {
                Effect::KeepWarm(_) => {
                    let usage = Usage { cache_read: self.context, ..Usage::default() };
                    machine.handle_warming(Warming::Served(usage), &mut cx);
                    self.pay(usage);
                    self.bill.keep_warm_reads += 1;
                    self.touched = now;
                }
                Effect::StartSummary(job) => {
                    // The replay has as many slots as it needs.
                    machine.handle_job_event(job, JobEvent::SlotAcquired, &mut cx);
                    let JobStep::Ask(plan) = machine.poll_job(job, &mut cx) else { continue };
                    let draft = Draft {
                        signed: false,
                        inserted_bytes: (SUMMARY_TOKENS + CARRIED_TOKENS) * BYTES_PER_TOKEN,
                        usage: Usage::of_summary(plan.tokens, plan.tokens),
                    };
                    gateway.jobs.push_back((later(now, SUMMARY_TIME), job, draft));
                    self.pay_summary(plan.tokens, if is_cached { plan.tokens } else { 0 });
                    self.touched = now;
                }
                _ => {}
            }
        }
        self.bill.dollars - before
    }

    fn pay_summary(&mut self, tokens: u64, cached: u64) {
        self.pay(Usage::of_summary(tokens, cached));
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

/// The fingerprint of every reply.
const REPLY: Digest = Digest([0; 16]);
const LEFT_OPEN: Duration = Duration::from_secs(14 * 3_600);
