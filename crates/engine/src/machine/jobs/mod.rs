//! The summary jobs of one conversation, from their start to their end, and the bounds on them.

mod backoff;
mod job;
mod learning;
mod prerequisites;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::{BYTES_PER_TOKEN, Cause, Digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

pub use backoff::Schedule;
use backoff::{Backoff, TokenBudget};
pub use job::Purpose;
use job::{Job, JobStage};
use learning::{learn_from_acceptance, learn_from_draft, learn_from_failure};
use prerequisites::Prerequisite;

use super::branch::SummaryPhase;
use super::common::Common;
use super::context::Context;
use super::coverage::Coverage;
use super::cut::Cut;
use super::input::{Draft, Ending, HookOutput, JobEvent, SummaryFailure};
use super::output::{
    Appendix, Archival, Effect, JobId, JobStep, RequestId, SummaryPlan, SummaryView,
};
use crate::catalog::{Checkpoint, CheckpointState};
use crate::event::{EventKind, Notice};
use crate::history::HistoryIndex;
use crate::learned::Feature;
use crate::problem::ProblemKind;
use crate::quirks::Quirk;
use crate::request::{ProviderKind, Request};
use crate::server::ServedModel;
use crate::time::elapsed;

/// After any call that can end a job, call [`poll_ended`](Self::poll_ended) until it gives `None`.
pub struct Jobs<R> {
    /// The jobs that are under way, oldest first.
    running: Vec<Job<R>>,
    ended: VecDeque<EndedJob>,
    last_id: u64,
    bounds: Bounds,
    /// What the user wants the next summary to dwell on.
    focus: Option<String>,
    /// The last request for a signed summary gave none, so the next job asks for text.
    prefers_text: bool,
    /// What the user's hooks have said since the last swap. The output is empty while they run.
    hook_output: Option<HookOutput>,
    /// The jobs that the user dropped while their summaries were being stored.
    dropped_while_storing: Vec<JobId>,
}

/// The part of [`Jobs`] that is kept across a restart.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Bounds {
    backoff: Backoff,
    budget: TokenBudget,
}

/// What a new job is to summarise, and why.
pub struct NewJob<R> {
    pub request: R,
    pub view: SummaryView,
    pub cut: Cut,
    pub trigger: Trigger,
    pub purpose: Purpose,
}

/// What the other parts of the machine need to know of a job that has ended.
pub struct EndedJob {
    pub id: JobId,
    pub purpose: Purpose,
    /// The key of the checkpoint that the job's summary continued.
    pub base: Option<Digest>,
    /// The estimated size of the prompt of the job's request.
    pub tokens: u64,
    pub outcome: Outcome,
}

pub enum Outcome {
    Stored {
        /// When an idle summary's request renewed the conversation's cache, if it did.
        renewed_cache: Option<Timestamp>,
    },
    Failed(SummaryFailure),
    Cancelled,
    /// The user asked for the summary, and the reply at its cut broke off. It is to start again.
    Interrupted,
}

/// Reading and changing the bounds on summaries.
impl<R: Request + Clone> Jobs<R> {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            running: Vec::new(),
            ended: VecDeque::new(),
            last_id: 0,
            bounds,
            focus: None,
            prefers_text: false,
            hook_output: None,
            dropped_while_storing: Vec::new(),
        }
    }

    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    pub fn replace_bounds(&mut self, bounds: Bounds) {
        self.bounds = bounds;
    }

    pub fn backoff(&self) -> &Backoff {
        &self.bounds.backoff
    }

    /// The backoff also follows what becomes of a summary after its job has ended.
    pub fn backoff_mut(&mut self) -> &mut Backoff {
        &mut self.bounds.backoff
    }

    /// Whether summaries are allowed, and reliable enough to replace the client's own compaction.
    pub fn can_summarise(&self, common: &Common<R>, cx: &Context) -> bool {
        common.rules(cx).summaries && self.bounds.backoff.failures() < MAX_FAILURES
    }

    /// Whether the budget has room for summary requests of this many prompt tokens.
    pub fn can_afford(&self, request: &R, tokens: u64, cx: &Context) -> bool {
        let history_tokens = request.history().full_weight() / BYTES_PER_TOKEN;
        let budget = self.bounds.budget;
        let allowed = budget.allows(tokens, cx.window(request.facts()), history_tokens);
        if !allowed {
            debug!(tokens, ?budget, "summaries have used up their budget");
        }
        allowed
    }

    /// Each request of the client's pays into the budget.
    pub fn handle_client_request(&mut self, history: &R::History) {
        let is_unsent = |job: &&Job<R>| matches!(job.stage, JobStage::Queued | JobStage::Retrying);
        let unsent = self.running.iter().filter(is_unsent).map(|job| job.plan.tokens).sum();
        self.bounds.budget.handle_client_request(history.full_weight() / BYTES_PER_TOKEN, unsent);
    }
}

