//! When a background summary starts.

use std::sync::Arc;

use config::compaction::Trigger;
use config::idle::Mode;
use conversation::{BYTES_PER_TOKEN, Digest};
use tracing::debug;

use super::backoff::Schedule;
use super::branch::SummaryPhase;
use super::stall::Change;
use super::{Context, Effect, Ending, Machine, Request, SummaryView, cut};
use crate::catalog::{Checkpoint, CheckpointState};
use crate::cost::{SUMMARY_TOKENS, Usage};
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::policy::{Reply, Rules, elapsed};
use crate::problem::{Obstacle, Problem, ProblemKind};

/// Why no summary starts although the context is past the threshold.
#[derive(Clone, Copy, Debug)]
enum Deferral {
    MinInterval,
    WouldRemoveLittle,
    /// A summary that is held serves, and is now ready.
    HeldOneServes,
    /// Another session with the same history has written one.
    AnotherIsReady,
    Backoff,
    /// A subagent ends with its turn, so only a tool call shows that a summary would be used.
    SubagentMayEnd,
}

impl<R: Request + Clone> Machine<R> {
    /// Starts the summary that is due for the first branch, or warns that one will be.
    pub(super) fn schedule_summary(&mut self, cx: &mut Context) {
        let session = cx.session;
        let Some(reply) = self.last_reply().filter(|_| self.answered.is_some()) else { return };
        if self.closed || session.is_own_fork || session.stopping {
            return;
        }
        let (rules, branch) = (self.rules(cx), &self.state.branches[0]);
        let is_urgent = branch.size.window_needs_summary(&reply);
        if let SummaryPhase::Writing(job) = branch.summary {
            if is_urgent {
                self.promote_job(job, Trigger::Size);
            }
            return;
        }
        if self.state.summary_wanted && session.can_store {
            return self.start_summary(Trigger::Manual, cx);
        }
        if self.is_swap_due(cx) || cx.is_off() || (self.is_restored() && !is_urgent) {
            return;
        }
        let (context, threshold) = (reply.context, branch.size.threshold(&reply, rules.threshold));
        if is_urgent || context >= threshold {
            if !rules.summaries {
                let obstacle =
                    if session.can_store { Obstacle::Refused } else { Obstacle::Storage };
                return self.stall.handle_obstacle(obstacle);
            }
            let deferral = self.deferral(&reply, is_urgent, cx);
            debug!(context, threshold, is_urgent, ?deferral, "past the threshold");
            match deferral {
                None => self.start_summary(Trigger::Size, cx),
                Some(Deferral::Backoff) => self.stall.handle_obstacle(Obstacle::Backoff),
                Some(Deferral::WouldRemoveLittle) => {
                    self.stall.handle_obstacle(Obstacle::WouldRemoveLittle)
                }
                Some(_) => {}
            }
        } else if rules.summaries && !branch.warned && context >= threshold - threshold / 4 {
            self.state.branches[0].warned = true;
            self.emit(EventKind::Approaching { context, threshold });
        }
    }

    /// Call it once for each reply, after [`schedule_summary`](Self::schedule_summary).
    pub(super) fn report_stall(&mut self, reply: &Reply, cx: &Context) {
        let effect = match self.stall.handle_reply() {
            Change::None => return,
            Change::Resolved => Effect::Resolved(ProblemKind::AboveThreshold),
            Change::Stalled(obstacle) => {
                let threshold = self.state.branches[0].size.threshold(reply, cx.rules.threshold);
                let context = reply.context;
                Effect::Problem(Problem::AboveThreshold { context, threshold, obstacle })
            }
        };
        self.effects.push_back(effect);
    }

    fn deferral(&mut self, reply: &Reply, is_urgent: bool, cx: &mut Context) -> Option<Deferral> {
        let (now, branch) = (self.now(), &self.state.branches[0]);
        let interval = branch.last_summary_start.map(|last| elapsed(last, now));
        if !is_urgent && interval.is_some_and(|interval| interval < cx.rules.min_interval) {
            return Some(Deferral::MinInterval);
        }
        if !self.would_remove_enough(reply) {
            return Some(Deferral::WouldRemoveLittle);
        }
        if self.release_waiting_summary(cx) {
            return Some(Deferral::HeldOneServes);
        }
        let last = self.answered.as_ref()?;
        let newer = cx.catalog.newer(last.request.history(), last.view.located.as_ref());
        let mut ready = newer.iter().filter(|(_, state)| *state == CheckpointState::Active);
        if ready.any(|(found, _)| !self.was_restored_from(found)) {
            return Some(Deferral::AnotherIsReady);
        }
        let schedule = if is_urgent { Schedule::URGENT } else { Schedule::SIZE };
        if !self.state.backoff.allows(schedule, now) {
            return Some(Deferral::Backoff);
        }
        let goes_on = matches!(last.ending, Some(Ending::ToolCall(_)));
        (cx.session.is_subagent && !goes_on).then_some(Deferral::SubagentMayEnd)
    }

