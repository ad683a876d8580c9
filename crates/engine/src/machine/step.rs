//! Recording a step of the conversation once the upstream has said how large its prompt is.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::{Class, Digest};
use jiff::Timestamp;
use tracing::debug;

use super::archival::archive_last_step;
use super::branch::{Branch, BranchId, LastView, SummaryPhase};
use super::common::{Common, Stats};
use super::context::Context;
use super::effects::Effects;
use super::exchange::state::Exchange;
use super::held::{Answered, HeldRequests};
use super::idle::Idle;
use super::jobs::Jobs;
use super::output::{Archival, Effect};
use super::schedule::Scheduler;
use crate::catalog::{Checkpoint, CheckpointState, Reason};
use crate::cost::{Billing, Lifetime, Usage};
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::learned::RequestSize;
use crate::policy::{Measurement, RiskBudget};
use crate::problem::{Problem, ProblemKind};
use crate::request::{ProviderKind, Request};

/// The tokens of a step's prompt. `counted` has the upstream's count, which may disprove a learned
/// limit. If the upstream gave no plausible count, `counted` has what it reported, and the tokens
/// are estimated.
pub fn count_tokens<R: Request>(
    exchange: &Exchange<R>,
    counted: Result<u64, Option<u64>>,
    common: &mut Common<R>,
    cx: &mut Context,
) -> u64 {
    let (history, view) = (exchange.request.history(), &exchange.attempt.sent);
    let was_uncounted = common.held.replace_uncounted(counted.is_err());
    match counted {
        Ok(tokens) => {
            if was_uncounted {
                common.effects.push(Effect::Resolved(ProblemKind::Uncounted));
            }
            // No sum of sizes may overflow, whatever the upstream reports.
            let tokens = tokens.min(u32::MAX.into());
            let size = RequestSize { tokens, bytes: view.bytes(history, history.message_count()) };
            let quirks = &mut *cx.quirks;
            quirks.limits.handle_served(
                exchange.request.facts(),
                size,
                &mut quirks.servers,
                cx.now,
            );
            tokens
        }
        Err(reported) => {
            common.effects.push(Effect::Problem(Problem::Uncounted { reported }));
            view.full_weight(history) / UNCOUNTED_BYTES_PER_TOKEN
        }
    }
}

/// Records a step whose prompt has `tokens`. The order of the phases matters, since all before the
/// sixth compare the step with what the branch and the held requests still say of the last one.
///
/// 1. Select the step's branch.
/// 2. Learn the client's limit from the step.
/// 3. Measure the step against the limits as they are now known.
/// 4. Follow what has changed: the client's history, the summary on its way, and the view.
/// 5. Update the estimates by which money is spent.
/// 6. Make the step the last of its branch.
/// 7. Start the summaries that are due.
pub fn record<R: Request + Clone>(
    exchange: &Exchange<R>,
    tokens: u64,
    common: &mut Common<R>,
    jobs: &mut Jobs<R>,
    scheduler: &mut Scheduler,
    idle: &mut Idle,
    cx: &mut Context,
) {
    let (history, facts) = (exchange.request.history(), exchange.request.facts());
    let id = exchange.branch.or_else(|| common.branches.extended_by(history));
    // A request that was overtaken says nothing of the present, least of all across a swap.
    if common.branches.is_overtaken(exchange.id, id) {
        return debug!(request = exchange.id.0, "overtaken");
    }
    if !repeats_last_step(exchange, id, common) {
        archive_last_step(common, cx);
    }
    let previous_start = common.branches.last_step().map(|step| step.started);
    let branch = common.branches.select(id, history);

    let previous = branch.comparable_context(&exchange.attempt.sent, history);
    let latest_root = common.held.latest().map(|latest| latest.history().root());
    common.auto_compaction.handle_step_measured(facts, (previous, tokens), latest_root, cx);

    let step = measure(exchange, tokens, jobs, common, cx);

    let Common { branches, held, risk, stats, effects, clock, .. } = common;
    let Some(branch) = branches.current_mut() else { return };
    let mut update = Update { exchange, step, branch, held, stats, effects, jobs, scheduler, idle };
    let compacted = update.follow_history();
    update.follow_waiting_summary(compacted, clock.now(), cx);
    let same_view = update.follow_view(compacted, cx);

    update.update_estimates(same_view, previous_start, risk);

    update.extend_branch(same_view, clock.to_wall(step.started), cx);

    scheduler.handle_step(&step, jobs, common, cx);
}

/// Whether the step sends all of the last one again, to the same upstream and account. `branch` is
/// the branch that the step extends.
fn repeats_last_step<R: Request>(
    exchange: &Exchange<R>,
    branch: Option<BranchId>,
    common: &Common<R>,
) -> bool {
    let is_current =
        |branch: &Branch| common.branches.current().is_some_and(|it| std::ptr::eq(it, branch));
    common.held.answered().is_some_and(|last| {
        common.branches.get(branch).is_some_and(is_current)
            && last.view.layout().cut == exchange.attempt.sent.layout().cut
            && last.request.facts().account == exchange.request.facts().account
    })
}

