//! When a background summary starts, and what the user has asked for.
//!
//! [`Scheduler::schedule`] decides after each step whether the context's size calls for a summary.
//! Three other places start one: `idle` before the cache expires, `exchange::rescue` for a request
//! that does not fit, and `exchange::client_compaction` for a compaction that the user types.

use config::compaction::Trigger;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::branch::{Branches, SummaryPhase};
use super::capacity::{Capacity, Start};
use super::common::Common;
use super::context::Context;
use super::cut::{self, Cut};
use super::input::Ending;
use super::jobs::{EndedJob, Jobs, NewJob, Outcome, Purpose, Schedule};
use super::output::{CommandResult, Effect, Refused, RestoreTarget, SummaryView};
use super::stall::{Change, Stall};
use crate::catalog::{CheckpointState, Match};
use crate::cost::Usage;
use crate::event::EventKind;
use crate::policy::Measurement;
use crate::problem::{Obstacle, Problem, ProblemKind};
use crate::quirks::Quirk;
use crate::request::Request;
use crate::time::elapsed;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Scheduler {
    /// The user wants the history from before every checkpoint with a lower serial than this.
    restore: Option<u64>,
    /// The user has asked for a summary that has not started yet.
    summary_wanted: bool,
    /// The user has asked for a summary that leaves nothing out, and none is in force yet.
    whole_summary_wanted: bool,
    #[serde(skip)]
    stall: Stall,
}

/// Why no summary starts although the context is past the threshold.
#[derive(Clone, Copy, Debug)]
enum Deferral {
    MinInterval,
    WouldRemoveLittle,
    /// A summary that was held covers enough, and is now ready.
    HeldOneServes,
    /// Another session with the same history has written a summary.
    AnotherIsReady,
    Backoff,
    /// A subagent ends with its turn, so only a tool call shows that a summary would be used.
    SubagentMayEnd,
}

/// Starting summaries.
impl Scheduler {
    /// Starts the summary that is due for the current branch, or warns that one soon will be.
    pub fn schedule<R: Request + Clone>(
        &mut self,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        let (session, rules, branches) = (cx.session, common.rules(cx), &common.branches);
        let Some((branch, step)) = branches.current().zip(branches.last_step()) else { return };
        let can_start = common.held.answered().is_some() && !common.held.is_closed();
        if !can_start || session.is_own_fork || session.stopping {
            return;
        }
        let is_urgent = branch.size().window_needs_summary(&step);
        if let Some(job) = branches.writing_job() {
            if is_urgent {
                jobs.promote(job, Trigger::Size);
            }
            return;
        }
        if self.summary_wanted && session.can_store {
            return self.start(Trigger::Manual, jobs, common, cx);
        }
        let keeps_restored = self.is_restored(branches) && !is_urgent;
        if branches.is_swap_due(cx.catalog) || cx.is_off() || keeps_restored {
            return;
        }
        let (context, threshold) = (step.context, branch.size().threshold(&step, rules.threshold));
        if !is_urgent && context < threshold {
            let is_near = rules.summaries && context >= threshold - threshold / 4;
            if is_near && common.branches.current_mut().is_some_and(|it| it.take_warning()) {
                common.effects.emit(EventKind::Approaching { context, threshold });
            }
            return;
        }
        if !rules.summaries {
            let obstacle = if session.can_store { Obstacle::Refused } else { Obstacle::Storage };
            return self.stall.handle_obstacle(obstacle);
        }
        let deferral = self.deferral(is_urgent, jobs, common, cx);
        debug!(context, threshold, is_urgent, ?deferral, "past the threshold");
        match deferral {
            None => self.start(Trigger::Size, jobs, common, cx),
            Some(Deferral::Backoff) => self.stall.handle_obstacle(Obstacle::Backoff),
            Some(Deferral::WouldRemoveLittle) => {
                self.stall.handle_obstacle(Obstacle::WouldRemoveLittle)
            }
            Some(_) => {}
        }
    }

    /// A step has been answered and recorded, so this starts whatever summaries are due.
    pub fn handle_step<R: Request + Clone>(
        &mut self,
        step: &Measurement,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        self.schedule(jobs, common, cx);
        match (self.stall.handle_step(), common.branches.current()) {
            (Change::Resolved, _) => {
                common.effects.push(Effect::Resolved(ProblemKind::AboveThreshold))
            }
            (Change::Stalled(obstacle), Some(branch)) => {
                let threshold = branch.size().threshold(step, cx.rules.threshold);
                let problem =
                    Problem::AboveThreshold { context: step.context, threshold, obstacle };
                common.effects.push(Effect::Problem(problem));
            }
            _ => {}
        }
        self.continue_whole_summary(jobs, common, cx);
    }

