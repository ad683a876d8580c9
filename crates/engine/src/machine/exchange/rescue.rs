//! The rescue: making a request fit after the upstream has found it too long.
//!
//! A rescue takes a summary that is ready, then waits for one that is under way, and then summarises
//! the history in pieces that fit. Each piece is a job, so it outlasts a client that hangs up.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::{BYTES_PER_TOKEN, Cause, Class, Digest, Excess};
use jiff::Timestamp;
use tracing::debug;

use super::rescue_bounds::RescueBounds;
use super::scope::Scope;
use super::state::{Exchange, Rescue, Stage};
use super::{omission, view};
use crate::catalog::{Checkpoint, Match};
use crate::history::HistoryIndex;
use crate::learned::Oversized;
use crate::machine::branch::Branch;
use crate::machine::capacity::{Capacity, FULL, ROOMY, Start};
use crate::machine::context::Context;
use crate::machine::cut::Cut;
use crate::machine::input::SummaryFailure;
use crate::machine::jobs::{EndedJob, NewJob, Outcome, Purpose};
use crate::machine::output::{JobId, LocalError, Next, SummaryView};
use crate::request::{Rejection, Request, RequestFacts};
use crate::view::ViewChoice;

/// Learns the limit that an error with this status has shown, and starts the rescue. `cause` is
/// what the error is taken to mean, and `is_inferred` says that a probe has shown that meaning.
pub fn start<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    (status, cause): (u16, Cause),
    is_inferred: bool,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let (history, facts) = (exchange.request.history(), exchange.request.facts());
    let (common, rejected) = (&scope.common, &exchange.attempt.sent);
    let size = exchange.size_in(rejected, common);
    let is_same_model =
        common.held.answered().is_some_and(|last| last.request.facts().served == facts.served);
    // Another model may refuse something that the probe has left out, such as an old image.
    let own_step = common.branches.get(exchange.branch).and_then(Branch::last_step);
    let steps = own_step.into_iter().chain(common.branches.last_step());
    let served_tokens = (steps.map(|step| step.context))
        .filter(|served| *served < size.tokens && (is_same_model || !is_inferred))
        .max();
    // Without usage, the estimate of a request that was served may itself exceed the window.
    let is_estimate = common.held.is_uncounted() && is_same_model && cause == Cause::TooLong(None);
    let proven = if is_estimate { served_tokens.unwrap_or(0) } else { 0 };

    let oversized = Oversized { size, status, cause, is_inferred, served_tokens };
    cx.quirks.limits.handle_oversized(facts, oversized, &cx.quirks.servers, cx.now);
    follow_window(facts, scope, cx);

    let window = cx.window(facts).max(proven + proven / 20);
    let capacity = Capacity::new(history, rejected, cause, window, size.tokens);
    // The request was too long, so the views that were tried show nothing of the upstream.
    exchange.attempt.step_down.cause = None;
    exchange.attempt.excess = match cause {
        Cause::TooLong(named) => named.or(Some(Excess {
            tokens: size.tokens.max(capacity.window() + 1),
            window: capacity.window(),
        })),
        _ => None,
    };
    let last_turn = history.content_turns().next_back().map_or(0, |turn| turn.start);
    let alone = Start { cut: last_turn, inserted: 0 };
    if capacity.fullness(history, alone, history.message_count()) >= 1.0 {
        debug!(request = exchange.id.0, "the last turn alone does not fit");
        return view::give_up(exchange, Next::PassError, scope.common, cx);
    }
    resume(exchange, Rescue { capacity, failures: 0, failure: None }, scope, cx)
}

/// Sends the request with the deepest summary if that fits, and otherwise makes more room first.
pub fn resume<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    rescue: Rescue,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let (request, rejected) = (exchange.request.clone(), exchange.attempt.sent.clone());
    let history = request.history();
    let mut deepest = None;
    if !cx.is_off() || rejected.base().is_some() {
        let newer = cx.catalog.newer(history, rejected.located.as_ref());
        deepest = newer.into_iter().next().map(|(found, _)| found);
    }
    let start = start_of(exchange, deepest.as_ref());
    let fullness = rescue.capacity.fullness(history, start, history.message_count());
    let floor = rescue.capacity.fullness(history, start, start.cut);
    // A view that barely fits is better than a wait. A request that has waited already goes on
    // until there is room, so that the next request need not wait too, unless little can be removed.
    let wants_room = exchange.waited.is_some() && floor < ROOMY / 2.0;
    let fits = deepest.is_some() && fullness < if wants_room { ROOMY } else { FULL };
    debug!(request = exchange.id.0, cut = start.cut, fullness, floor, fits, "rescue");

    if !fits
        && request.facts().class != Class::Side
        && let Some(next) = make_room(exchange, rescue, deepest.as_ref(), fullness, scope, cx)
    {
        return next;
    }
    exchange.end_wait(Trigger::Size, scope.common);
    let Some(base) = deepest else {
        return view::give_up(exchange, Next::PassError, scope.common, cx);
    };
    exchange.attempt.best = None;
    view::build(exchange, ViewChoice::swap(history, base, &rejected, cx.forms(request.facts())), cx)
}

