//! Starting summary jobs, taking their results, and ending them.

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::Cause;
use jiff::Timestamp;
use tracing::debug;

use super::branch::SummaryPhase;
use super::cut::Cut;
use super::job::{Job, JobStage, Silence, Tried};
use super::reattach::Coverage;
use super::{
    Context, Destination, Draft, Effect, Ending, JobId, JobStep, Machine, Rejection, Request,
    RequestId, SummaryFailure, SummaryPlan, SummaryView,
};
use crate::catalog::CheckpointState;
use crate::event::{EventKind, Notice};
use crate::history::HistoryIndex;
use crate::learned::Feature;
use crate::policy::elapsed;
use crate::problem::{Problem, ProblemKind};
use crate::quirks::{Account, Quirk};

impl<R: Request + Clone> Machine<R> {
    /// Whether the job is to wait for a free slot. One that a request waits for is not.
    pub fn is_queued(&self, id: JobId) -> bool {
        self.job(id).is_some_and(|job| matches!(job.stage, JobStage::Queued))
            && self.exchanges.iter().all(|exchange| exchange.awaited_job() != Some(id))
    }

    /// What a job is about to ask for. `None` once it has ended.
    pub fn job_plan(&self, id: JobId) -> Option<&SummaryPlan<R>> {
        self.job(id).map(|job| &job.plan)
    }

    /// Whether the request of the last [`JobStep::Ask`] is still wanted.
    pub fn is_asking(&self, id: JobId) -> bool {
        self.job(id).is_some_and(|job| matches!(job.stage, JobStage::Asking(_)))
    }

    pub fn poll_job(&mut self, id: JobId, cx: &mut Context) -> JobStep<R> {
        self.state.clock.advance(cx.now);
        let now = self.now();
        // Much can change while a job waits for a free slot.
        if let Some(job) = self.job(id)
            && matches!(job.stage, JobStage::Queued)
            && (cx.session.stopping
                || (job.plan.trigger != Trigger::Manual && !self.rules(cx).summaries))
        {
            self.cancel_job(id);
        }
        let Some(job) = self.jobs.iter_mut().find(|job| job.id == id) else { return JobStep::Done };
        match (&job.stage, job.key) {
            (JobStage::Queued | JobStage::Retrying, _) => {
                let silence = Silence {
                    length: Duration::ZERO,
                    measured_at: now,
                    reply_has_begun: false,
                    has_output: false,
                };
                // These are looked up now, since another job may have found them out while this one waited.
                let account = job.plan.request.facts().account;
                job.plan.omit_optional_fields |= cx.quirks.omits_optional_fields(account, cx.now);
                job.plan.alternate_roles |= cx.quirks.needs_alternating_roles(account, cx.now);
                job.stage = JobStage::Asking(silence);
                let SummaryPlan { count, tokens, signed, max_text_bytes, .. } = job.plan;
                let made_under = job.made_under();
                debug!(job = id.0, count, tokens, signed, ?made_under, ?max_text_bytes, "asking");
                let plan = job.plan.clone();
                let is_overlapped = self.note_asking(id);
                self.job_mut(id).into_iter().for_each(|job| job.is_overlapped = is_overlapped);
                JobStep::Ask(plan)
            }
            (&JobStage::Written(draft), Some(key)) => {
                let checkpoint = Arc::new(job.checkpoint(key, &draft, cx));
                job.stage = JobStage::Storing(checkpoint.clone(), draft);
                JobStep::Store(checkpoint)
            }
            _ => JobStep::Wait,
        }
    }

    /// The upstream has taken the job's request. What that shows holds even if the job is dropped.
    pub fn handle_summary_accepted(&mut self, id: JobId, cx: &mut Context) {
        let Some(job) = self.job_mut(id) else { return };
        if let JobStage::Asking(silence) = &mut job.stage {
            silence.has_output = true;
        }
        let (account, tried) = (job.plan.request.facts().account, &job.tried);
        let signed_rejected = tried.signed_rejected && job.plan.max_text_bytes.is_none();
        if tried.optional_fields_rejected {
            cx.quirks.learn(account, Quirk::OptionalFieldsRejected, cx.now);
        }
        if tried.roles_rejected {
            cx.quirks.learn(account, Quirk::RolesAlternate, cx.now);
        }
        if signed_rejected {
            self.learn(account, Quirk::SignedRejected, Notice::SignedNotOffered, cx);
        }
    }

