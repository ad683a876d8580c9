//! The state machine of one conversation. It reads no clock and does no I/O.
//!
//! [`Machine`] only passes each input to the parts that own the state. Each part uses only those
//! listed before it:
//!
//! | Part | Owns |
//! |---|---|
//! | `branch` | The branches, each with its last step and the summary on its way to it |
//! | `held` | The requests from which the gateway's own are made |
//! | `auto_compaction` | The client's limit, and whether its compaction is put off |
//! | `common` | Those three, the clock and the queue of effects, for the parts below to share |
//! | `archival` | No state. It says when a step is archived. |
//! | `jobs` | The summary jobs, their order of steps, and their backoff and budget |
//! | `schedule` | **The decision to start a summary**, and the user's commands |
//! | `idle` | Keep-warm reads and held summaries |
//! | `exchange` | The client's requests under way: views, the step down, probes and rescues |
//! | `step` | No state. It records an answered step in the parts above, in a stated order. |

mod archival;
mod auto_compaction;
mod branch;
mod capacity;
mod clock;
mod common;
mod context;
mod coverage;
mod cut;
mod effects;
mod exchange;
mod held;
mod idle;
mod input;
mod jobs;
mod output;
mod schedule;
mod stall;
mod status;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use conversation::view::InsertedMessages;
use conversation::{Class, Digest, Excess};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use auto_compaction::{AutoCompaction, Situation};
use branch::Branches;
use clock::Clock;
use common::{Common, Stats};
pub use context::{Context, SessionFacts};
use effects::Effects;
use exchange::body_limit::{self, BodyLimit};
use exchange::probe::Probes;
use exchange::rescue_bounds::RescueBounds;
use exchange::scope::Scope;
use exchange::state::{Exchange, Exchanges, Stage};
use exchange::{client_compaction, overlap, rejection, rescue, step_down, view};
use held::HeldRequests;
use idle::Idle;
pub use input::{
    Command, Draft, Ending, Hook, HookOutput, JobEvent, ReplyEvent, SummaryFailure, Warming,
};
use jobs::{Bounds, Jobs, Outcome, Purpose};
pub use output::{
    Appendix, Archival, CommandResult, Effect, HookResult, JobId, JobStep, LocalError, Next,
    Refused, RequestId, RequestReport, RestoreTarget, Status, SummaryPlan, SummaryView, WarmPlan,
};
use schedule::Scheduler;

use crate::catalog::{Checkpoint, RecentViews};
use crate::cost::Billing;
use crate::inheritance::Inheritance;
use crate::policy::RiskBudget;
use crate::request::{Rejection, Request};
use crate::view::ResolvedView;

/// Makes every decision on a conversation's views, summaries and idle work.
///
/// `R` is the caller's handle on a client's request. The machine keeps the handles that it may need
/// again, and gives them back in its outputs.
///
/// For each request of the client's:
///
/// 1. [`handle_request`](Self::handle_request) returns the [`Next`] step. Each step names the
///    method that takes its result, and that method returns the step after it.
/// 2. [`handle_reply`](Self::handle_reply) takes the events of the reply that is relayed.
/// 3. [`handle_end`](Self::handle_end) comes last, however the request ended.
///
/// A summary job starts with [`Effect::StartSummary`] and goes through [`JobStep`]s in the same way.
/// [`handle_hook`](Self::handle_hook), [`handle_command`](Self::handle_command) and
/// [`handle_timeout`](Self::handle_timeout) may come at any time.
///
/// After every input, call [`poll_effect`](Self::poll_effect) until it returns `None`.
pub struct Machine<R> {
    common: Common<R>,
    jobs: Jobs<R>,
    scheduler: Scheduler,
    idle: Idle,
    exchanges: Exchanges<R>,
    rescue_bounds: RescueBounds,
    probes: Probes,
    body_limit: BodyLimit,
}