/// Takes the omission that was planned for the request, or `None` if it could not be stored.
pub fn handle_omission<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    stored: Option<Arc<Checkpoint>>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let (Stage::Omitting(rescue), Some(checkpoint)) = (exchange.take_stage(), stored) else {
        return view::give_up(exchange, Next::PassError, scope.common, cx);
    };
    if !std::mem::replace(&mut exchange.was_rescued, true) {
        scope.rescue_bounds.count_rescue(base_key(exchange, None), scope.common.now());
    }
    omission::handle_stored(&exchange.request, checkpoint, scope.common, cx);
    resume(exchange, rescue, scope, cx)
}

/// A piece has ended. `owner` is the request that it was started for, if that is still under way.
pub fn handle_piece_ended<R>(
    piece: EndedJob,
    owner: Option<&mut Exchange<R>>,
    bounds: &mut RescueBounds,
    now: Timestamp,
) {
    let failure = match piece.outcome {
        Outcome::Stored { .. } => None,
        Outcome::Failed(failure) => Some(failure),
        Outcome::Cancelled | Outcome::Interrupted => return,
    };
    if matches!(failure, Some(SummaryFailure::Rejected(..) | SummaryFailure::Blocked)) {
        bounds.refund(piece.tokens);
    }
    let is_paid = matches!(failure, None | Some(SummaryFailure::Unusable(_)));
    let mut is_first = true;
    if let Some(owner) = owner {
        is_first = !owner.was_rescued;
        owner.was_rescued |= failure.is_none();
        if let Stage::Rescuing(_, rescue) = &mut owner.stage {
            is_first &= rescue.failures == 0;
            rescue.failure = failure;
        }
    }
    if is_paid && is_first {
        bounds.count_rescue(piece.base, now);
    }
}

/// Whether a piece has failed with the error that its owner's probe has shown to mean "too long".
pub fn is_piece_too_long<R>(owner: &Exchange<R>, failure: &SummaryFailure) -> bool {
    owner.attempt.probe.has_passed() && failure.is_unexplained()
}

/// The step for a request that does not fit with `deepest` either, where it fills `fullness` of the
/// limit. In order: an error on which the client retries, an omission that bounds the cost, a wait
/// for a piece, and an omission as the last resort. `None` if nothing more can be done.
fn make_room<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    mut rescue: Rescue,
    deepest: Option<&Match>,
    fullness: f64,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    if cx.session.stopping {
        return Some(view::give_up(exchange, Next::Refuse(LocalError::Stopping), scope.common, cx));
    }
    let mut failure = rescue.failure.take();
    if failure.take_if(|failure| is_piece_too_long(exchange, failure)).is_some() {
        // No error has named the window, so it is found by trying smaller pieces.
        rescue.capacity.shrink();
    }
    let serving = scope.jobs.serving(exchange.request.history(), start_of(exchange, deepest).cut);
    let transient = match &failure {
        Some(SummaryFailure::Rejected(rejection, _)) if rejection.is_transient => Some(*rejection),
        Some(SummaryFailure::Silent) => Some(Rejection::transient(504, Cause::Service, None)),
        None if serving.is_none() && !cx.is_off() => {
            let wait = cx.quirks.throttled_for(exchange.request.facts().account, cx.now);
            wait.map(|wait| Rejection::transient(429, Cause::Limit, Some(wait)))
        }
        _ => None,
    };
    // An outage may affect the gateway's requests alone, so the client is soon left to compact. A
    // limit would stop the client's compaction too, and that compaction has no other way out.
    let is_outage = transient.is_some_and(|it| it.cause != Cause::Limit) && exchange.is_step();
    let is_lasting = is_outage && scope.rescue_bounds.count_outage();
    if let (Some(rejection), false) = (transient, is_lasting) {
        exchange.end_wait(Trigger::Size, scope.common);
        return Some(view::give_up(exchange, Next::PassSummaryError(rejection), scope.common, cx));
    }
    if failure.is_none()
        && serving.is_none()
        && rescue.failures == 0
        && let Some(next) = omit_for_cost(exchange, &rescue.capacity, deepest, scope, cx)
    {
        exchange.stage = Stage::Omitting(rescue);
        return Some(next);
    }
    let job = match failure {
        Some(failure) if is_lasting || !retries_after(&mut rescue, &failure) => {
            scope.common.effects.report_failure(Trigger::Size, &failure);
            None
        }
        _ => serving.or_else(|| start_piece(exchange, &rescue.capacity, deepest, scope, cx)),
    };
    if let Some(job) = job {
        return Some(exchange.wait(Stage::Rescuing(job, rescue), scope.common));
    }
    if fullness < FULL || !has_no_other_way(exchange, &rescue.capacity, scope, cx) {
        return None;
    }
    let next = omission::plan(exchange, &rescue.capacity, deepest, 0, cx)?;
    exchange.stage = Stage::Omitting(rescue);
    Some(next)
}

