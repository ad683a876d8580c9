//! Prices a recorded conversation with and without the gateway, by driving its state machine.
//!
//! Each request adds or removes what it did in the recording, when it did, and has the recorded
//! output.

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
use crate::cost::{Lifetime, SUMMARY_TIME, SummarySizes, Usage};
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
    /// The user asked for that compaction.
    pub user_compacted: bool,
    pub called_tool: bool,
}

/// How the client of a recording behaves.
#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub limits: Limits,
    /// A hook can put off the client's own compaction.
    pub defers_compaction: bool,
    pub summary_sizes: SummarySizes,
}

/// What a conversation has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Bill {
    /// The cost of context: every prompt, and the summaries' output. Unknown prices count as
    /// cautious ones, so the caller must not show such a figure.
    #[serde(skip)]
    pub dollars: f64,
    /// The part of `dollars` that was spent after the last request.
    #[serde(skip)]
    pub left_open_dollars: f64,
    /// The cost of the ordinary replies, which `dollars` leaves out.
    #[serde(skip)]
    pub output_dollars: f64,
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
        self.output_dollars += other.output_dollars;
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
    sizes: SummarySizes,
    /// How many summaries the history has had, whoever was billed for them.
    summaries: u64,
    /// The recording was made in the replay's window, so it shows when the client compacts.
    keeps_compactions: bool,
    bill: Bill,
    last: Option<(Request, Model)>,
    /// The client's own history.
    history: SyntheticHistory,
    /// The tokens of the first request, which stay cached through every summary.
    head: u64,
    /// The tokens that stand for the history which the client has compacted.
    client_summary: u64,
    /// How much larger the client's history would be without the client's compactions.
    compacted_away: u64,
    /// What the model has yet to read again after a summary that the recording has not had.
    due_reads: u64,
    /// What the recording has yet to read again after a compaction that this replay has not had.
    needless_reads: u64,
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
    /// What a swap to the newest summary inserts.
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
            self.inserted =
                SyntheticRequest::inserted(draft.inserted_bytes / BYTES_PER_TOKEN, false);
            let (machine, mut cx) = self.at(last);
            if let JobStep::Store(checkpoint) = machine.handle_summary(job, Ok(draft), &mut cx) {
                machine.handle_stored(job, Ok(checkpoint), &mut cx);
            }
        }
        last
    }
}

impl Replay {
    /// `rules` is `None` for the client alone. A subagent's conversation is not `main`.
    pub fn new(rules: Option<Rules>, main: bool, client: Client) -> Self {
        let Client { limits, defers_compaction: client_defers, summary_sizes: sizes } = client;
        let gateway = rules.map(|rules| Gateway {
            machine: Machine::new(Persisted::default()),
            rules,
            session: SessionFacts { is_subagent: !main, client_defers, ..SessionFacts::default() },
            catalog: Catalog::default(),
            quirks: Quirks::default(),
            inserted: SyntheticRequest::inserted(sizes.compacted_tokens, false),
            jobs: VecDeque::new(),
            spent_today: (0, 0.0),
        });
        Self {
            gateway,
            limits,
            sizes,
            summaries: 0,
            keeps_compactions: false,
            bill: Bill::default(),
            last: None,
            history: SyntheticHistory::new(0),
            head: 0,
            client_summary: 0,
            compacted_away: 0,
            due_reads: 0,
            needless_reads: 0,
            context: 0,
            cached: 0,
            touched: Timestamp::MIN,
        }
    }

    /// Makes the client compact where it did in the recording, and to the recorded size. That is
    /// right only if the recording was made in the window that is replayed.
    pub fn keep_compactions(&mut self) {
        self.keeps_compactions = true;
    }