/// What a machine keeps across a restart. Work that was under way is not part of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Persisted {
    branches: Branches,
    recent_views: RecentViews,
    clock: Clock,
    #[serde(flatten)]
    scheduler: Scheduler,
    #[serde(rename = "client")]
    auto_compaction: AutoCompaction,
    #[serde(flatten)]
    bounds: Bounds,
    #[serde(flatten)]
    idle: Idle,
    risk: RiskBudget,
    inheritance: Inheritance,
    #[serde(flatten)]
    stats: Stats,
}

impl Persisted {
    /// This state without the time of its last input, which changes when nothing else does.
    pub fn without_clock(&self) -> Self {
        Self { clock: self.clock.without_time(), ..self.clone() }
    }
}

/// Making a machine, and reading its state.
impl<R: Request + Clone> Machine<R> {
    pub fn new(stored: Persisted) -> Self {
        Self {
            common: Common {
                clock: stored.clock,
                branches: stored.branches,
                recent_views: stored.recent_views,
                held: HeldRequests::new(),
                auto_compaction: stored.auto_compaction,
                inheritance: stored.inheritance,
                risk: stored.risk,
                allowance: Default::default(),
                stats: stored.stats,
                effects: Effects::new(),
            },
            jobs: Jobs::new(stored.bounds),
            scheduler: stored.scheduler,
            idle: stored.idle,
            exchanges: Exchanges::new(),
            rescue_bounds: RescueBounds::default(),
            probes: Probes::default(),
            body_limit: BodyLimit::default(),
        }
    }

    pub fn persisted(&self) -> Persisted {
        let common = &self.common;
        Persisted {
            branches: common.branches.clone(),
            recent_views: common.recent_views.clone(),
            clock: common.clock,
            scheduler: self.scheduler.clone(),
            auto_compaction: common.auto_compaction,
            bounds: self.jobs.bounds(),
            idle: self.idle.clone(),
            risk: common.risk.clone(),
            inheritance: common.inheritance,
            stats: common.stats,
        }
    }

    /// Takes a stored state that could not be read when the machine was made. The requests and jobs
    /// that are under way go on.
    pub fn replace_persisted(&mut self, stored: Persisted) {
        let common = &mut self.common;
        (common.clock, common.branches) = (stored.clock, stored.branches);
        (common.recent_views, common.risk) = (stored.recent_views, stored.risk);
        (common.auto_compaction, common.stats) = (stored.auto_compaction, stored.stats);
        common.inheritance = stored.inheritance;
        common.held.replace_answered(None);
        (self.scheduler, self.idle) = (stored.scheduler, stored.idle);
        self.jobs.replace_bounds(stored.bounds);
    }

    pub fn poll_effect(&mut self) -> Option<Effect<R>> {
        self.common.effects.pop()
    }

    pub fn status(&self, cx: &Context) -> Status {
        let is_writing = self.common.branches.writing_job().is_some()
            || self.jobs.whole_history_piece().is_some()
            || self.exchanges.awaits_any_job();
        status::of(is_writing, &self.scheduler, &self.common, cx)
    }

    /// Whether the last reply ended its turn, and called no tool.
    pub fn turn_is_over(&self) -> bool {
        matches!(self.common.held.last_ending(), Some(Ending::TurnOver(_)))
    }

    /// Whether the last step of any branch carried a summary.
    pub fn has_summary_in_force(&self) -> bool {
        self.common.branches.has_summary_in_force()
    }

    /// Whether one of the conversation's recent requests had this dialogue.
    pub fn has_sent(&self, dialogue: Digest) -> bool {
        self.common.recent_views.contains(dialogue)
    }

    pub fn requests_in_flight(&self) -> usize {
        self.exchanges.len()
    }

    /// Whether a request or a summary is under way.
    pub fn is_busy(&self) -> bool {
        !self.exchanges.is_empty() || !self.jobs.is_empty()
    }

    /// The newest step of the conversation.
    pub fn latest_request(&self) -> Option<&R> {
        self.common.held.latest()
    }

    /// The request that keeps a history in memory: the newest step, or else the client's compaction.
    pub fn held_request(&self) -> Option<&R> {
        self.common.held.latest().or(self.common.held.compaction())
    }

