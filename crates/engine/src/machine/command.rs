//! What the user and the client's hooks ask of a conversation, and its status.

use config::compaction::Trigger;
use tracing::debug;

use super::branch::SummaryPhase;
use super::idle::Verdict;
use super::{
    Command, CommandResult, Context, Effect, Hook, HookResult, Machine, Refused, Request,
    RestoreTarget, Status,
};
use crate::catalog::CheckpointState;
use crate::event::SummaryState;
use crate::quirks::Quirk;

impl<R: Request + Clone> Machine<R> {
    pub fn handle_command(
        &mut self,
        command: Command,
        cx: &mut Context,
    ) -> Result<CommandResult, Refused> {
        self.state.clock.advance(cx.now);
        let result = match command {
            Command::Compact { focus } => self.compact(focus, cx),
            Command::CompactAll => self.compact_all(cx),
            Command::Restore => self.request_restore(cx),
            Command::Decline => Ok(self.decline(cx)),
            Command::Withdraw => Ok(self.drop_waiting_summary(cx)),
        };
        debug!(?result, "command");
        result
    }

    pub fn handle_hook(&mut self, hook: Hook, cx: &mut Context) -> HookResult<R> {
        self.state.clock.advance(cx.now);
        debug!(?hook, "hook");
        match hook {
            Hook::Started => self.state.last_used = cx.now,
            Hook::Compacting => return self.on_compaction_hook(cx),
            Hook::Compacted => {
                self.state.outgrown = false;
                return self.compacting.take().map_or(HookResult::Proceed, HookResult::Restate);
            }
            Hook::Prompt => {
                self.state.idle.user_acted = Some(self.now());
                return self.offer_held_summary(cx);
            }
            Hook::UserAction => self.state.idle.user_acted = Some(self.now()),
            Hook::Closed => {
                // A summary that is under way has its own request, and serves a resume.
                self.closed = true;
                self.drop_queued_jobs();
                self.release_requests();
            }
        }
        HookResult::Proceed
    }

    pub fn status(&self, cx: &Context) -> Status {
        let (state, rules) = (&self.state, self.rules(cx));
        let branch = state.branches.first();
        let in_force = branch.and_then(|branch| branch.view.checkpoint);
        let waiting = self.waiting_summary(cx);
        let is_writing = self.writing_job().is_some()
            || self.jobs.iter().any(|job| job.is_whole_piece)
            || self.exchanges.iter().any(|exchange| exchange.awaited_job().is_some());
        let summary = match waiting.as_ref().map(|checkpoint| checkpoint.state) {
            _ if is_writing => SummaryState::Writing,
            Some(CheckpointState::Held) => SummaryState::Held,
            Some(_) => SummaryState::Ready,
            None if self.is_restored() => SummaryState::Restored,
            None if cx.is_off() => SummaryState::Off,
            None if in_force.is_some() => SummaryState::InForce,
            None => SummaryState::None,
        };
        let threshold = match branch.zip(self.last_reply()) {
            Some((branch, reply)) if rules.summaries && self.is_restored() => {
                Some(branch.size.window_threshold(&reply))
            }
            Some((branch, reply)) if rules.summaries => {
                Some(branch.size.threshold(&reply, rules.threshold))
            }
            _ => None,
        };
        Status {
            last_used: state.last_used,
            sent_tokens: self.last_reply().map_or(0, |reply| reply.context),
            client_tokens: state.client_tokens,
            threshold,
            outgrown: state.outgrown,
            summary,
            in_force,
            waiting: waiting.map(|checkpoint| checkpoint.key),
            summary_wanted: state.summary_wanted,
            trigger: state.trigger,
            swaps: state.swaps,
            pauses: state.pauses,
        }
    }