    /// Summarises the last answered step, if there is a place to cut and a budget.
    pub fn start<R: Request + Clone>(
        &mut self,
        trigger: Trigger,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &Context,
    ) {
        let (branches, now) = (&common.branches, common.now());
        let (Some(last), Some(branch), Some(step)) =
            (common.held.answered(), branches.current(), branches.last_step())
        else {
            return;
        };
        let Some(cut) = cut::choose(last, branch, trigger, now) else { return };
        let (request, view) = (last.request.clone(), SummaryView::Sent(last.view.clone()));
        if trigger != Trigger::Manual && !jobs.can_afford(&request, cut.tokens, cx) {
            return self.stall.handle_obstacle(Obstacle::Budget);
        }
        let new = NewJob { request, view, cut, trigger, purpose: Purpose::Compaction };
        let job = jobs.start(new, common, cx);
        if let Some(branch) = common.branches.current_mut() {
            branch.handle_summary_started(job, now);
        }
        self.summary_wanted = false;
        jobs.backoff_mut().handle_start(now);
        common.risk.pay(Usage::of_summary(cut.tokens, cut.tokens).dollars(&step.prices()));
        common.effects.emit(EventKind::Started { trigger, context: cut.tokens });
    }

    /// Starts the next piece for `pauseless compact --all`. The pieces follow each other in the
    /// background, until one covers as much as the view in force and is swapped in.
    pub fn continue_whole_summary<R: Request + Clone>(
        &mut self,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &Context,
    ) {
        self.whole_summary_wanted &= has_omission_in_force(&common.branches, cx);
        let Some(last) = common.held.answered() else { return };
        if !self.whole_summary_wanted || jobs.whole_history_piece().is_some() {
            return;
        }
        let (history, facts) = (last.request.history(), last.request.facts());
        let base = cx.catalog.deepest_without_omission(history);
        let start = base.as_ref().map_or(Start::of_view(&Default::default()), Start::of_match);
        if start.cut >= last.view.layout().cut {
            return;
        }
        let capacity =
            Capacity::of_limits(common.tokens_per_weight(), cx.window(facts), cx.max_bytes(facts));
        let Some((turn, _)) = capacity.next_piece(history, start, u64::MAX) else { return };
        let new = NewJob {
            request: last.request.clone(),
            view: SummaryView::Text(base),
            cut: Cut::before(turn, capacity.tokens(history, start, turn.start)),
            trigger: Trigger::Manual,
            purpose: Purpose::WholeHistoryPiece,
        };
        jobs.start(new, common, cx);
    }

    fn deferral<R: Request + Clone>(
        &self,
        is_urgent: bool,
        jobs: &Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> Option<Deferral> {
        let now = common.now();
        let interval = common.branches.current()?.last_summary_start().map(|it| elapsed(it, now));
        if !is_urgent && interval.is_some_and(|interval| interval < cx.rules.min_interval) {
            return Some(Deferral::MinInterval);
        }
        if !common.summary_would_remove_enough() {
            return Some(Deferral::WouldRemoveLittle);
        }
        if activate_fresh_summary(common, cx) {
            return Some(Deferral::HeldOneServes);
        }
        let last = common.held.answered()?;
        let newer = cx.catalog.newer(last.request.history(), last.view.located.as_ref());
        let mut ready = newer.iter().filter(|(_, state)| *state == CheckpointState::Active);
        if ready.any(|(found, _)| !self.was_restored_from(found)) {
            return Some(Deferral::AnotherIsReady);
        }
        let schedule = if is_urgent { Schedule::URGENT } else { Schedule::SIZE };
        if !jobs.backoff().allows(schedule, now) {
            return Some(Deferral::Backoff);
        }
        let goes_on = matches!(last.ending, Some(Ending::ToolCall(_)));
        (cx.session.is_subagent && !goes_on).then_some(Deferral::SubagentMayEnd)
    }
}

/// The user's commands, and what remains of them to be done.
impl Scheduler {
    pub fn is_summary_wanted(&self) -> bool {
        self.summary_wanted
    }

    /// Whether the user has gone back to an earlier view, and nothing has been swapped in since.
    pub fn is_restored(&self, branches: &Branches) -> bool {
        self.restore.is_some() || branches.current().is_some_and(|branch| branch.view().restored)
    }

    /// Whether the user has asked for the history from before this summary.
    pub fn was_restored_from(&self, found: &Match) -> bool {
        self.has_restore_after(found.checkpoint.serial)
    }

    /// Whether the user's restore came after the checkpoint or view with this serial was made.
    pub fn has_restore_after(&self, serial: u64) -> bool {
        self.restore.is_some_and(|restore| serial < restore)
    }

    /// The client has compacted its own history, so there is nothing left to restore.
    pub fn handle_client_compacted(&mut self) {
        self.restore = None;
    }