    /// The newest step whose reply has begun, and the view that it went in.
    pub fn answered_request(&self) -> Option<(&R, &ResolvedView)> {
        self.common.held.answered().map(|answered| (&answered.request, &answered.view))
    }

    /// Archives a turn that is unfinished. Call it when the gateway stops.
    pub fn archive_last_step(&mut self, cx: &Context) {
        archival::archive_last_step(&mut self.common, cx);
    }

    /// The caller adds the earlier findings and the pins to the history that the client has just
    /// compacted. Returns the key of the checkpoint that has those findings.
    pub fn handle_inheritance_restated(&mut self) -> Option<Digest> {
        self.common.inheritance.handle_restated()
    }

    pub fn inheritance(&self) -> Inheritance {
        self.common.inheritance
    }

    /// The conversation has turned out to be a fork of one that has this inheritance.
    pub fn handle_fork(&mut self, parents: Inheritance) {
        self.common.inheritance = parents;
    }

    /// Lets go of the requests that are not in use, and so of their bodies and credentials.
    pub fn release_requests(&mut self, cx: &Context) {
        self.archive_last_step(cx);
        self.common.held.release();
    }
}

/// The client's requests.
impl<R: Request + Clone> Machine<R> {
    pub fn handle_request(&mut self, request: R, cx: &mut Context) -> (RequestId, Next) {
        let (common, facts) = (&mut self.common, request.facts());
        common.clock.advance(cx.now);
        self.jobs.handle_client_request(request.history());
        let (branch, mut refusal) = (common.branches.extended_by(request.history()), None);
        match facts.class {
            Class::Step { .. } => {
                common.held.handle_step(request.clone());
                // Another terminal may be going on with a history that was compacted earlier.
                if branch.is_none() {
                    common.inheritance.handle_step(request.history(), cx.is_off());
                }
                common.auto_compaction.handle_step_begun();
                refusal = self.body_limit.check_step(&request, &mut common.effects, cx);
            }
            Class::Compaction { .. } if facts.is_auto_compaction => {
                common.handle_auto_compaction(&request, self.exchanges.has_step(), cx);
            }
            Class::Compaction { .. } | Class::Side => {}
        }
        let id = self.exchanges.begin(request, branch, common.now());
        let (exchange, scope) = &mut self.enter(id, cx);
        let next = match (facts.class, refusal) {
            (_, Some(error)) => Next::Refuse(error),
            (Class::Compaction { instructed }, _) => {
                client_compaction::begin(exchange, instructed, scope, cx)
            }
            (Class::Step { .. } | Class::Side, _) => view::locate(exchange, scope, cx),
        };
        (id, next)
    }