/// Finding jobs.
impl<R: Request + Clone> Jobs<R> {
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.get(id).is_some()
    }

    /// `None` once the job has ended.
    pub fn purpose(&self, id: JobId) -> Option<Purpose> {
        self.get(id).map(|job| job.purpose)
    }

    /// The job's trigger, and when the job started. `None` once the job has ended.
    pub fn origin(&self, id: JobId) -> Option<(Trigger, Timestamp)> {
        self.get(id).map(|job| (job.plan.trigger, job.started))
    }

    pub fn is_asking(&self, id: JobId) -> bool {
        self.get(id).is_some_and(Job::is_asking)
    }

    /// The job that writes a piece for `pauseless compact --all`.
    pub fn whole_history_piece(&self) -> Option<JobId> {
        self.running.iter().find(|job| job.purpose == Purpose::WholeHistoryPiece).map(|job| job.id)
    }

    /// The newest job that would replace more than the first `cut` messages of this history.
    pub fn serving(&self, history: &R::History, cut: usize) -> Option<JobId> {
        self.running.iter().rev().find(|job| job.serves(history, cut)).map(|job| job.id)
    }

    /// Whether the job would replace more than the first `cut` messages of this history, perhaps
    /// after a copy to new attachments. `None` once the job has ended.
    pub fn may_serve(&self, id: JobId, history: &R::History, cut: usize) -> Option<bool> {
        self.get(id).map(|job| job.serves(history, cut) || job.serves_dialogue(history, cut))
    }

    fn get(&self, id: JobId) -> Option<&Job<R>> {
        self.running.iter().find(|job| job.id == id)
    }

    fn get_mut(&mut self, id: JobId) -> Option<&mut Job<R>> {
        self.running.iter_mut().find(|job| job.id == id)
    }
}

/// Starting a job, and taking it through its steps.
impl<R: Request + Clone> Jobs<R> {
    /// The next job that starts takes this focus.
    pub fn set_focus(&mut self, focus: Option<String>) {
        self.focus = focus;
    }

    /// A compaction is over, so the next job runs the user's hooks anew.
    pub fn forget_hook_output(&mut self) {
        self.hook_output = None;
    }

    pub fn start(&mut self, new: NewJob<R>, common: &mut Common<R>, cx: &Context) -> JobId {
        let NewJob { request, view, cut, trigger, purpose } = new;
        self.last_id += 1;
        let (id, facts) = (JobId(self.last_id), request.facts());
        debug!(job = id.0, ?cut, ?trigger, ?purpose, "a summary starts");
        let returns_signed = cx.supports(Feature::SignedSummary, facts);
        let plan = SummaryPlan {
            inherited: common.inheritance.checkpoint_of(request.history()),
            stresses_form: false,
            request,
            view,
            count: cut.count,
            tokens: cut.tokens,
            trigger,
            focus: self.focus.take(),
            hook_instructions: String::new(),
            signed: !std::mem::take(&mut self.prefers_text)
                && cx.rules.signed
                && facts.limits.signs_summaries
                && facts.provider != ProviderKind::Translated
                && returns_signed != Some(false)
                && cx.quirks.asks_signed(facts.account, cx.now),
            max_text_bytes: None,
            omit_optional_fields: false,
            refuse_calls: false,
            alternate_roles: false,
            window: cx.window(facts).min(common.client_limit(facts, cx) / 3 * 4),
            is_trial: returns_signed.is_none(),
        };
        let answered = common.held.answered().map(|last| last.id);
        self.bounds.budget.spend(cut.tokens);
        self.running.push(Job {
            id,
            plan,
            purpose,
            key: cut.key,
            awaits_reply: if cut.key.is_none() { answered } else { None },
            is_cached: cut.is_cached,
            is_overlapped: false,
            started: common.now(),
            stage: JobStage::Queued,
            prerequisites: Default::default(),
            tried: Default::default(),
        });
        common.effects.push(Effect::StartSummary(id));
        id
    }