    /// A summary has been swapped in, in the view with this serial. Returns false if the user asked
    /// for a restore while that request was under way. The restore then holds for the next request.
    pub fn handle_swap(&mut self, view_serial: u64) -> bool {
        self.summary_wanted = false;
        self.restore.take_if(|restore| view_serial > *restore);
        self.restore.is_none()
    }

    pub fn handle_job_ended(&mut self, job: &EndedJob) {
        match (&job.outcome, job.purpose) {
            (Outcome::Interrupted, _) => self.summary_wanted = true,
            (Outcome::Failed(_), Purpose::WholeHistoryPiece) => self.whole_summary_wanted = false,
            _ => {}
        }
    }

    /// Carries out `pauseless compact`. A summary that is held or under way serves, unless the user
    /// has given a focus.
    pub fn compact<R: Request + Clone>(
        &mut self,
        focus: Option<String>,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> Result<CommandResult, Refused> {
        let step = common.branches.last_step().ok_or(Refused::NothingSent)?;
        if focus.is_some() {
            self.drop_waiting_summary(jobs, common, cx);
        }
        // The user wants another try, whatever the provider said before.
        if let Some(latest) = common.held.latest() {
            cx.quirks.learn(latest.facts().account, Quirk::Served, cx.now);
        }
        if let Some(job) = common.branches.writing_job() {
            jobs.promote(job, Trigger::Manual);
            return Ok(CommandResult::AlreadyStarted);
        }
        if activate_fresh_summary(common, cx) {
            return Ok(CommandResult::Ready);
        }
        jobs.set_focus(focus);
        self.summary_wanted = true;
        self.schedule(jobs, common, cx);
        Ok(match common.branches.writing_job() {
            Some(_) => CommandResult::Started(step.context),
            None => CommandResult::Deferred,
        })
    }

    /// Carries out `pauseless compact --all`, which also summarises what was omitted.
    pub fn compact_all<R: Request + Clone>(
        &mut self,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &Context,
    ) -> Result<CommandResult, Refused> {
        if !has_omission_in_force(&common.branches, cx) {
            return Err(Refused::NothingOmitted);
        }
        self.whole_summary_wanted = true;
        self.continue_whole_summary(jobs, common, cx);
        Ok(common.held.answered().map_or(CommandResult::Deferred, |last| {
            CommandResult::Started(common.unsummarised_tokens(last.request.history(), cx))
        }))
    }

    /// Carries out `pauseless restore`. The view changes with the next request.
    pub fn restore<R: Request + Clone>(
        &mut self,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> Result<CommandResult, Refused> {
        let mut target = None;
        if let Some(last) = common.held.answered()
            && let Some(base) = last.view.base()
        {
            let (earlier, tokens) =
                common.restore_target(&last.request, base, cx).ok_or(Refused::NoRoom)?;
            let facts = last.request.facts();
            let (prices, cache_lifetime) = (facts.model.prices, facts.cache_lifetime);
            let in_full = earlier.is_none();
            target = Some(RestoreTarget { in_full, tokens, prices, cache_lifetime });
        }
        let dropped = self.drop_waiting_summary(jobs, common, cx);
        let result = match (dropped, common.branches.checkpoint_in_force()) {
            (_, Some(_)) => CommandResult::Restoring(target),
            (CommandResult::Dropped, None) => CommandResult::Dropped,
            _ => return Err(Refused::NothingToRestore),
        };
        self.restore = Some(cx.catalog.next_serial());
        Ok(result)
    }

    /// Drops the current branch's summary that is being written or waits to be used.
    pub fn drop_waiting_summary<R: Request + Clone>(
        &mut self,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> CommandResult {
        (self.summary_wanted, self.whole_summary_wanted) = (false, false);
        if let Some(piece) = jobs.whole_history_piece() {
            jobs.cancel(piece, common);
        }
        let Some(branch) = common.branches.current_mut() else {
            return CommandResult::NothingToDrop;
        };
        branch.allow_summary_at_once();
        match branch.summary() {
            SummaryPhase::None => return CommandResult::NothingToDrop,
            SummaryPhase::Writing(job) => jobs.discard(job, common),
            SummaryPhase::Written(key) => common.decline_checkpoint(key, cx),
        }
        common.effects.push(Effect::Persist { uses: Vec::new() });
        CommandResult::Dropped
    }
}

/// Lets the next request carry the waiting summary, if that is as good as a new one.
fn activate_fresh_summary<R>(common: &mut Common<R>, cx: &mut Context) -> bool {
    let Some(found) = common.branches.fresh_summary(cx.catalog) else { return false };
    common.effects.set_checkpoint_state(found.key, CheckpointState::Active, cx.catalog);
    true
}

fn has_omission_in_force(branches: &Branches, cx: &Context) -> bool {
    let in_force = branches.checkpoint_in_force().and_then(|key| cx.catalog.checkpoint(key));
    in_force.is_some_and(|checkpoint| checkpoint.omitted_tokens > 0)
}