    /// Takes the result of [`Next::Load`] or [`Next::Build`]: `None` if the stored text is gone.
    pub fn handle_view(
        &mut self,
        id: RequestId,
        inserted: Option<Arc<InsertedMessages>>,
        cx: &mut Context,
    ) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        view::handle_inserted(exchange, inserted, scope, cx)
    }

    /// Takes the result of [`Next::Copy`]: the copy, or `None` if the text is gone.
    pub fn handle_copy(
        &mut self,
        id: RequestId,
        from: Digest,
        copy: Option<Arc<Checkpoint>>,
        cx: &mut Context,
    ) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        view::handle_copy(exchange, from, copy, scope, cx)
    }

    /// Takes the result of [`Next::Omit`]: the checkpoint, or `None` if it could not be stored.
    pub fn handle_omission(
        &mut self,
        id: RequestId,
        stored: Option<Arc<Checkpoint>>,
        cx: &mut Context,
    ) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        rescue::handle_omission(exchange, stored, scope, cx)
    }

    /// Takes the result of [`Next::Probe`].
    pub fn handle_probe(
        &mut self,
        id: RequestId,
        result: Result<(), Rejection>,
        cx: &mut Context,
    ) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        rejection::handle_probe(exchange, result, scope, cx)
    }

    /// Takes the result of [`Next::Answer`]. If the summary's text was gone, returns the next step.
    pub fn handle_answer(&mut self, id: RequestId, found: bool, cx: &mut Context) -> Option<Next> {
        let (exchange, scope) = &mut self.enter(id, cx);
        if !found {
            return Some(client_compaction::pass_on(exchange, scope, cx));
        }
        client_compaction::handle_answered(scope);
        None
    }

    /// Takes the upstream's error for a request that was sent after [`Next::Send`].
    pub fn handle_rejection(&mut self, id: RequestId, error: Rejection, cx: &mut Context) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        rejection::handle_rejection(exchange, error, scope, cx)
    }

    /// After [`Next::Send`]: the request was not sent, because it had to wait for a summary at a
    /// [serial](crate::server::Servers::is_serial) server. That summary may serve the request now.
    pub fn handle_server_wait(&mut self, id: RequestId, cx: &mut Context) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        exchange.begin_wait(scope.common);
        view::locate_after_wait(exchange, scope, cx)
    }

    /// After [`Next::PassError`], tries another model or provider with `request`.
    pub fn handle_diversion(&mut self, id: RequestId, request: R, cx: &mut Context) -> Next {
        debug!(request = id.0, provider = ?request.facts().provider, "diverted");
        let is_newest = self.exchanges.is_newest(id);
        let (exchange, scope) = &mut self.enter(id, cx);
        if exchange.is_step() && is_newest {
            scope.common.held.replace_latest(request.clone());
        }
        (exchange.request, exchange.attempt) = (request, Default::default());
        view::locate(exchange, scope, cx)
    }

    /// Continues after [`Next::Wait`].
    pub fn poll_request(&mut self, id: RequestId, cx: &mut Context) -> Next {
        let (exchange, scope) = &mut self.enter(id, cx);
        if exchange.awaited_job().is_some_and(|job| scope.jobs.contains(job)) {
            return Next::Wait;
        }
        match exchange.take_stage() {
            Stage::Rescuing(_, state) => rescue::resume(exchange, state, scope, cx),
            Stage::Yielding(_) => view::locate_after_wait(exchange, scope, cx),
            _ => client_compaction::answer(exchange, scope, cx),
        }
    }

    pub fn handle_reply(&mut self, id: RequestId, event: ReplyEvent, cx: &mut Context) {
        let (exchange, scope) = &mut self.enter(id, cx);
        let common = &mut *scope.common;
        match event {
            ReplyEvent::Accepted(allowance) => {
                // A key's replies report no allowance, and so end what a plan's last reply said.
                let is_on_plan = exchange.request.facts().billing != Billing::Key;
                let kept = if is_on_plan { common.allowance } else { Default::default() };
                common.allowance = allowance.unwrap_or(kept);
                exchange.stage = Stage::Accepted;
                overlap::count_queueing(exchange, common);
                if exchange.is_step() {
                    scope.probes.handle_step_accepted();
                    scope.rescue_bounds.handle_step_accepted();
                    common.auto_compaction.handle_step_accepted();
                    step_down::learn(exchange, scope, cx);
                    scope.body_limit.handle_step_accepted(exchange, &mut scope.common.effects);
                    let sent = exchange.attempt.sent.clone();
                    view::settle(exchange, &sent, scope.common, cx);
                }
            }
            ReplyEvent::CutByWindow => common.auto_compaction.handle_reply_cut_by_window(),
            ReplyEvent::Broken(cause) => _ = overlap::detect_collision(exchange, cause, common, cx),
            _ if !matches!(exchange.stage, Stage::Accepted) => {}
            _ if !exchange.is_step() => exchange.stage = Stage::Replying,
            ReplyEvent::Usage(tokens) => self.handle_step_size(id, Ok(tokens), cx),
            ReplyEvent::Uncounted(reported) => self.handle_step_size(id, Err(reported), cx),
        }
    }

    /// Returns `None` if the request has ended already.
    pub fn handle_end(
        &mut self,
        id: RequestId,
        ending: Ending,
        cx: &mut Context,
    ) -> Option<RequestReport> {
        self.common.clock.advance(cx.now);
        let mut exchange = self.exchanges.remove(id)?;
        debug!(request = id.0, ?ending, "ended");
        if !exchange.is_accepted() {
            view::keep_best(&mut exchange, &mut self.common, cx);
        }
        self.jobs.handle_reply_end(id, ending, &mut self.common);
        self.pass_on_ended_jobs();
        // Such a client's hook comes only with its next turn, which may not go through the gateway.
        let facts = exchange.request.facts();
        if facts.limits.reports_compaction_late
            && matches!((facts.class, ending), (Class::Compaction { .. }, Ending::TurnOver(_)))
        {
            self.common.stats.outgrown = false;
        }
        if self.common.held.handle_end(id, ending) {
            self.idle.handle_step_end(matches!(ending, Ending::ToolCall(_)));
            if matches!(ending, Ending::TurnOver(_)) {
                self.archive_last_step(cx);
            }
            // A subagent ends with its turn, so only now is it known whether it has use for a summary.
            match ending {
                Ending::ToolCall(_) if cx.session.is_subagent => {
                    self.scheduler.schedule(&mut self.jobs, &mut self.common, cx)
                }
                Ending::TurnOver(_) if cx.session.is_subagent => self.cancel_queued_jobs(),
                _ => {}
            }
        }
        Some(exchange.report(self.common.client_limit(facts, cx)))
    }

    /// Forgets a request whose end could not be handled, because that panicked.
    pub fn abandon_request(&mut self, id: RequestId) {
        self.exchanges.remove(id);
        self.jobs.handle_reply_end(id, Ending::Failed, &mut self.common);
        self.pass_on_ended_jobs();
    }

    /// After [`Next::PassError`]: the request's size and the window, if the error means "too long".
    /// The client compacts only if it is told so in its own API's words.
    pub fn excess(&self, id: RequestId) -> Option<Excess> {
        self.exchanges.get(id)?.attempt.excess
    }

    /// Whether an upstream can truly have counted the prompt of this request as `tokens`.
    pub fn is_plausible_usage(&self, id: RequestId, tokens: u64) -> bool {
        let exchange = self.exchanges.get(id);
        exchange.is_some_and(|it| it.attempt.sent.can_have_tokens(it.request.history(), tokens))
    }

    /// Whether the reply to this request is to report a full context, so that the client compacts.
    pub fn reports_full_context(&self, id: RequestId) -> bool {
        self.exchanges.get(id).is_some_and(body_limit::reports_full_context)
    }

    /// Advances the clock, and lends the request the parts that its steps may use.
    fn enter(&mut self, id: RequestId, cx: &Context) -> (&mut Exchange<R>, Scope<'_, R>) {
        let Self { common, jobs, scheduler, idle, exchanges, rescue_bounds, probes, body_limit } =
            self;
        common.clock.advance(cx.now);
        let exchange = exchanges.get_mut(id).expect("the request has not ended");
        (exchange, Scope { common, jobs, rescue_bounds, probes, body_limit, scheduler, idle })
    }

    /// `counted` has the tokens of the step's prompt, or else what the upstream wrongly reported.
    fn handle_step_size(
        &mut self,
        id: RequestId,
        counted: Result<u64, Option<u64>>,
        cx: &mut Context,
    ) {
        let Self { common, jobs, scheduler, idle, exchanges, .. } = self;
        let Some(exchange) = exchanges.get_mut(id) else { return };
        exchange.stage = Stage::Replying;
        let tokens = step::count_tokens(exchange, counted, common, cx);
        step::record(exchange, tokens, common, jobs, scheduler, idle, cx);
    }
}