    /// Makes an idle summary one that is used at once.
    pub fn promote(&mut self, id: JobId, trigger: Trigger) {
        if let Some(job) = self.get_mut(id).filter(|job| job.plan.trigger == Trigger::Idle) {
            job.plan.trigger = trigger;
        }
    }

    /// The job's next step. `is_awaited` says that a client's request waits for the job.
    pub fn poll(
        &mut self,
        id: JobId,
        is_awaited: bool,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> JobStep<R> {
        let Some(job) = self.running.iter_mut().find(|job| job.id == id) else {
            return JobStep::Done;
        };
        match (&job.stage, job.key) {
            (JobStage::Queued | JobStage::Retrying, _) => {}
            (&JobStage::Written(draft), Some(key)) => {
                job.stage = JobStage::Storing(draft);
                return JobStep::Store(job.checkpoint(key, &draft, cx));
            }
            _ => return JobStep::Wait,
        }
        let output = &mut self.hook_output;
        if let Some(step) = job.prerequisites.next_step(&job.plan, is_awaited, output, cx) {
            return step;
        }
        // The settings may have changed while the job waited.
        let is_allowed = job.plan.trigger == Trigger::Manual || common.rules(cx).summaries;
        if job.is_queued() && (cx.session.stopping || !is_allowed) {
            self.cancel(id, common);
            return JobStep::Done;
        }
        let HookOutput { blocks, instructions } = output.clone().unwrap_or_default();
        if blocks {
            self.handle_failure(id, SummaryFailure::Blocked, false, common, cx);
            return JobStep::Done;
        }
        job.plan.hook_instructions = instructions;
        JobStep::Ask(job.ask(common.now(), cx))
    }

    pub fn handle_event(
        &mut self,
        id: JobId,
        event: JobEvent,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        match (event, self.get_mut(id)) {
            (JobEvent::HooksEnded(output), job) => {
                job.into_iter().for_each(|job| job.prerequisites.hooks = Prerequisite::Settled);
                // After a swap, the output belongs to a compaction that is over.
                let Some(kept) = &mut self.hook_output else {
                    return common.effects.push(Effect::Wake);
                };
                *kept = output;
                // A job that a request waits for has not waited for the hooks.
                if kept.blocks && self.is_asking(id) {
                    self.handle_failure(id, SummaryFailure::Blocked, false, common, cx);
                }
                common.effects.push(Effect::Wake);
            }
            (JobEvent::SlotAcquired, Some(job)) => job.prerequisites.slot = Prerequisite::Settled,
            (JobEvent::ServerAcquired, Some(job)) => {
                job.prerequisites.server = Prerequisite::Settled
            }
            (JobEvent::Accepted, Some(job)) => learn_from_acceptance(job, common, cx),
            (_, None) => {}
        }
    }

    /// A part of the reply to the job's request has arrived.
    pub fn handle_progress(&mut self, id: JobId) {
        if let Some(JobStage::Asking(progress)) = self.get_mut(id).map(|job| &mut job.stage) {
            (progress.silence, progress.reply_has_begun) = (Duration::ZERO, true);
        }
    }

    /// Notes whether a client's request is at the upstream as the job's request leaves.
    pub fn set_overlapped(&mut self, id: JobId, is_overlapped: bool) {
        self.get_mut(id).into_iter().for_each(|job| job.is_overlapped = is_overlapped);
    }

    /// A client's request leaves for this server. Returns the job whose request is there already.
    pub fn handle_request_sent(&mut self, served: ServedModel) -> Option<JobId> {
        let mut jobs = self.running.iter_mut();
        let job = jobs.find(|job| job.is_asking() && job.plan.request.facts().served == served)?;
        job.is_overlapped = true;
        Some(job.id)
    }

    /// The reply to a request has ended, which gives their key to the jobs that cut there.
    pub fn handle_reply_end(&mut self, request: RequestId, ending: Ending, common: &mut Common<R>) {
        while let Some(job) = self.running.iter_mut().find(|it| it.awaits_reply == Some(request)) {
            job.awaits_reply = None;
            common.effects.push(Effect::Wake);
            if let Some(fingerprint) = ending.fingerprint() {
                job.key = Some(job.plan.request.history().content_end().then(fingerprint));
                continue;
            }
            let id = job.id;
            if job.plan.trigger == Trigger::Manual {
                self.focus = job.plan.focus.take();
                self.end_unfinished(id, Outcome::Interrupted, common);
                common.effects.notify(Notice::ReplyBrokeOff);
            } else {
                self.cancel(id, common);
                common.effects.emit(EventKind::NoLongerFits { message: None });
            }
        }
    }

    /// Gives up the requests that have been silent for too long.
    pub fn handle_timeout(&mut self, common: &mut Common<R>, cx: &mut Context) {
        let (now, jobs) = (common.now(), self.running.iter_mut());
        let silent: Vec<_> =
            jobs.filter_map(|job| job.count_silence(now).then_some(job.id)).collect();
        for id in silent {
            self.handle_failure(id, SummaryFailure::Silent, false, common, cx);
            common.effects.push(Effect::Wake);
        }
    }

    pub fn handle_draft(
        &mut self,
        id: JobId,
        draft: Draft,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        let Some(job) = self.get_mut(id) else { return };
        learn_from_acceptance(job, common, cx);
        debug!(job = id.0, ?draft, "a summary is written");
        job.stage = JobStage::Written(draft);
        learn_from_draft(job, &draft, common, cx);
        // A piece is needed to go on, however little it saves.
        if job.purpose == Purpose::Compaction && job.saves_little(&draft) {
            common.branches.handle_saved_little(id, job.plan.tokens);
            self.fail(id, SummaryFailure::SavesLittle, common);
        }
    }

    /// The job's request has failed, so the job tries another form or ends. `means_too_long` says
    /// that a probe has shown this very error to mean "too long".
    pub fn handle_failure(
        &mut self,
        id: JobId,
        failure: SummaryFailure,
        means_too_long: bool,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        let Some(job) = self.get(id) else { return };
        let (request, signed, tokens) =
            (job.plan.request.clone(), job.plan.signed, job.plan.tokens);
        let (facts, window) = (request.facts(), cx.window(request.facts()));
        let collided = learn_from_failure(job, &failure, common, cx);
        // A request that is turned away, or never sent, is not billed.
        if matches!(&failure, SummaryFailure::Rejected(rejection, _) if rejection.status < 500)
            || failure == SummaryFailure::Blocked
        {
            self.bounds.budget.refund(tokens);
        }
        let may_retry = !cx.session.stopping && self.can_afford(&request, tokens, cx);
        let Some(job) = self.get_mut(id) else { return };
        job.tried.collision |= collided;
        let retries = may_retry && (collided || job.fall_back(&failure, window));
        debug!(job = id.0, %failure, signed, retries, "a summary's request failed");
        if retries {
            job.stage = JobStage::Retrying;
            // A signed reply that could not be used makes the next summary text too.
            self.prefers_text |= signed && matches!(failure, SummaryFailure::Unusable(_));
            return self.bounds.budget.spend(tokens);
        }
        match &failure {
            _ if means_too_long => {}
            SummaryFailure::Unusable(_) => self.prefers_text = signed,
            SummaryFailure::Rejected(rejection, _) if rejection.cause == Cause::Invalid => {
                common.learn(facts.account, Quirk::Refused, Notice::Halted, cx);
            }
            // Some upstreams fail in this way on a parameter that they do not know.
            SummaryFailure::Rejected(rejection, _)
                if signed && rejection.cause == Cause::Service && !rejection.is_transient =>
            {
                cx.quirks.learn(facts.account, Quirk::SignedFailed, cx.now);
            }
            // The outage may affect signed summaries alone.
            SummaryFailure::Rejected(rejection, _) if rejection.cause == Cause::Service => {
                self.prefers_text = signed;
            }
            _ => {}
        }
        self.fail(id, failure, common);
    }
}

/// Ending jobs.
impl<R: Request + Clone> Jobs<R> {
    pub fn poll_ended(&mut self) -> Option<EndedJob> {
        self.ended.pop_front()
    }