fn measure<R: Request + Clone>(
    exchange: &Exchange<R>,
    tokens: u64,
    jobs: &Jobs<R>,
    common: &Common<R>,
    cx: &Context,
) -> Measurement {
    let (history, facts) = (exchange.request.history(), exchange.request.facts());
    let (view, count) = (&exchange.attempt.sent, history.message_count());
    let billing = if common.allowance.in_overage { Billing::Key } else { facts.billing };
    let media = history.media_count(view.layout().cut..count);
    let step = Measurement {
        started: exchange.started + exchange.waited.unwrap_or_default(),
        context: tokens,
        lifetime: facts.cache_lifetime,
        after_prompt: facts.class == Class::Step { after_tool: false },
        model: billing.price(cx.model(facts)),
        client_limit: common.client_limit(facts, cx),
        headroom: common.auto_compaction.headroom(facts, jobs.can_summarise(common, cx), cx),
        fill: (view.bytes(history, count) as f64 / cx.max_bytes(facts) as f64)
            .max(f64::from(media) / f64::from(facts.limits.max_media)),
    };
    let (window, limit) = (step.model.window, step.client_limit);
    debug!(request = exchange.id.0, tokens, window, limit, fill = step.fill, "reply");
    step
}

/// A measured step, its branch, and the parts that phases 4 to 6 of [`record`] change.
struct Update<'a, R> {
    exchange: &'a Exchange<R>,
    step: Measurement,
    branch: &'a mut Branch,
    held: &'a mut HeldRequests<R>,
    stats: &'a mut Stats,
    effects: &'a mut Effects<R>,
    jobs: &'a mut Jobs<R>,
    scheduler: &'a mut Scheduler,
    idle: &'a mut Idle,
}