    /// A part of the reply to the job's request has arrived.
    pub fn handle_summary_progress(&mut self, id: JobId) {
        if let Some(JobStage::Asking(silence)) = self.job_mut(id).map(|job| &mut job.stage) {
            silence.length = Duration::ZERO;
            silence.reply_has_begun = true;
        }
    }

    /// Takes the result of [`JobStep::Ask`].
    pub fn handle_summary(
        &mut self,
        id: JobId,
        result: Result<Draft, SummaryFailure>,
        cx: &mut Context,
    ) -> JobStep<R> {
        self.state.clock.advance(cx.now);
        match result {
            _ if !self.is_asking(id) => {}
            Ok(draft) => self.on_draft(id, draft, cx),
            Err(failure) => self.on_summary_failure(id, failure, cx),
        }
        self.poll_job(id, cx)
    }

    /// Takes the result of [`JobStep::Store`], which ends the job.
    pub fn handle_stored(&mut self, id: JobId, result: Result<(), String>, cx: &mut Context) {
        self.state.clock.advance(cx.now);
        if let Some(index) = self.dropped_while_storing.iter().position(|(job, _)| *job == id) {
            let (_, key) = self.dropped_while_storing.swap_remove(index);
            return self.set_checkpoint_state(key, CheckpointState::Declined, cx);
        }
        let Some(JobStage::Storing(checkpoint, draft)) = self.job(id).map(|job| &job.stage) else {
            return;
        };
        let (checkpoint, read_cache) = (checkpoint.clone(), read_cache(draft));
        if let Err(error) = result {
            return self.fail_job(id, SummaryFailure::Storage(error));
        }
        let written = SummaryPhase::Written(checkpoint.key);
        let Some(job) = self.remove_job(id, written) else { return };
        let coverage = Coverage::new(checkpoint.key, job.plan.request.history(), job.plan.count);
        for branch in self.state.branches.iter_mut().filter(|branch| branch.summary == written) {
            branch.waiting_coverage = coverage;
        }
        self.effects.push_back(Effect::Resolved(ProblemKind::SummaryFailed));
        debug!(job = id.0, key = ?checkpoint.key, read_cache, "a summary is stored");
        cx.catalog.add_checkpoint(checkpoint.clone());
        let SummaryPlan { request, count, tokens, trigger, .. } = job.plan.clone();
        self.effects.push_back(Effect::Archive { request, count });
        if let Some(owner) = job.rescues {
            return self.on_piece_ended(owner, job.base().map(|base| base.checkpoint.key), None);
        }
        if job.is_whole_piece {
            return self.continue_whole_summary(cx);
        }
        let took = elapsed(job.started, self.now());
        self.state.branches.iter_mut().for_each(|branch| branch.size.handle_summary_time(took));
        self.state.trigger = Some(trigger);
        if trigger == Trigger::Idle {
            if read_cache {
                self.state.idle.renew(job.started);
            }
            self.emit(EventKind::Held { trigger, context: tokens });
        } else {
            // The job may have been promoted while its checkpoint was being stored.
            self.set_checkpoint_state(checkpoint.key, CheckpointState::Active, cx);
            self.emit(EventKind::Ready { trigger, seconds: took.as_secs() });
        }
        self.effects.push_back(Effect::Persist { uses: Vec::new() });
    }

    /// Ends a job whose task has panicked.
    pub fn abandon_job(&mut self, id: JobId) {
        self.fail_job(id, SummaryFailure::Panicked);
    }

    /// Ends all jobs, because the gateway stops or the user has had the session forgotten.
    pub fn cancel_jobs(&mut self) {
        while let Some(job) = self.jobs.first() {
            self.cancel_job(job.id);
        }
    }