    /// Puts a job's stored checkpoint into the catalog, which ends the job.
    pub fn handle_stored(
        &mut self,
        id: JobId,
        result: Result<Arc<Checkpoint>, String>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        let was_dropped = self.dropped_while_storing.contains(&id);
        self.dropped_while_storing.retain(|other| *other != id);
        let checkpoint = match result {
            Ok(checkpoint) => checkpoint,
            Err(error) => return self.fail(id, SummaryFailure::Storage(error), common),
        };
        let key = checkpoint.key;
        cx.catalog.add_checkpoint(checkpoint);
        if was_dropped {
            // The stored checkpoint must not be swapped in after a restart either.
            return common.effects.set_checkpoint_state(key, CheckpointState::Declined, cx.catalog);
        }
        let Some(job @ Job { stage: JobStage::Storing(draft), .. }) = self.get(id) else { return };
        let (read_cache, is_idle) = (draft.read_cache(), job.plan.trigger == Trigger::Idle);
        debug!(job = id.0, ?key, read_cache, "a summary is stored");
        let outcome =
            Outcome::Stored { renewed_cache: (is_idle && read_cache).then_some(job.started) };
        let Some(job) = self.remove(id, SummaryPhase::Written(key), outcome, common) else {
            return;
        };
        let cut = job.base().map_or(0, |base| base.cut);
        let SummaryPlan { request, count, tokens, trigger, max_text_bytes, .. } = job.plan;
        common.branches.handle_summary_stored(key, Coverage::new(key, request.history(), count));
        common.effects.push(Effect::Resolved(ProblemKind::SummaryFailed));
        common.effects.push(Effect::Archive(Archival {
            next_turn: job.key,
            sent_from: Some(if max_text_bytes.is_none() { cut } else { count }),
            appendix: Some(Appendix::Findings(key)),
            ..Archival::new(request, count)
        }));
        if job.purpose != Purpose::Compaction {
            return;
        }
        let took = elapsed(job.started, common.now());
        common.branches.handle_summary_time(took);
        common.stats.trigger = Some(trigger);
        if is_idle {
            common.effects.emit(EventKind::Held { trigger, context: tokens });
        } else {
            // The job may have been promoted while its checkpoint was being stored.
            common.effects.set_checkpoint_state(key, CheckpointState::Active, cx.catalog);
            common.effects.emit(EventKind::Ready { trigger, seconds: took.as_secs() });
        }
        common.effects.push(Effect::Persist { uses: Vec::new() });
    }

