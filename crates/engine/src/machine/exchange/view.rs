//! Choosing the view for a client's request, and sending the request in it.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::Digest;
use conversation::view::InsertedMessages;
use tracing::debug;

use super::scope::Scope;
use super::state::{Exchange, Overlap, Stage};
use crate::catalog::{Checkpoint, CheckpointState, Match, Reason};
use crate::history::HistoryIndex;
use crate::machine::branch::SummaryPhase;
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::machine::idle::Verdict;
use crate::machine::output::{Effect, LocalError, Next};
use crate::request::Request;
use crate::view::{ResolvedView, ViewChoice};

/// Finds the view that is in force for the request's history, and goes on to [`choose`].
pub fn locate<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let (history, common) = (exchange.request.history(), &scope.common);
    for coverage in common.branches.coverages(exchange.branch) {
        if let Some(copy) = coverage.copy_for(history, cx.catalog) {
            let from = coverage.checkpoint();
            debug!(request = exchange.id.0, ?from, "the attachments have changed");
            return Next::Copy { from, copy: Arc::new(copy) };
        }
    }
    let Some(located) = cx.catalog.claim_view(history, &common.recent_views) else {
        return choose(exchange, ResolvedView::default(), scope, cx);
    };
    match common.held.answered().filter(|last| last.view.serial() == located.view.serial) {
        Some(last) => {
            let in_force = ResolvedView::new(located, last.view.inserted.clone());
            choose(exchange, in_force, scope, cx)
        }
        None => {
            let key = located.view.key;
            exchange.stage = Stage::Loading(located);
            Next::Load(key)
        }
    }
}

/// The request has let a summary go first, so its view is chosen anew.
pub fn locate_after_wait<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    exchange.end_wait(Trigger::Size, scope.common);
    exchange.attempt.best = None;
    locate(exchange, scope, cx)
}

/// Takes the copy of the checkpoint `from`, or `None` if its text is gone.
pub fn handle_copy<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    from: Digest,
    copy: Option<Arc<Checkpoint>>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    match copy {
        Some(copy) => {
            let (old, new) = (SummaryPhase::Written(from), SummaryPhase::Written(copy.key));
            scope.common.branches.replace_phase(old, new);
            cx.catalog.add_checkpoint(copy);
        }
        None => cx.catalog.remove(from),
    }
    locate(exchange, scope, cx)
}

/// Takes the messages that a view inserts, or `None` if a stored text is gone.
pub fn handle_inserted<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    inserted: Option<Arc<InsertedMessages>>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    match (exchange.take_stage(), inserted) {
        (Stage::Loading(located), Some(inserted)) => {
            choose(exchange, ResolvedView::new(located, inserted), scope, cx)
        }
        (Stage::Building(plan), Some(inserted)) => {
            if plan.is_stored {
                cx.catalog.add_view(plan.located.view.clone());
            }
            send(exchange, ResolvedView::new(plan.located, inserted), scope)
        }
        (stage, _) => {
            let missing = match stage {
                Stage::Loading(located) => Some(located.view.key),
                Stage::Building(plan) => plan.located.view.checkpoint,
                _ => None,
            };
            debug!(request = exchange.id.0, ?missing, "a stored text is gone");
            missing.into_iter().for_each(|key| cx.catalog.remove(key));
            exchange.attempt.best = None;
            locate(exchange, scope, cx)
        }
    }
}

/// Plans a view that begins with this request. Only a step of the conversation stores its view.
pub fn build<R: Request>(exchange: &mut Exchange<R>, choice: ViewChoice, cx: &mut Context) -> Next {
    let is_stored = exchange.is_step();
    // The signed form would put the carried state after a side request's question.
    let choice = if is_stored { choice } else { ViewChoice::text(choice.base, choice.reason) };
    let ViewChoice { signed, drop_thinking, reason, .. } = choice;
    let serial = cx.catalog.next_serial();
    let plan = choice.plan(exchange.request.history(), serial, is_stored);
    let cut = plan.located.layout.cut;
    debug!(request = exchange.id.0, serial, cut, signed, drop_thinking, ?reason, "new view");
    if is_stored {
        cx.catalog.propose_view(plan.located.view.key);
        exchange.attempt.stored.push(plan.located.view.key);
    }
    exchange.stage = Stage::Building(plan.clone());
    Next::Build(plan)
}

pub fn send<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    view: ResolvedView,
    scope: &mut Scope<R>,
) -> Next {
    debug!(request = exchange.id.0, view = view.serial(), cut = view.layout().cut, "send");
    exchange.attempt.best.get_or_insert_with(|| view.clone());
    exchange.attempt.sent = view.clone();
    exchange.attempt.excess = None;
    exchange.stage = Stage::Sending;
    let job = scope.jobs.handle_request_sent(exchange.request.facts().served);
    let sent_behind = job.map(|_| scope.common.now());
    exchange.overlap = Overlap { job, sent_behind, ..Overlap::default() };
    Next::Send { view, delay: None }
}

/// Ends a request that no view has helped with `answer`. The fault was not in the view, so the best
/// view stays in force.
pub fn give_up<R: Request>(
    exchange: &mut Exchange<R>,
    answer: Next,
    common: &mut Common<R>,
    cx: &mut Context,
) -> Next {
    debug!(request = exchange.id.0, ?answer, "no other view helps");
    keep_best(exchange, common, cx);
    exchange.stage = Stage::Sending;
    answer
}