/// Summary jobs.
impl<R: Request + Clone> Machine<R> {
    pub fn poll_job(&mut self, id: JobId, cx: &mut Context) -> JobStep<R> {
        self.common.clock.advance(cx.now);
        let step = self.jobs.poll(id, self.exchanges.awaits(id), &mut self.common, cx);
        if let JobStep::Ask(_) = step {
            self.jobs.set_overlapped(id, self.exchanges.handle_job_sent(id));
        }
        self.pass_on_ended_jobs();
        step
    }

    pub fn handle_job_event(&mut self, id: JobId, event: JobEvent, cx: &mut Context) {
        self.common.clock.advance(cx.now);
        self.jobs.handle_event(id, event, &mut self.common, cx);
        self.pass_on_ended_jobs();
    }

    /// A part of the reply to the job's request has arrived.
    pub fn handle_summary_progress(&mut self, id: JobId) {
        self.jobs.handle_progress(id);
    }

    /// Takes the result of [`JobStep::Ask`], and returns the job's next step.
    pub fn handle_summary(
        &mut self,
        id: JobId,
        result: Result<Draft, SummaryFailure>,
        cx: &mut Context,
    ) -> JobStep<R> {
        self.common.clock.advance(cx.now);
        match result {
            _ if !self.jobs.is_asking(id) => {}
            Ok(draft) => self.jobs.handle_draft(id, draft, &mut self.common, cx),
            Err(failure) => {
                let owner = self.jobs.purpose(id).and_then(Purpose::rescued_request);
                let means_too_long = (owner.and_then(|owner| self.exchanges.get(owner)))
                    .is_some_and(|owner| rescue::is_piece_too_long(owner, &failure));
                self.jobs.handle_failure(id, failure, means_too_long, &mut self.common, cx);
            }
        }
        self.poll_job(id, cx)
    }