    pub(super) fn start_job(
        &mut self,
        request: &R,
        view: SummaryView,
        cut: Cut,
        trigger: Trigger,
        rescues: Option<RequestId>,
        cx: &Context,
    ) -> JobId {
        let (id, facts) = (JobId(self.next_id()), request.facts());
        debug!(job = id.0, ?cut, ?trigger, ?rescues, "a summary starts");
        let returns_signed = cx.supports(Feature::SignedSummary, facts);
        let plan = SummaryPlan {
            request: request.clone(),
            view,
            count: cut.count,
            tokens: cut.tokens,
            trigger,
            focus: self.focus.take(),
            signed: !std::mem::take(&mut self.prefers_text)
                && cx.rules.signed
                && facts.limits.signs_summaries
                && facts.destination != Destination::Translated
                && returns_signed != Some(false)
                && cx.quirks.asks_signed(facts.account, cx.now),
            max_text_bytes: None,
            omit_optional_fields: false,
            refuse_calls: false,
            alternate_roles: false,
            window: cx.model(facts).window.min(self.client_limit(facts, cx) / 3 * 4),
            is_trial: returns_signed.is_none(),
        };
        let awaits_reply = self.answered.as_ref().map(|last| last.id);
        self.state.budget.spend(cut.tokens);
        self.jobs.push(Job {
            id,
            plan,
            key: cut.key,
            awaits_reply: if cut.key.is_none() { awaits_reply } else { None },
            rescues,
            is_whole_piece: false,
            is_cached: cut.is_cached,
            is_overlapped: false,
            started: self.now(),
            stage: JobStage::Queued,
            tried: Tried::default(),
        });
        self.effects.push_back(Effect::StartSummary(id));
        id
    }

    pub(super) fn job(&self, id: JobId) -> Option<&Job<R>> {
        self.jobs.iter().find(|job| job.id == id)
    }

    /// The newest job that would replace more than the first `cut` messages of this history.
    pub(super) fn job_serving(&self, history: &R::History, cut: usize) -> Option<JobId> {
        self.jobs.iter().rev().find(|job| job.serves(history, cut)).map(|job| job.id)
    }

    /// The trigger of a job, and when it started.
    pub(super) fn job_origin(&self, id: JobId) -> Option<(Trigger, Timestamp)> {
        self.job(id).map(|job| (job.plan.trigger, job.started))
    }

    /// Makes an idle summary one that is used at once.
    pub(super) fn promote_job(&mut self, id: JobId, trigger: Trigger) {
        if let Some(job) = self.job_mut(id).filter(|job| job.plan.trigger == Trigger::Idle) {
            job.plan.trigger = trigger;
        }
    }

    /// The reply to request `id` has ended, which gives the jobs that cut there their key.
    pub(super) fn resolve_cuts(&mut self, id: RequestId, ending: Ending) {
        while let Some(job) = self.jobs.iter_mut().find(|job| job.awaits_reply == Some(id)) {
            job.awaits_reply = None;
            self.effects.push_back(Effect::Wake);
            if let Some(fingerprint) = ending.fingerprint() {
                job.key = Some(job.plan.request.history().content_end().then(fingerprint));
                continue;
            }
            let (job, trigger, focus) = (job.id, job.plan.trigger, job.plan.focus.take());
            self.cancel_job(job);
            if trigger == Trigger::Manual {
                self.state.summary_wanted = true;
                self.focus = focus;
                self.notify(Notice::ReplyBrokeOff);
            } else {
                self.emit(EventKind::NoLongerFits { message: None });
            }
        }
    }

    /// Drops the jobs that have cost nothing yet, since the conversation is unlikely to go on.
    pub(super) fn drop_queued_jobs(&mut self) {
        while let Some(job) = self.jobs.iter().find(|job| self.is_queued(job.id)) {
            self.cancel_job(job.id);
        }
    }

    /// The prompt tokens of the summaries that have started, and whose request is still to be sent.
    pub(super) fn unsent_tokens(&self) -> u64 {
        let unsent = |job: &&Job<R>| matches!(job.stage, JobStage::Queued | JobStage::Retrying);
        self.jobs.iter().filter(unsent).map(|job| job.plan.tokens).sum()
    }

    /// Cancels a job whose summary the user does not want.
    pub(super) fn drop_job(&mut self, id: JobId) {
        if let Some(JobStage::Storing(checkpoint, _)) = self.job(id).map(|job| &job.stage) {
            self.dropped_while_storing.push((id, checkpoint.key));
        }
        self.cancel_job(id);
    }

    pub(super) fn cancel_job(&mut self, id: JobId) {
        for branch in &mut self.state.branches {
            if branch.summary == SummaryPhase::Writing(id) {
                branch.last_summary_start = None;
            }
        }
        let Some(job) = self.remove_job(id, SummaryPhase::None) else { return };
        debug!(job = id.0, "a summary is cancelled");
        if matches!(job.stage, JobStage::Queued) {
            self.state.budget.refund(job.plan.tokens);
            if job.rescues.is_none() {
                self.state.backoff.on_withdrawal();
            }
        }
    }