    pub fn fail(&mut self, id: JobId, failure: SummaryFailure, common: &mut Common<R>) {
        let outcome = Outcome::Failed(failure.clone());
        let Some(job) = self.remove(id, SummaryPhase::None, outcome, common) else { return };
        // A rescue has its own bounds, and reports a failure only when it gives up.
        if job.purpose.rescued_request().is_none() {
            self.bounds.backoff.handle_failure(common.now());
            common.effects.report_failure(job.plan.trigger, &failure);
        }
    }

    pub fn cancel(&mut self, id: JobId, common: &mut Common<R>) {
        self.end_unfinished(id, Outcome::Cancelled, common);
    }

    /// Cancels a job whose summary the user does not want, even if that summary is being stored.
    pub fn discard(&mut self, id: JobId, common: &mut Common<R>) {
        if self.get(id).is_some_and(|job| matches!(job.stage, JobStage::Storing(_))) {
            self.dropped_while_storing.push(id);
        }
        self.cancel(id, common);
    }

    pub fn cancel_all(&mut self, common: &mut Common<R>) {
        while let Some(job) = self.running.first() {
            self.cancel(job.id, common);
        }
    }

    /// Cancels the jobs that have cost nothing yet, and that no request waits for.
    pub fn cancel_queued(&mut self, is_awaited: impl Fn(JobId) -> bool, common: &mut Common<R>) {
        while let Some(job) = self.running.iter().find(|it| it.is_queued() && !is_awaited(it.id)) {
            self.cancel(job.id, common);
        }
    }

    fn end_unfinished(&mut self, id: JobId, outcome: Outcome, common: &mut Common<R>) {
        common.branches.handle_job_cancelled(id);
        let Some(job) = self.remove(id, SummaryPhase::None, outcome, common) else { return };
        debug!(job = id.0, "a summary is cancelled");
        if job.is_queued() {
            self.bounds.budget.refund(job.plan.tokens);
            if job.purpose.rescued_request().is_none() {
                self.bounds.backoff.handle_withdrawal();
            }
        }
    }

    /// The branches that waited for the job get `phase`.
    fn remove(
        &mut self,
        id: JobId,
        phase: SummaryPhase,
        outcome: Outcome,
        common: &mut Common<R>,
    ) -> Option<Job<R>> {
        let job = self.running.remove(self.running.iter().position(|job| job.id == id)?);
        common.branches.replace_phase(SummaryPhase::Writing(id), phase);
        common.effects.push(Effect::Wake);
        let (purpose, tokens) = (job.purpose, job.plan.tokens);
        let base = job.base().map(|base| base.checkpoint.key);
        self.ended.push_back(EndedJob { id, purpose, base, tokens, outcome });
        Some(job)
    }
}

/// After this many failed summaries in a row, the client compacts at its own limit.
const MAX_FAILURES: u32 = 2;