    /// Takes the result of [`JobStep::Store`], which ends the job: the checkpoint, or why it could
    /// not be stored.
    pub fn handle_stored(
        &mut self,
        id: JobId,
        result: Result<Arc<Checkpoint>, String>,
        cx: &mut Context,
    ) {
        self.common.clock.advance(cx.now);
        let purpose = self.jobs.purpose(id);
        self.jobs.handle_stored(id, result, &mut self.common, cx);
        self.pass_on_ended_jobs();
        if purpose == Some(Purpose::WholeHistoryPiece) {
            self.scheduler.continue_whole_summary(&mut self.jobs, &mut self.common, cx);
        }
    }

    /// Ends a job whose task has panicked.
    pub fn abandon_job(&mut self, id: JobId) {
        self.jobs.fail(id, SummaryFailure::Panicked, &mut self.common);
        self.pass_on_ended_jobs();
    }

    /// Ends all jobs, because the gateway stops or the user has had the session forgotten.
    pub fn cancel_jobs(&mut self) {
        self.jobs.cancel_all(&mut self.common);
        self.pass_on_ended_jobs();
    }

    /// Cancels the jobs that have cost nothing yet, since the conversation is unlikely to go on.
    fn cancel_queued_jobs(&mut self) {
        self.jobs.cancel_queued(|job| self.exchanges.awaits(job), &mut self.common);
        self.pass_on_ended_jobs();
    }

    /// Tells the other parts of each job that has ended.
    fn pass_on_ended_jobs(&mut self) {
        let now = self.common.now();
        while let Some(job) = self.jobs.poll_ended() {
            self.exchanges.handle_job_ended(job.id, now);
            self.scheduler.handle_job_ended(&job);
            if let Outcome::Stored { renewed_cache: Some(started) } = job.outcome {
                self.idle.handle_cache_renewed(started);
            }
            if let Some(owner) = job.purpose.rescued_request() {
                let owner = self.exchanges.get_mut(owner);
                rescue::handle_piece_ended(job, owner, &mut self.rescue_bounds, now);
            }
        }
    }
}

/// The timer, the client's hooks and the user's commands.
impl<R: Request + Clone> Machine<R> {
    /// When idle work is next due, by the wall clock.
    pub fn poll_timeout(&self, cx: &Context) -> Option<Timestamp> {
        if self.exchanges.has_step() {
            return None;
        }
        let due = self.idle.deadline(&self.common, &self.common.rules(cx))?;
        Some(self.common.clock.to_wall(due))
    }