/// Keeps the best view that was sent, for a request that the upstream has not accepted in any.
pub fn keep_best<R: Request>(exchange: &mut Exchange<R>, common: &mut Common<R>, cx: &mut Context) {
    if let Some(best) = exchange.attempt.best.take() {
        settle(exchange, &best, common, cx);
    }
    // The client may hang up while its first view is being written.
    exchange.attempt.stored.drain(..).for_each(|key| _ = cx.catalog.settle_view(key, true));
}

/// Makes `kept` the request's view, and deletes the other views that were stored for the request.
pub fn settle<R: Request>(
    exchange: &mut Exchange<R>,
    kept: &ResolvedView,
    common: &mut Common<R>,
    cx: &mut Context,
) {
    if !exchange.is_step() {
        return;
    }
    // If the client has repeated this request meanwhile, it goes on from the repeat and its view.
    let history = exchange.request.history();
    let is_repeated = common.branches.is_overtaken(exchange.id, exchange.branch)
        && common.recent_views.is_repeated_after(history, exchange.id.0);
    if !is_repeated {
        common.recent_views.add(history, kept.serial(), exchange.id.0);
    }
    for key in exchange.attempt.stored.drain(..) {
        if cx.catalog.settle_view(key, Some(key) == kept.key()) {
            common.effects.push(Effect::SyncCatalog(key));
        }
    }
}

/// Decides between a swap, a restore, another form of the view in force, and that view as it is.
fn choose<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    in_force: ResolvedView,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let (mut change, request) = (None, &exchange.request);
    if exchange.is_step() && !request.facts().resumes_reply {
        change = swap(request, &in_force, scope, cx);
        change = change.or_else(|| restore(request, &in_force, scope, cx));
        if let Some(inherited) = scope.common.inheritance.to_restate(request.history()) {
            let first = || in_force.located.is_none().then(|| ViewChoice::text(None, Reason::Swap));
            change = change.or_else(first).map(|choice| ViewChoice {
                inherited: choice.base.is_none().then_some(inherited),
                ..choice
            });
        }
    }
    let signed = in_force.inserted.signed && cx.takes_signed(request.facts());
    if let (None, Some(located)) = (&change, &in_force.located)
        && (signed != in_force.inserted.signed || !request.history().accepts(&in_force.inserted))
    {
        debug!(request = exchange.id.0, "the view no longer suits the upstream, model or tools");
        let plain = ViewChoice::text(located.base.clone(), located.view.reason);
        change = Some(ViewChoice { signed, ..plain });
    }
    exchange.attempt.in_force = in_force.clone();
    match change {
        Some(choice) => build(exchange, choice, cx),
        None if let Some(next) = guard_reply_room(exchange, &in_force, scope, cx) => next,
        None => send(exchange, in_force, scope),
    }
}

/// The swap of the deepest summary that is ready for this request.
fn swap<R: Request + Clone>(
    request: &R,
    in_force: &ResolvedView,
    Scope { common, jobs, scheduler, idle, .. }: &Scope<R>,
    cx: &Context,
) -> Option<ViewChoice> {
    let history = request.history();
    let newer = cx.catalog.newer(history, in_force.located.as_ref());
    let (base, _) = newer.into_iter().find(|(found, state)| {
        let Match { checkpoint, cut } = found;
        let is_own = common.branches.owns(checkpoint, cx.catalog);
        let applies = match state {
            CheckpointState::Active => is_own || !cx.is_off(),
            CheckpointState::Held => {
                is_own && idle.verdict(scheduler, jobs, common, cx) == Verdict::Apply
            }
            CheckpointState::Declined => false,
        };
        debug!(key = ?checkpoint.key, cut, ?state, is_own, applies, "a newer summary matches");
        // A summary that was made before the whole history was summarised must not undo that.
        let omits_more = in_force
            .base()
            .is_some_and(|base| checkpoint.omitted_tokens > base.checkpoint.omitted_tokens);
        applies && !omits_more && !scheduler.was_restored_from(found)
    })?;
    Some(ViewChoice::swap(history, base, in_force, cx.forms(request.facts())))
}

/// The restore that the user has asked for, unless the view in force is newer than the asking.
fn restore<R: Request>(
    request: &R,
    in_force: &ResolvedView,
    scope: &Scope<R>,
    cx: &Context,
) -> Option<ViewChoice> {
    if !scope.scheduler.has_restore_after(in_force.serial()) {
        return None;
    }
    let (target, _) = scope.common.restore_target(request, in_force.base()?, cx)?;
    Some(ViewChoice::text(target, Reason::Restore))
}

/// The hook that blocks a compaction does not see the newest tool results, but the next step has
/// them. If that step leaves too little room for the reply, it waits for a summary that is under
/// way. With no such summary, the step is refused as too long, and the client compacts after all.
fn guard_reply_room<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    view: &ResolvedView,
    Scope { common, jobs, .. }: &mut Scope<R>,
    cx: &Context,
) -> Option<Next> {
    if !exchange.is_step() {
        return None;
    }
    let (history, facts) = (exchange.request.history(), exchange.request.facts());
    let ceiling = common.auto_compaction.ceiling(facts, jobs.can_summarise(common, cx), cx)?;
    let tokens = common.tokens_in(view, history);
    if tokens <= ceiling {
        return None;
    }
    debug!(request = exchange.id.0, tokens, ceiling, "too little room for the reply");
    if let Some(job) = jobs.serving(history, view.layout().cut) {
        return Some(exchange.wait(Stage::Yielding(job), common));
    }
    common.auto_compaction.unblock();
    Some(Next::Refuse(LocalError::TooLong { window: cx.window(facts) }))
}
