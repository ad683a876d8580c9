//! The step down: what to send when the upstream rejects a rewritten request.
//!
//! Parts of the API's contract are unknown, so the best form is tried first, and each rejection
//! leads to a plainer one: signed, signed without earlier thinking, text, an earlier view.

use std::time::Duration;

use conversation::{BYTES_PER_TOKEN, Cause};
use tracing::debug;

use super::branch::SummaryPhase;
use super::request::{Exchange, Stage};
use super::{Context, Destination, Machine, Next, Rejection, Request, RequestId, SummaryFailure};
use crate::catalog::{CheckpointState, Reason};
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::quirks::Quirk;
use crate::view::{LocatedView, ViewChoice};

#[derive(Default)]
pub(super) struct StepDown {
    rejections: u32,
    /// The rejection that led to the present view, if the best one did not get through.
    cause: Option<Rejection>,
    /// The request has been sent again unchanged.
    resent: bool,
}

impl StepDown {
    /// The request was too long, so the views that were tried show nothing of the upstream.
    pub fn forget_cause(&mut self) {
        self.cause = None;
    }
}

#[derive(Debug, PartialEq)]
enum Fallback {
    /// The same summary in another form.
    OtherForm(ViewChoice),
    /// No form of this summary is accepted.
    EarlierView,
    /// The rewrite cannot have caused the error.
    None,
}