    /// Call this every second or so while the machine [is busy](Self::is_busy), and at
    /// [`poll_timeout`](Self::poll_timeout). `spent_today` is the cost in dollars of all sessions'
    /// idle work, or `None` if that is unknown.
    pub fn handle_timeout(&mut self, spent_today: Option<f64>, cx: &mut Context) {
        self.common.clock.advance(cx.now);
        self.jobs.handle_timeout(&mut self.common, cx);
        self.pass_on_ended_jobs();
        let Self { common, jobs, scheduler, idle, exchanges, .. } = self;
        if !exchanges.has_step() {
            idle.handle_timeout(spent_today, scheduler, jobs, common, cx);
        }
    }

    /// Takes the result of [`Effect::KeepWarm`].
    pub fn handle_warming(&mut self, warming: Warming, cx: &mut Context) {
        self.common.clock.advance(cx.now);
        self.idle.handle_warming(warming, &mut self.common, cx);
    }

    pub fn handle_hook(&mut self, hook: Hook, cx: &mut Context) -> HookResult<R> {
        let Self { common, jobs, scheduler, idle, .. } = self;
        common.clock.advance(cx.now);
        debug!(?hook, "hook");
        // At a start, and after its own compaction, the client has just run the user's hooks itself.
        if matches!(hook, Hook::Started | Hook::Compacted | Hook::Closed) {
            jobs.forget_hook_output();
        }
        let mut result = HookResult::Proceed;
        match hook {
            Hook::Started => common.stats.last_used = cx.now,
            Hook::Compacting { idle_silence } => {
                if self.defers_compaction(idle_silence, cx) {
                    result = HookResult::Defer;
                }
            }
            Hook::Compacted => {
                common.stats.outgrown = false;
                result = common.held.replace_compaction(None).map_or(result, HookResult::Restate);
            }
            Hook::Prompt => result = idle.handle_prompt(scheduler, jobs, common, cx),
            Hook::UserAction => idle.handle_user_action(common.now()),
            Hook::Closed => {
                archival::archive_last_step(common, cx);
                // A summary that is being written has its own request, and can serve a resume.
                common.held.close();
                self.cancel_queued_jobs();
            }
        }
        self.pass_on_ended_jobs();
        result
    }

    pub fn handle_command(
        &mut self,
        command: Command,
        cx: &mut Context,
    ) -> Result<CommandResult, Refused> {
        let Self { common, jobs, scheduler, idle, .. } = self;
        common.clock.advance(cx.now);
        let result = match command {
            Command::Compact { focus } => scheduler.compact(focus, jobs, common, cx),
            Command::CompactAll => scheduler.compact_all(jobs, common, cx),
            Command::Restore => scheduler.restore(jobs, common, cx),
            Command::Decline => Ok(idle.decline(scheduler, jobs, common, cx)),
            Command::Withdraw => Ok(scheduler.drop_waiting_summary(jobs, common, cx)),
        };
        debug!(?result, "command");
        // The cache of a view that is about to be left is not worth keeping.
        if let Ok(CommandResult::Restoring(_)) = result {
            idle.stop();
        }
        self.pass_on_ended_jobs();
        result
    }

    /// Whether the client, which has asked to compact, is to put that off.
    fn defers_compaction(&mut self, idle_silence: Option<Duration>, cx: &Context) -> bool {
        let Self { common, jobs, idle, exchanges, .. } = self;
        let (branches, now) = (&common.branches, common.now());
        let last_step = branches.last_step();
        let active =
            last_step.map(|step| idle.user_acted().map_or(step.started, |it| it.max(step.started)));
        // The gateway's idle summary takes the place of the client's idle compaction.
        if active
            .is_some_and(|active| common.auto_compaction.is_idle_ask(active, idle_silence, now))
            && exchanges.is_empty()
            && !cx.session.is_subagent
        {
            return common.rules(cx).summaries;
        }
        let situation = Situation {
            last_step,
            is_in_tool_loop: matches!(common.held.last_ending(), Some(Ending::ToolCall(_))),
            has_step_under_way: exchanges.has_step(),
            has_summary_coming: branches.is_swap_due(cx.catalog)
                || branches.writing_job().is_some(),
            can_summarise: jobs.can_summarise(common, cx),
        };
        common.auto_compaction.handle_ask(situation, cx)
    }
}