/// The omission after which the pieces that this request may still buy will make it fit.
fn omit_for_cost<R: Request>(
    exchange: &Exchange<R>,
    capacity: &Capacity,
    deepest: Option<&Match>,
    scope: &Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    let left = scope.rescue_bounds.tokens_left(&exchange.request, capacity);
    let start = start_of(exchange, deepest);
    let inserted = omission::expected_tokens(start, capacity) * BYTES_PER_TOKEN;
    // Once a piece is written, only newer messages are left, and those are not omitted for cost.
    let is_due = !exchange.was_rescued
        && may_write_piece(exchange, deepest, scope, cx)
        && left >= capacity.window()
        && !capacity.can_fit(exchange.request.history(), Start { inserted, ..start }, left);
    is_due.then(|| omission::plan(exchange, capacity, deepest, left, cx))?
}

/// Whether only an omission lets a request go on that no piece can help. A client whose history has
/// outgrown the window has no way out, since it would have compacted long before that size.
fn has_no_other_way<R: Request>(
    exchange: &Exchange<R>,
    capacity: &Capacity,
    scope: &Scope<R>,
    cx: &Context,
) -> bool {
    let facts = exchange.request.facts();
    let is_stuck =
        matches!(facts.class, Class::Compaction { .. }) || !facts.limits.compacts_when_too_long;
    // If the pieces have used up the budget, the client's compaction would only buy them again.
    let is_spent = exchange.was_rescued
        && scope.rescue_bounds.tokens_left(&exchange.request, capacity) < capacity.window() / 2;
    (is_spent || (is_stuck && scope.common.stats.outgrown)) && cx.session.can_store
}

/// Starts a summary of as many more turns as fit, if all the pieces to come can be afforded.
fn start_piece<R: Request + Clone>(
    exchange: &Exchange<R>,
    capacity: &Capacity,
    base: Option<&Match>,
    scope: &mut Scope<R>,
    cx: &Context,
) -> Option<JobId> {
    if !may_write_piece(exchange, base, scope, cx) {
        debug!(request = exchange.id.0, "no piece may be written");
        return None;
    }
    let (request, start) = (&exchange.request, start_of(exchange, base));
    let left = scope.rescue_bounds.tokens_left(request, capacity);
    let (turn, total_tokens) = capacity.next_piece(request.history(), start, left)?;
    let cut = Cut::before(turn, capacity.tokens(request.history(), start, turn.start));
    // A turn that is larger than the window is sent shortened.
    let tokens = cut.tokens.min(capacity.window());
    if !scope.jobs.can_afford(request, total_tokens, cx) || tokens > left {
        return None;
    }
    scope.rescue_bounds.spend(request, tokens);
    let view = match base {
        Some(base) => SummaryView::Text(Some(base.clone())),
        None => SummaryView::Sent(exchange.attempt.sent.clone()),
    };
    let (trigger, purpose) = (Trigger::Size, Purpose::RescuePiece(exchange.id));
    let new = NewJob { request: request.clone(), view, cut, trigger, purpose };
    Some(scope.jobs.start(new, scope.common, cx))
}

/// False if the gateway's own requests are stopped, or if step after step has paid for pieces that
/// started at `base`.
fn may_write_piece<R: Request>(
    exchange: &Exchange<R>,
    base: Option<&Match>,
    scope: &Scope<R>,
    cx: &Context,
) -> bool {
    let recurs = scope.rescue_bounds.keeps_recurring(base_key(exchange, base), scope.common.now());
    scope.common.rules(cx).summaries && !(recurs && exchange.is_step())
}

/// Counts a piece's failure. Returns true if another piece is worth trying.
fn retries_after(rescue: &mut Rescue, failure: &SummaryFailure) -> bool {
    rescue.failures += 1;
    let may_pass = match failure {
        SummaryFailure::Rejected(rejection, _) => rejection.cause == Cause::Service,
        other => matches!(other, SummaryFailure::Unusable(_)),
    };
    may_pass && rescue.failures < MAX_PIECE_FAILURES
}

/// Makes the current branch's threshold follow a window that an error has just shown.
fn follow_window<R: Request + Clone>(facts: RequestFacts, scope: &mut Scope<R>, cx: &Context) {
    let (can_summarise, common) = (scope.jobs.can_summarise(scope.common, cx), &mut *scope.common);
    let headroom = common.auto_compaction.headroom(facts, can_summarise, cx);
    let client_limit = common.client_limit(facts, cx);
    if let Some(branch) = common.branches.current_mut() {
        branch.handle_smaller_window(cx.window(facts), client_limit, headroom);
    }
}

/// How the request starts with the summary `deepest`, or else as it was rejected.
fn start_of<R>(exchange: &Exchange<R>, deepest: Option<&Match>) -> Start {
    deepest.map_or(Start::of_view(&exchange.attempt.sent), Start::of_match)
}

/// The key of the summary `deepest`, or else of the summary with which the request was rejected.
fn base_key<R>(exchange: &Exchange<R>, deepest: Option<&Match>) -> Option<Digest> {
    deepest.or(exchange.attempt.sent.base()).map(|base| base.checkpoint.key)
}

const MAX_PIECE_FAILURES: u32 = 3;