impl<R: Request + Clone> Machine<R> {
    /// Takes the upstream's error for a request that was sent after [`Next::Send`].
    pub fn handle_rejection(
        &mut self,
        id: RequestId,
        rejection: Rejection,
        cx: &mut Context,
    ) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            let step_down = &mut exchange.attempt.step_down;
            step_down.rejections += 1;
            debug!(request = id.0, ?rejection, rejections = step_down.rejections, "rejected");
            // Any server but the vendor's may answer 413 for a rate of tokens, or for one message.
            let is_vendor = exchange.request.facts().served.is_vendor;
            let next = match rejection.cause {
                _ if step_down.rejections >= MAX_TRIES => None,
                cause if let Some(next) = machine.yield_after_collision(exchange, cause, cx) => {
                    Some(next)
                }
                _ if exchange.attempt.probe.has_passed()
                    && let Some(next) = machine.suspect_size(exchange, rejection, cx) =>
                {
                    Some(next)
                }
                Cause::TooLarge
                    if !is_vendor
                        && let Some(next) = machine.suspect_size(exchange, rejection, cx) =>
                {
                    Some(next)
                }
                Cause::TooLarge if !is_vendor && machine.has_failed_probe(exchange) => None,
                cause @ (Cause::TooLong(_) | Cause::TooLarge) => {
                    let is_inferred = exchange.attempt.probe.has_passed();
                    Some(machine.start_rescue(exchange, rejection, cause, is_inferred, cx))
                }
                _ if exchange.request.facts().destination == Destination::Translated => {
                    machine.suspect_size(exchange, rejection, cx)
                }
                _ => (machine.step_down(exchange, rejection, cx))
                    .or_else(|| machine.suspect_size(exchange, rejection, cx)),
            };
            next.unwrap_or_else(|| machine.give_up(exchange, Next::PassError, cx))
        })
    }

    /// No other view helps, so the fault was not in the view, and the best one stays.
    pub(super) fn give_up(
        &mut self,
        exchange: &mut Exchange<R>,
        answer: Next,
        cx: &mut Context,
    ) -> Next {
        debug!(request = exchange.id.0, ?answer, "no other view helps");
        self.keep_best_view(exchange, cx);
        exchange.stage = Stage::Sending;
        answer
    }

    fn step_down(
        &mut self,
        exchange: &mut Exchange<R>,
        rejection: Rejection,
        cx: &mut Context,
    ) -> Option<Next> {
        let sent = exchange.attempt.sent.clone();
        let Some(located) = &sent.located else {
            return self.drop_orphaned_thinking(exchange, rejection.cause, cx);
        };
        let (signed, step_down) = (sent.inserted.signed, &mut exchange.attempt.step_down);
        if signed && rejection.is_summary_outage() && !step_down.resent {
            step_down.resent = true;
            return Some(Next::Send { view: sent, delay: Some(OUTAGE_DELAY) });
        }
        step_down.cause = Some(rejection);
        match fallback(exchange.request.history(), located, signed, rejection.cause) {
            Fallback::OtherForm(choice) => Some(self.build_view(exchange, choice, cx)),
            Fallback::EarlierView => {
                let base = located.base.as_ref()?;
                // The view from before the swap is still cached, and its thinking is valid.
                let in_force = exchange.attempt.in_force.clone();
                if in_force.layout().cut < base.cut {
                    if in_force.inserted.signed && !cx.takes_signed(exchange.request.facts()) {
                        let text = ViewChoice::text(in_force.base().cloned(), Reason::StepBack);
                        return Some(self.build_view(exchange, text, cx));
                    }
                    return Some(self.send(exchange, in_force));
                }
                let (earlier, tokens) = self.earlier_views(&exchange.request, base, cx).next()?;
                if tokens >= cx.model(exchange.request.facts()).window {
                    return None;
                }
                Some(self.build_view(exchange, ViewChoice::text(earlier, Reason::StepBack), cx))
            }
            Fallback::None => None,
        }
    }

    /// In a history that is long enough to have had a summary, thinking that does not belong was
    /// made under a view that has since been deleted. In a short one it is the client's own fault,
    /// unless the API ignores stale thinking: then it is another account's, as after overflow.
    fn drop_orphaned_thinking(
        &mut self,
        exchange: &mut Exchange<R>,
        cause: Cause,
        cx: &mut Context,
    ) -> Option<Next> {
        let history = exchange.request.history();
        let tokens = history.weight(0..history.message_count()) / BYTES_PER_TOKEN;
        let long = LONG_HISTORY_TOKENS.min(cx.model(exchange.request.facts()).window / 2);
        let is_foreign = exchange.request.facts().limits.ignores_stale_thinking
            && history.has_thinking(0..history.message_count());
        if cause != Cause::Thinking || (tokens < long && !is_foreign) {
            return None;
        }
        self.notify(Notice::OrphanedThinking);
        Some(self.build_view(exchange, ViewChoice::text(None, Reason::StepBack), cx))
    }

    /// The upstream has accepted the request. Remembers what the step down to it showed.
    pub(super) fn learn_from_step_down(&mut self, exchange: &Exchange<R>, cx: &mut Context) {
        let attempt = &exchange.attempt;
        let (Some(rejection), Some(best)) = (attempt.step_down.cause, &attempt.best) else {
            return;
        };
        if let Some(base) = best.base().filter(|base| attempt.sent.layout().cut < base.cut) {
            let (key, trigger) = (base.checkpoint.key, base.checkpoint.trigger);
            self.set_checkpoint_state(key, CheckpointState::Declined, cx);
            self.replace_phase(SummaryPhase::Written(key), SummaryPhase::None);
            self.state.backoff.on_failure(self.now());
            return self.report_failure(trigger, &SummaryFailure::Unsendable);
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
        // An outage says nothing of the contract. Nor does a block that was accepted before, since
        // the account may have changed.
        let is_general = is_new && rejection.status < 500;
        if !is_general || cx.quirks.learn(exchange.request.facts().account, quirk, cx.now) {
            self.notify(notice);
        }
    }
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
        // The wording of an error about thinking may change.
        Cause::Invalid if sent_thinking && (signed || !layout.drop_thinking) => {
            Fallback::OtherForm(ViewChoice { signed, ..text })
        }
        Cause::Thinking | Cause::Invalid | Cause::Compaction if signed => Fallback::OtherForm(text),
        Cause::Thinking | Cause::Invalid if sent.base.is_some() => Fallback::EarlierView,
        _ => Fallback::None,
    }
}

const OUTAGE_DELAY: Duration = Duration::from_millis(500);
const MAX_TRIES: u32 = 8;
const LONG_HISTORY_TOKENS: u64 = 100_000;
