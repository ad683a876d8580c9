//! The step down: what to send when the upstream rejects a rewritten request.
//!
//! Parts of the API's contract are unknown, so the best form is tried first, and each rejection
//! leads to a plainer one: signed, signed without earlier thinking, text, an earlier view.

use std::time::Duration;

use conversation::{BYTES_PER_TOKEN, Cause};
use tracing::debug;

use super::scope::Scope;
use super::state::Exchange;
use super::view;
use crate::catalog::{LocatedView, Match, Reason};
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::machine::context::Context;
use crate::machine::input::SummaryFailure;
use crate::machine::output::Next;
use crate::quirks::Quirk;
use crate::request::{Rejection, Request};
use crate::view::ViewChoice;

#[derive(Debug, PartialEq)]
enum Fallback {
    /// The same summary in another form.
    OtherForm(ViewChoice),
    /// No form of this summary is accepted.
    EarlierView,
    /// The rewrite cannot have caused the error.
    None,
}

/// The step that sends the request in a plainer view, if the view can have caused the rejection.
pub fn next<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    rejection: Rejection,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    let sent = exchange.attempt.sent.clone();
    let Some(located) = &sent.located else {
        if rejection.cause != Cause::Thinking || !has_orphaned_thinking(&exchange.request, cx) {
            return None;
        }
        scope.common.effects.notify(Notice::OrphanedThinking);
        return Some(view::build(exchange, ViewChoice::text(None, Reason::StepBack), cx));
    };
    let (signed, step_down) = (sent.inserted.signed, &mut exchange.attempt.step_down);
    if signed && rejection.is_summary_outage() && !step_down.resent {
        step_down.resent = true;
        return Some(Next::Send { view: sent, delay: Some(OUTAGE_DELAY) });
    }
    // The findings beside the client's own summary are not worth a failed turn.
    let has_inherited = !sent.inserted.before_client_summary.is_empty();
    if has_inherited && matches!(rejection.cause, Cause::Invalid | Cause::Thinking) {
        return Some(view::build(exchange, ViewChoice::text(None, Reason::StepBack), cx));
    }
    step_down.cause = Some(rejection);
    match fallback(exchange.request.history(), located, signed, rejection.cause) {
        Fallback::OtherForm(choice) => Some(view::build(exchange, choice, cx)),
        Fallback::EarlierView => go_back(exchange, located.base.as_ref()?, scope, cx),
        Fallback::None => None,
    }
}

/// The upstream has accepted the request. This remembers what the step down to that view showed.
pub fn learn<R: Request + Clone>(exchange: &Exchange<R>, scope: &mut Scope<R>, cx: &mut Context) {
    let (attempt, common) = (&exchange.attempt, &mut *scope.common);
    let (Some(rejection), Some(best)) = (attempt.step_down.cause, &attempt.best) else { return };
    if let Some(base) = best.base().filter(|base| attempt.sent.layout().cut < base.cut) {
        common.decline_checkpoint(base.checkpoint.key, cx);
        scope.jobs.backoff_mut().handle_failure(common.now());
        return common.effects.report_failure(base.checkpoint.trigger, &SummaryFailure::Unsendable);
    }
    let is_new = best.layout().start_index == exchange.request.history().message_count();
    let (quirk, notice) = match (best.inserted.signed, attempt.sent.inserted.signed) {
        (true, false) => (Quirk::SignedRejected, Notice::SignedSentAsText),
        (true, true) if is_new => (Quirk::TailThinkingRejected, Notice::TailThinkingDropped),
        (false, false) if is_new && rejection.cause == Cause::Invalid => {
            (Quirk::TailThinkingRejected, Notice::TailThinkingDropped)
        }
        _ => return debug!(cause = ?rejection.cause, "earlier thinking is left out"),
    };
    // An outage says nothing of the API's contract. Nor does the rejection of a view that was
    // accepted before, since the account may have changed.
    let is_general = is_new && rejection.status < 500;
    if !is_general || cx.quirks.learn(exchange.request.facts().account, quirk, cx.now) {
        common.effects.notify(notice);
    }
}

/// Sends the request without the summary `rejected`, if an earlier view fits the window.
fn go_back<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    rejected: &Match,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    let (in_force, facts) = (exchange.attempt.in_force.clone(), exchange.request.facts());
    // The view from before the swap is still cached, and its thinking is valid.
    if in_force.layout().cut < rejected.cut {
        if in_force.inserted.signed && !cx.takes_signed(facts) {
            let text = ViewChoice::text(in_force.base().cloned(), Reason::StepBack);
            return Some(view::build(exchange, text, cx));
        }
        return Some(view::send(exchange, in_force, scope));
    }
    let (earlier, tokens) = scope.common.earlier_views(&exchange.request, rejected, cx).next()?;
    (tokens < cx.window(facts))
        .then(|| view::build(exchange, ViewChoice::text(earlier, Reason::StepBack), cx))
}

/// Whether the gateway may be why the upstream rejects the thinking in an unchanged request.
///
/// In a history that is long enough to have had a summary, such thinking was made under a view that
/// has since been deleted. In a short history the client is at fault, unless the API ignores stale
/// thinking: the thinking is then another account's, as after overflow.
fn has_orphaned_thinking(request: &impl Request, cx: &Context) -> bool {
    let (history, facts) = (request.history(), request.facts());
    let all = 0..history.message_count();
    let tokens = history.weight(all.clone()) / BYTES_PER_TOKEN;
    tokens >= LONG_HISTORY_TOKENS.min(cx.window(facts) / 2)
        || (facts.limits.ignores_stale_thinking && history.has_thinking(all))
}

fn fallback(
    history: &impl HistoryIndex,
    sent: &LocatedView,
    signed: bool,
    cause: Cause,
) -> Fallback {
    let layout = sent.layout;
    let kept_from = if layout.drop_thinking { layout.start_index } else { layout.cut };
    let sent_thinking = history.has_thinking(kept_from..history.message_count());
    let text = ViewChoice::text(sent.base.clone(), sent.view.reason);
    match cause {
        Cause::Thinking if sent_thinking => Fallback::OtherForm(ViewChoice { signed, ..text }),
        // The wording of an error about thinking may change, and the error then has no known cause.
        Cause::Invalid if sent_thinking && (signed || !layout.drop_thinking) => {
            Fallback::OtherForm(ViewChoice { signed, ..text })
        }
        Cause::Thinking | Cause::Invalid | Cause::Compaction if signed => Fallback::OtherForm(text),
        Cause::Thinking | Cause::Invalid if sent.base.is_some() => Fallback::EarlierView,
        _ => Fallback::None,
    }
}

const OUTAGE_DELAY: Duration = Duration::from_millis(500);
const LONG_HISTORY_TOKENS: u64 = 100_000;