    pub fn send(&mut self, request: Request, model: Model) {
        let now = request.started;
        self.wait_until(now);
        let last = self.last.replace((request, model)).map(|(last, _)| last);
        if elapsed(self.touched, now) > request.lifetime.duration() {
            self.cached = 0;
        }
        // A context that a swap has made smaller gives the client no reason to compact.
        let repeats_compaction = self.keeps_compactions
            && request.after_compaction
            && last.is_some_and(|it| request.user_compacted || self.context >= it.context.into());
        let growth = self.extend_history(request, last);

        let facts = SyntheticRequest::facts_of(
            self.limits,
            model,
            Some(request.lifetime),
            !request.after_prompt,
        );
        // The client goes by the last request's size, and so knows of no swap that is due.
        self.context = self.context.max(self.head) + growth;
        let limit = self.limits.client_limit(model.window).min(model.window - model.window / 20);
        if repeats_compaction {
            if request.user_compacted || !self.defers_compaction(now) {
                // The recording has its own reads after this compaction.
                (self.needless_reads, self.due_reads) = (0, 0);
                self.head = self.head.min(request.context.into());
                self.compact_as_client(u64::from(request.context) - self.head);
            }
        } else if self.must_compact(limit, request) && !self.defers_compaction(now) {
            self.compact_as_usual();
        }
        let mut id = self.plan(facts, now);
        if self.must_compact(model.window, request) {
            self.end(id, Ending::Failed, now);
            self.compact_as_usual();
            id = self.plan(facts, now);
        }
        // What the request has added is never cached, however much has gone before it.
        let cached = self.cached.min(self.context.saturating_sub(growth).max(self.head));
        let prompt = Usage::cached(self.context, cached, request.lifetime);
        self.pay(prompt);
        let whole = Usage { output: request.output.into(), ..prompt };
        self.bill.output_dollars += self.price(whole) - self.price(prompt);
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

    /// Changes the client's history as the recording changed from `last` to `request`. Returns the
    /// tokens that are new.
    fn extend_history(&mut self, request: Request, last: Option<Request>) -> u64 {
        let recorded = u64::from(request.context);
        // Where the context has fallen, its size does not tell what the request added, so the last
        // reply stands in.
        let growth = match last {
            None => {
                self.head = recorded;
                self.history = SyntheticHistory::new(self.head);
                0
            }
            Some(last) if request.after_compaction => {
                // In another window neither side has this compaction, so both read the same.
                self.needless_reads =
                    if self.keeps_compactions { self.sizes.reread_tokens } else { 0 };
                last.output.into()
            }
            Some(last) if request.context < last.context => {
                self.remove(u64::from(last.context) - recorded, last.output.into(), recorded)
            }
            Some(last) => {
                let rise = recorded - u64::from(last.context);
                let needless = self.needless_reads.div_ceil(REREAD_DECAY_STEPS).min(rise);
                self.needless_reads -= needless;
                rise - needless
            }
        };
        let reread = self.due_reads.div_ceil(REREAD_DECAY_STEPS);
        self.due_reads -= reread;
        self.history.push(REPLY, growth + reread);
        growth + reread
    }

    /// Follows a context that fell by `fall` tokens to `recorded`, although a reply was added.
    /// Returns how many tokens of that reply fit into the recorded size.
    ///
    /// The newest tokens go first, since what falls away is a search's pages, a turn's reasoning or
    /// rewound work. Tokens that a summary has already replaced cannot be saved a second time.
    fn remove(&mut self, fall: u64, reply: u64, recorded: u64) -> u64 {
        let fixed = (self.head + self.client_summary).min(recorded);
        self.head = self.head.min(fixed);
        self.client_summary = fixed - self.head;
        let growth = reply.min(recorded - fixed);
        let held = self.history.full_weight() / BYTES_PER_TOKEN;
        let kept = held.saturating_sub(fall + growth).max(fixed);
        self.history.shrink_to(kept);
        self.context = self.context.saturating_sub(held.saturating_sub(kept));
        growth
    }

    /// Whether the context has passed `limit`, and has much to summarise. A recording in this window
    /// shows that the client went on at its size, whatever the limit is taken to be.
    fn must_compact(&self, limit: u64, request: Request) -> bool {
        let proven = if self.keeps_compactions { request.context.into() } else { 0 };
        let left =
            self.sizes.compacted_tokens + self.carried_by_client() + self.sizes.reread_tokens;
        self.context > limit.max(proven).max(self.head + left)
    }

    fn defers_compaction(&mut self, now: Timestamp) -> bool {
        self.gateway.as_mut().is_some_and(|gateway| {
            let (machine, mut cx) = gateway.at(now);
            let hook = Hook::Compacting { idle_silence: self.limits.idle_compaction_silence };
            matches!(machine.handle_hook(hook, &mut cx), HookResult::Defer)
        })
    }

    /// A compaction of the client's that the recording has not had.
    fn compact_as_usual(&mut self) {
        self.compact_as_client(self.sizes.compacted_tokens);
        self.due_reads = self.sizes.reread_tokens;
    }

    /// The client alone would put `summary` tokens in place of its history.
    fn compact_as_client(&mut self, summary: u64) {
        // No more can be carried than the summary leaves out.
        let left_out = self.context.saturating_sub(self.head + summary);
        self.client_summary = summary + self.carried_by_client().min(left_out);
        self.pay_summary(self.context, self.cached);
        self.bill.pauses += 1;
        let covered = self.covered(self.history.message_count());
        self.compacted_away = covered.saturating_sub(self.client_summary);
        let summarised = self.history.content_end();
        self.history = SyntheticHistory::new(self.head);
        self.history.continues_a_summary = true;
        self.history.push(summarised, self.client_summary);
        self.cached = self.cached.min(self.head);
    }

    /// What the gateway adds to the client's own summary, by answering the request for it.
    fn carried_by_client(&self) -> u64 {
        let summarises = self.gateway.as_ref().is_some_and(|gateway| gateway.rules.summaries);
        if !summarises || !self.limits.takes_our_summary {
            return 0;
        }
        let covered = self.covered(self.history.message_count());
        self.sizes.carried_tokens(covered, self.summaries, self.window())
    }

    /// The tokens of all the work that the history's first `count` messages stand for.
    fn covered(&self, count: usize) -> u64 {
        let count = count.min(self.history.message_count());
        self.compacted_away + self.history.weight(0..count) / BYTES_PER_TOKEN
    }

    fn window(&self) -> u64 {
        self.last.map_or(0, |(_, model)| model.window)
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
                        if view.base().is_some() {
                            self.due_reads = self.sizes.reread_tokens;
                        }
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
                    let covered = self.covered(plan.count);
                    let inserted = self.sizes.swap_tokens(covered, self.summaries, self.window());
                    let draft = Draft {
                        signed: false,
                        inserted_bytes: inserted * BYTES_PER_TOKEN,
                        usage: self.sizes.summary_usage(plan.tokens, plan.tokens),
                    };
                    if let Some(gateway) = &mut self.gateway {
                        gateway.jobs.push_back((later(now, SUMMARY_TIME), job, draft));
                    }
                    self.pay_summary(plan.tokens, if is_cached { plan.tokens } else { 0 });
                    self.touched = now;
                }
                _ => {}
            }
        }
        self.bill.dollars - before
    }

    fn pay_summary(&mut self, tokens: u64, cached: u64) {
        self.pay(self.sizes.summary_usage(tokens, cached));
        self.summaries += 1;
        self.bill += Bill { summaries: 1, smallest_summary: Some(self.context), ..Bill::default() };
    }

    fn pay(&mut self, usage: Usage) {
        self.bill.dollars += self.price(usage);
    }

    fn price(&self, usage: Usage) -> f64 {
        let prices = self.last.and_then(|(_, model)| model.prices);
        usage.dollars(&prices.unwrap_or(Prices::CAUTIOUS))
    }
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// Each request reads one part in this many of what is still to be read again, as in real sessions.
const REREAD_DECAY_STEPS: u64 = 10;
/// The fingerprint of every reply.
const REPLY: Digest = Digest([0; 16]);
const LEFT_OPEN: Duration = Duration::from_secs(14 * 3_600);