    /// A summary that is held or under way serves, unless the user has given a focus.
    fn compact(
        &mut self,
        focus: Option<String>,
        cx: &mut Context,
    ) -> Result<CommandResult, Refused> {
        let reply = self.last_reply().ok_or(Refused::NothingSent)?;
        if focus.is_some() {
            self.drop_waiting_summary(cx);
        }
        // The user wants another try, whatever the provider said before.
        if let Some(latest) = &self.latest {
            cx.quirks.learn(latest.facts().account, Quirk::Served, cx.now);
        }
        if let Some(job) = self.writing_job() {
            self.promote_job(job, Trigger::Manual);
            return Ok(CommandResult::AlreadyStarted);
        }
        if self.release_waiting_summary(cx) {
            return Ok(CommandResult::Ready);
        }
        self.focus = focus;
        self.state.summary_wanted = true;
        self.schedule_summary(cx);
        Ok(match self.writing_job() {
            Some(_) => CommandResult::Started(reply.context),
            None => CommandResult::Deferred,
        })
    }

    fn request_restore(&mut self, cx: &mut Context) -> Result<CommandResult, Refused> {
        let in_force = self.state.branches.first().and_then(|branch| branch.view.checkpoint);
        let mut target = None;
        if let Some(last) = &self.answered
            && let Some(base) = last.view.base()
        {
            let (earlier, tokens) =
                self.restore_target(&last.request, base, cx).ok_or(Refused::NoRoom)?;
            let facts = last.request.facts();
            let (prices, cache_lifetime) = (facts.model.prices, facts.cache_lifetime);
            let in_full = earlier.is_none();
            target = Some(RestoreTarget { in_full, tokens, prices, cache_lifetime });
        }
        let result = match (self.drop_waiting_summary(cx), in_force) {
            (_, Some(_)) => {
                // The cache of a view that is about to be left is not worth keeping.
                self.state.idle.is_over = true;
                CommandResult::Restoring(target)
            }
            (CommandResult::Dropped, None) => CommandResult::Dropped,
            _ => return Err(Refused::NothingToRestore),
        };
        self.state.restore = Some(cx.catalog.next_serial());
        Ok(result)
    }

    fn decline(&mut self, cx: &mut Context) -> CommandResult {
        self.state.idle.declined = true;
        let trigger = match self.writing_job() {
            Some(job) => self.job_origin(job).map(|(trigger, _)| trigger),
            None => self.waiting_summary(cx).map(|checkpoint| checkpoint.trigger),
        };
        if trigger == Some(Trigger::Idle) {
            self.drop_waiting_summary(cx)
        } else {
            CommandResult::NothingToDrop
        }
    }

    /// Drops the first branch's summary that is being written or waits to be used.
    fn drop_waiting_summary(&mut self, cx: &mut Context) -> CommandResult {
        self.state.summary_wanted = false;
        self.state.whole_summary_wanted = false;
        if let Some(piece) = self.jobs.iter().find(|job| job.is_whole_piece) {
            self.cancel_job(piece.id);
        }
        let Some(branch) = self.state.branches.first_mut() else {
            return CommandResult::NothingToDrop;
        };
        branch.last_summary_start = None;
        match branch.summary {
            SummaryPhase::None => return CommandResult::NothingToDrop,
            SummaryPhase::Writing(job) => self.drop_job(job),
            phase @ SummaryPhase::Written(key) => {
                self.set_checkpoint_state(key, CheckpointState::Declined, cx);
                self.replace_phase(phase, SummaryPhase::None);
            }
        }
        self.effects.push_back(Effect::Persist { uses: Vec::new() });
        CommandResult::Dropped
    }

    /// In `ask` mode, holds back the first prompt after the cache has expired. Sent again, the
    /// prompt declines the summary.
    fn offer_held_summary(&mut self, cx: &mut Context) -> HookResult<R> {
        let Some(held) = self.waiting_summary(cx) else { return HookResult::Proceed };
        if !cx.session.attended || self.is_swap_due(cx) || self.verdict(cx) != Verdict::Ask {
            return HookResult::Proceed;
        }
        if self.offered.replace(held.key) == Some(held.key) {
            self.decline(cx);
            return HookResult::Proceed;
        }
        HookResult::Offer(held)
    }

    /// The job that the first branch waits for.
    pub(super) fn writing_job(&self) -> Option<super::JobId> {
        match self.state.branches.first()?.summary {
            SummaryPhase::Writing(job) => Some(job),
            SummaryPhase::None | SummaryPhase::Written(_) => None,
        }
    }
}