impl<R: Request + Clone> Update<'_, R> {
    /// Returns true if the client has replaced its history with a summary of its own.
    fn follow_history(&mut self) -> bool {
        let compacted = self.branch.follow_root(self.exchange.request.history());
        if compacted {
            self.effects.push(Effect::LinkArchive(self.exchange.request.clone()));
            self.scheduler.handle_client_compacted();
        }
        compacted
    }

    /// Lets go of a summary on its way that can no longer serve the branch, and tells the user if
    /// the history no longer matches that summary or the one that was in force.
    fn follow_waiting_summary(&mut self, compacted: bool, now: Timestamp, cx: &Context) {
        let (history, view) = (self.exchange.request.history(), &self.exchange.attempt.sent);
        let catalog = &*cx.catalog;
        let is_lost = |key: Digest| {
            catalog.checkpoint(key).is_some()
                && catalog.find(history, key).is_none()
                && !catalog.matches(history).any(|it| catalog.is_copy(&it.checkpoint, Some(key)))
        };
        let (serves, matches) = match self.branch.summary() {
            SummaryPhase::None => (false, true),
            SummaryPhase::Writing(job) => {
                let serves = |cut| self.jobs.may_serve(job, history, cut);
                (serves(view.layout().cut).unwrap_or(false), serves(0).unwrap_or(true))
            }
            SummaryPhase::Written(key) => {
                let is_usable =
                    catalog.newer(history, view.located.as_ref()).iter().any(|(found, state)| {
                        found.checkpoint.key == key && *state != CheckpointState::Declined
                    });
                (is_usable, is_usable || !is_lost(key))
            }
        };
        let last_view = self.branch.view();
        let view_lost =
            last_view != LastView::from(view) && last_view.checkpoint.is_some_and(is_lost);
        if !serves {
            self.branch.forget_summary();
        }
        if !matches {
            self.branch.allow_summary_at_once();
        }
        if view_lost && !compacted {
            self.jobs.backoff_mut().handle_loss(now);
        }
        if (view_lost || !matches) && !compacted {
            let message =
                self.held.answered().map(|it| history.departure_from(it.request.history()));
            self.effects.emit(EventKind::NoLongerFits { message });
        }
    }

    /// Announces a swap or a restore. Returns true if the step went in the same view of the same
    /// history as the branch's last step.
    fn follow_view(&mut self, compacted: bool, cx: &mut Context) -> bool {
        let (history, view) = (self.exchange.request.history(), &self.exchange.attempt.sent);
        let (old, new) = (self.branch.view(), LastView::from(view));
        if old == new && !compacted {
            return true;
        }
        debug!(?old, ?new, compacted, "the view has changed");
        let uses = view.key().into_iter().chain(new.checkpoint).collect();
        self.effects.push(Effect::Persist { uses });

        // An earlier try of this very request may have made the view, so a swap is told by the view.
        let is_copy =
            view.base().is_some_and(|it| cx.catalog.is_copy(&it.checkpoint, old.checkpoint));
        let other_summary = new.checkpoint != old.checkpoint && !is_copy;
        let swapped_here = view.reason() == Some(Reason::Swap)
            && other_summary
            && new.serial > old.serial
            && view.layout().start_index == history.message_count();
        let swapped_tail = match view.base() {
            Some(base) if swapped_here => Some(self.handle_swap(&base.checkpoint, cx)),
            _ => None,
        };
        self.branch.change_view(new, swapped_tail);
        if new.restored && other_summary {
            let (context, in_full) = (self.step.context, new.checkpoint.is_none());
            self.effects.emit(EventKind::Restored { context, in_full });
        }
        false
    }

    /// The step is the first to carry this checkpoint. Returns the tokens of the verbatim tail.
    fn handle_swap(&mut self, checkpoint: &Arc<Checkpoint>, cx: &mut Context) -> u64 {
        let Checkpoint { key, trigger, covered_tokens, .. } = **checkpoint;
        let (exchange, step, last) = (self.exchange, self.step, self.branch.last_step());
        if self.scheduler.handle_swap(exchange.attempt.sent.serial()) {
            self.effects.set_checkpoint_state(key, CheckpointState::Active, cx.catalog);
        }
        self.jobs.forget_hook_output();
        self.stats.trigger = Some(trigger);
        self.stats.swaps += 1;

        let (before, after) = (last.map_or(0, |it| it.context).max(covered_tokens), step.context);
        let removed = before.saturating_sub(after);
        let was_cold = self.idle.warm_until(last, &cx.rules).is_none_or(|it| it <= step.started);
        let mut saved_dollars = None;
        if trigger == Trigger::Idle && was_cold {
            let unwritten =
                Usage::cached(removed, 0, step.lifetime.unwrap_or(Lifetime::FiveMinutes));
            saved_dollars = exchange.request.facts().model.prices.map(|it| unwritten.dollars(&it));
        }
        self.effects.emit(EventKind::Swapped { trigger, before, after, saved_dollars });
        let (request, checkpoint) = (exchange.request.clone(), checkpoint.clone());
        self.effects.push(Effect::Swapped { request, checkpoint });

        // A rescue's last piece covers less than it replaces, since it follows other pieces. So its
        // size says nothing of the tail, nor of when the summary has paid for itself.
        if exchange.was_rescued {
            return 0;
        }
        self.jobs.backoff_mut().handle_swap(covered_tokens, removed);
        before - covered_tokens
    }

    /// `previous_start` is when the step before this one began, on any branch.
    fn update_estimates(
        &mut self,
        same_view: bool,
        previous_start: Option<Timestamp>,
        risk: &mut RiskBudget,
    ) {
        if same_view {
            self.jobs.backoff_mut().handle_use();
        }
        let (last, size) = (self.branch.last_step(), self.branch.size());
        let was_warm = self.idle.handle_step(&self.step, previous_start);
        let cached = match last {
            _ if !was_warm => 0,
            Some(last) if same_view => last.context,
            _ => size.head(),
        };
        risk.handle_step(&self.step, last.as_ref(), cached, size.is_swapping());
    }

    /// `started` is when the step began, by the wall clock.
    fn extend_branch(&mut self, same_view: bool, started: Timestamp, cx: &Context) {
        let Exchange { id, request, attempt, .. } = self.exchange;
        let (history, view) = (request.history(), &attempt.sent);
        self.branch.follow_coverage(view, history, cx.catalog);
        self.branch.extend(*id, history.content_end(), self.step, same_view);

        // What a summary covers is archived again whenever that summary is new to this machine. So a
        // fork comes to share its parent's archive, and a write that a restart cut short is finished.
        let archived = self.held.answered().and_then(|last| last.view.base());
        if let Some(base) = view.base()
            && archived.is_none_or(|archived| archived.checkpoint.key != base.checkpoint.key)
        {
            self.effects.push(Effect::Archive(Archival::new(request.clone(), base.cut)));
        }
        let ratio = history.full_weight() as f64 / view.full_weight(history).max(1) as f64;
        let stats = &mut *self.stats;
        (stats.client_tokens, stats.last_used) =
            ((self.step.context as f64 * ratio) as u64, started);
        // Without the gateway, a session would have the primary's window and not the secondary's.
        if request.facts().provider == ProviderKind::Primary {
            stats.outgrown = view.base().is_some() && stats.client_tokens > self.step.client_limit;
        }
        let (request, view) = (request.clone(), view.clone());
        self.held.replace_answered(Some(Answered { id: *id, request, view, ending: None }));
    }
}

/// Code and JSON take fewer bytes for a token than prose, and a summary must not start too late.
const UNCOUNTED_BYTES_PER_TOKEN: u64 = 3;