    /// False while most of the context is the system prompt and tools, or what the last summary
    /// could not remove.
    pub(super) fn would_remove_enough(&self, reply: &Reply) -> bool {
        let (Some(last), Some(branch)) = (&self.answered, self.state.branches.first()) else {
            return false;
        };
        let history = last.request.history();
        let head_share =
            history.head_weight() as f64 / last.view.full_weight(history).max(1) as f64;
        let messages = (reply.context as f64 * (1.0 - head_share)) as u64;
        messages >= (reply.context / 5).min(2 * SUMMARY_TOKENS)
            && branch.size.summary_saves_enough(reply)
    }

    /// Summarises the last request that was answered, if there is a place to cut and a budget.
    pub(super) fn start_summary(&mut self, trigger: Trigger, cx: &mut Context) {
        let (Some(last), Some(reply)) = (&self.answered, self.last_reply()) else { return };
        let now = self.now();
        let Some(cut) = cut::choose(last, &self.state.branches[0], trigger, now) else { return };
        let (request, view) = (last.request.clone(), SummaryView::Sent(last.view.clone()));
        if trigger != Trigger::Manual && !self.can_afford(&request, cut.tokens, cx) {
            return self.stall.handle_obstacle(Obstacle::Budget);
        }
        let job = self.start_job(&request, view, cut, trigger, None, cx);
        let state = &mut self.state;
        state.branches[0].summary = SummaryPhase::Writing(job);
        state.branches[0].last_summary_start = Some(now);
        state.summary_wanted = false;
        state.backoff.on_start(now);
        state.risk.pay(Usage::of_summary(cut.tokens, cut.tokens).dollars(&reply.prices()));
        self.emit(EventKind::Started { trigger, context: cut.tokens });
    }

    pub(super) fn can_afford(&self, request: &R, tokens: u64, cx: &Context) -> bool {
        let history_tokens = request.history().full_weight() / BYTES_PER_TOKEN;
        let budget = self.state.budget;
        let allowed = budget.allows(tokens, cx.model(request.facts()).window, history_tokens);
        if !allowed {
            debug!(tokens, ?budget, "summaries have used up their budget");
        }
        allowed
    }

    /// The settings as they apply to this conversation now.
    pub(super) fn rules(&self, cx: &Context) -> Rules {
        let account = self.latest.as_ref().map(|request| request.facts().account);
        let may_send =
            !cx.session.stopping && account.is_none_or(|id| cx.quirks.may_send(id, cx.now));
        let mut rules = cx.rules;
        rules.summaries = !cx.is_off() && may_send && cx.session.can_store;
        // Turning compaction off ends all of our own requests, unless warming alone was asked for.
        if !may_send || (cx.is_off() && rules.idle.mode != Mode::WarmOnly) {
            rules.idle.mode = Mode::Off;
        }
        rules
    }

    pub(super) fn last_reply(&self) -> Option<Reply> {
        self.state.branches.first()?.reply
    }

    /// Whether the user has gone back to an earlier view, and nothing has been swapped in since.
    pub(super) fn is_restored(&self) -> bool {
        self.state.restore.is_some()
            || self.state.branches.first().is_some_and(|branch| branch.view.restored)
    }

    /// The summary that was written for the first branch, and is held or ready.
    pub(super) fn waiting_summary(&self, cx: &Context) -> Option<Arc<Checkpoint>> {
        let SummaryPhase::Written(key) = self.state.branches.first()?.summary else { return None };
        cx.catalog.checkpoint(key).filter(|found| found.state != CheckpointState::Declined)
    }

    /// Whether the next request is to carry a summary.
    pub(super) fn is_swap_due(&self, cx: &Context) -> bool {
        self.waiting_summary(cx).is_some_and(|found| found.state == CheckpointState::Active)
    }

    /// The waiting summary, if it is as good as a new one.
    pub(super) fn current_summary(&self, cx: &Context) -> Option<Arc<Checkpoint>> {
        let (found, reply) = self.waiting_summary(cx).zip(self.last_reply())?;
        let covers_most = reply.context <= found.covered_tokens + found.covered_tokens / 5;
        (found.state == CheckpointState::Active || covers_most).then_some(found)
    }

    /// Lets the next request carry the waiting summary, if that is current.
    pub(super) fn release_waiting_summary(&mut self, cx: &mut Context) -> bool {
        let Some(found) = self.current_summary(cx) else { return false };
        self.set_checkpoint_state(found.key, CheckpointState::Active, cx);
        true
    }

    pub(super) fn set_checkpoint_state(
        &mut self,
        key: Digest,
        state: CheckpointState,
        cx: &mut Context,
    ) {
        if let Some(old) = cx.catalog.checkpoint(key).filter(|old| old.state != state) {
            debug!(?key, ?state, "a checkpoint changes its state");
            cx.catalog.add_checkpoint(Arc::new(Checkpoint { state, ..Checkpoint::clone(&old) }));
            self.effects.push_back(Effect::SyncCatalog(key));
        }
    }

    pub(super) fn replace_phase(&mut self, old: SummaryPhase, new: SummaryPhase) {
        for branch in self.state.branches.iter_mut().filter(|branch| branch.summary == old) {
            branch.summary = new;
        }
    }
}