    pub(super) fn give_up_silent_jobs(&mut self, cx: &mut Context) {
        let now = self.now();
        let mut silent = Vec::new();
        for job in &mut self.jobs {
            let JobStage::Asking(silence) = &mut job.stage else { continue };
            // A longer gap between two ticks is a jump of the clock, and no evidence of silence.
            silence.length += elapsed(silence.measured_at, now).min(MAX_TICK);
            silence.measured_at = now;
            let limit = match (job.tried.silence, silence.reply_has_begun) {
                (true, _) => MAX_SILENCE_OF_RETRY,
                (false, true) => MAX_SILENCE_IN_REPLY,
                (false, false) => MAX_SILENCE_BEFORE_REPLY,
            };
            if silence.length >= limit {
                tracing::warn!("a summary's request has been silent for {} s", limit.as_secs());
                silent.push(job.id);
            }
        }
        for id in silent {
            self.on_summary_failure(id, SummaryFailure::Silent, cx);
            self.effects.push_back(Effect::Wake);
        }
    }

    /// Notes how the provider has turned down a request of our own.
    pub(super) fn note_rejection(
        &mut self,
        account: Account,
        rejection: &Rejection,
        cx: &mut Context,
    ) {
        let quirk = match (rejection.cause, rejection.retry_after) {
            (Cause::Unauthorized, _) => Quirk::Unauthorized,
            (Cause::Limit, Some(wait)) => Quirk::Throttled(wait),
            // A subscription answers programs that it does not know with a bare 429.
            (Cause::Limit, None) if !rejection.reports_quota => Quirk::Refused,
            _ => return,
        };
        self.learn(account, quirk, Notice::Halted, cx);
    }

    /// Tells the user if the quirk changes what is done.
    fn learn(&mut self, account: Account, quirk: Quirk, notice: Notice, cx: &mut Context) {
        if cx.quirks.learn(account, quirk, cx.now) {
            self.notify(notice);
        }
    }

    fn on_draft(&mut self, id: JobId, draft: Draft, cx: &mut Context) {
        self.handle_summary_accepted(id, cx);
        let Some(job) = self.jobs.iter_mut().find(|job| job.id == id) else { return };
        debug!(job = id.0, ?draft, "a summary is written");
        job.stage = JobStage::Written(draft);
        let (account, signed) = (job.plan.request.facts().account, job.plan.signed);
        let missed_cache = job.is_cached && job.made_under().is_some() && !read_cache(&draft);
        // A request cannot go on without its piece, however little that saves.
        let saves_little = job.rescues.is_none() && !job.is_whole_piece && job.saves_little(&draft);
        let covered = job.plan.tokens;
        if draft.signed {
            cx.quirks.limits.learn_support(
                Feature::SignedSummary,
                job.plan.request.facts(),
                true,
                cx.now,
            );
        }
        cx.quirks.learn(account, Quirk::Served, cx.now);
        if missed_cache && cx.quirks.learn(account, Quirk::MissedCache { signed }, cx.now) && signed
        {
            self.notify(Notice::SignedMissedCache);
        }
        if saves_little {
            let branches = self.state.branches.iter_mut();
            for branch in branches.filter(|branch| branch.summary == SummaryPhase::Writing(id)) {
                branch.size.handle_saved_little(covered);
            }
            self.fail_job(id, SummaryFailure::SavesLittle);
        }
    }

    fn on_summary_failure(&mut self, id: JobId, failure: SummaryFailure, cx: &mut Context) {
        let Some(job) = self.job(id) else { return };
        let (request, signed, tokens) =
            (job.plan.request.clone(), job.plan.signed, job.plan.tokens);
        let (account, window) = (request.facts().account, cx.model(request.facts()).window);
        let may_have_collided = job.is_overlapped && !job.tried.collision;
        let mut collided = false;
        if failure == SummaryFailure::NotSigned {
            let is_news = cx.quirks.limits.learn_support(
                Feature::SignedSummary,
                request.facts(),
                false,
                cx.now,
            );
            if cx.quirks.learn(account, Quirk::SignedRejected, cx.now) || is_news {
                self.notify(Notice::SignedNotOffered);
            }
        }
        if let SummaryFailure::Rejected(rejection, _) = &failure {
            collided = may_have_collided
                && self.learn_collision(request.facts(), rejection.cause, tokens, cx);
            self.note_rejection(account, rejection, cx);
            // A request that is turned away is not billed.
            if rejection.status < 500 {
                self.state.budget.refund(tokens);
            }
        }
        if failure == SummaryFailure::Blocked {
            self.state.budget.refund(tokens);
        }
        let may_retry = !cx.session.stopping && self.can_afford(&request, tokens, cx);
        let Some(job) = self.job_mut(id) else { return };
        job.tried.collision |= collided;
        let retries = may_retry && (collided || job.fall_back(&failure, window));
        debug!(job = id.0, %failure, signed, retries, "a summary's request failed");
        if retries {
            job.stage = JobStage::Retrying;
            return self.state.budget.spend(tokens);
        }
        let owner = job.rescues;
        let owner = self.exchanges.iter().find(|exchange| Some(exchange.id) == owner);
        match &failure {
            _ if owner.is_some_and(|owner| self.is_piece_too_long(owner, Some(&failure))) => {}
            SummaryFailure::Unusable(_) => self.prefers_text = signed,
            SummaryFailure::Rejected(rejection, _) if rejection.cause == Cause::Invalid => {
                self.learn(account, Quirk::Refused, Notice::Halted, cx);
            }
            // Some upstreams fail in this way on a parameter that they do not know.
            SummaryFailure::Rejected(rejection, _)
                if signed && rejection.cause == Cause::Service && !rejection.is_transient =>
            {
                cx.quirks.learn(account, Quirk::SignedFailed, cx.now);
            }
            // The outage may be one of signed summaries alone.
            SummaryFailure::Rejected(rejection, _) if rejection.cause == Cause::Service => {
                self.prefers_text = signed;
            }
            _ => {}
        }
        self.fail_job(id, failure);
    }

    fn fail_job(&mut self, id: JobId, failure: SummaryFailure) {
        let Some(job) = self.remove_job(id, SummaryPhase::None) else { return };
        if let Some(owner) = job.rescues {
            if matches!(failure, SummaryFailure::Rejected(..) | SummaryFailure::Blocked) {
                self.prompt_budget.refund(job.plan.tokens);
            }
            let from = job.base().map(|base| base.checkpoint.key);
            return self.on_piece_ended(owner, from, Some(failure));
        }
        self.state.whole_summary_wanted &= !job.is_whole_piece;
        self.state.backoff.on_failure(self.now());
        self.report_failure(job.plan.trigger, &failure);
    }

    pub(super) fn report_failure(&mut self, trigger: Trigger, failure: &SummaryFailure) {
        let (reason, remedy) = (failure.to_string(), failure.remedy());
        self.emit(EventKind::Failed {
            trigger,
            reason: reason.clone(),
            remedy: remedy.map(Into::into),
        });
        if let Some(remedy) = remedy {
            self.effects.push_back(Effect::Problem(Problem::SummaryFailed { reason, remedy }));
        }
    }

    /// `phase` becomes that of the branches that waited for the job.
    fn remove_job(&mut self, id: JobId, phase: SummaryPhase) -> Option<Job<R>> {
        let position = self.jobs.iter().position(|job| job.id == id)?;
        self.replace_phase(SummaryPhase::Writing(id), phase);
        self.note_job_ended(id);
        self.effects.push_back(Effect::Wake);
        Some(self.jobs.remove(position))
    }

    fn job_mut(&mut self, id: JobId) -> Option<&mut Job<R>> {
        self.jobs.iter_mut().find(|job| job.id == id)
    }
}

fn read_cache(draft: &Draft) -> bool {
    draft.usage.cache_read >= draft.usage.context() / 2
}

/// A signed summary may send nothing while it is written, so a reply that has begun gets as long as
/// the client gives its own. The retry gets longer still, in case the upstream is only slow.
const MAX_SILENCE_BEFORE_REPLY: Duration = Duration::from_mins(2);
const MAX_SILENCE_IN_REPLY: Duration = Duration::from_mins(5);
const MAX_SILENCE_OF_RETRY: Duration = Duration::from_mins(10);
const MAX_TICK: Duration = Duration::from_mins(1);
