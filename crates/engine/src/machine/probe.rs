//! Finding out whether an error that names no cause means "too long".
//!
//! Every provider has its own words for that, and some have none. So a request that has only the
//! newest messages is tried once. If the upstream takes it, and refuses the whole once more, then
//! the size is what it refuses.

use conversation::Cause;
use tracing::debug;

use super::request::Exchange;
use super::{Context, Machine, Next, Rejection, Request, RequestId};
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::learned::Limit;
use crate::view::ResolvedView;

/// Where one request stands with its probe.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Probe {
    #[default]
    None,
    Sent,
    Passed,
    /// The size is the cause, also of this request's later errors and those of its summaries.
    Confirmed,
}

impl Probe {
    pub fn has_passed(self) -> bool {
        matches!(self, Self::Passed | Self::Confirmed)
    }
}

impl<R: Request + Clone> Machine<R> {
    /// Takes the result of [`Next::Probe`].
    pub fn handle_probe(
        &mut self,
        id: RequestId,
        result: Result<(), Rejection>,
        cx: &mut Context,
    ) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            debug!(request = id.0, ?result, "the probe has ended");
            if let Err(rejection) = result {
                // A limit or an outage shows nothing, so the client's next try is probed again.
                if !rejection.is_transient && rejection.status < 500 {
                    machine.failed_probe = Some(exchange.request.facts().account.key);
                }
                return machine.give_up(exchange, Next::PassError, cx);
            }
            // The first error may have been a passing one.
            exchange.attempt.probe = Probe::Passed;
            let view = exchange.attempt.best.clone().unwrap_or_default();
            exchange.attempt.step_down = Default::default();
            machine.send(exchange, view)
        })
    }

    /// The next step for a rejected request, if its size may be the cause and nothing else is.
    pub(super) fn suspect_size(
        &mut self,
        exchange: &mut Exchange<R>,
        rejection: Rejection,
        cx: &mut Context,
    ) -> Option<Next> {
        let best = exchange.attempt.best.clone().filter(|_| is_unexplained(&rejection))?;
        let (history, facts) = (exchange.request.history(), exchange.request.facts());
        let tokens = self.tokens_in(&best, history);
        let cause = if rejection.status == 413 { Cause::TooLarge } else { Cause::TooLong(None) };
        let learned = |limit| cx.quirks.limits.get(limit, facts, cx.now);
        let is_known = match cause {
            Cause::TooLarge => learned(Limit::ConversationBytes)
                .is_some_and(|most| best.bytes(history, history.message_count()) >= most),
            _ => learned(Limit::ConversationWindow).is_some_and(|window| tokens > window),
        };
        if exchange.attempt.probe.has_passed() || is_known {
            if exchange.attempt.probe == Probe::Passed {
                self.notify(Notice::InferredTooLong { status: rejection.status, tokens });
            }
            exchange.attempt.probe = Probe::Confirmed;
            exchange.attempt.sent = best;
            return Some(self.start_rescue(exchange, rejection, cause, true, cx));
        }
        let cut = self.probe_cut(exchange, &best, cx)?;
        debug!(request = exchange.id.0, cut, tokens, "probing with the newest messages");
        exchange.attempt.probe = Probe::Sent;
        Some(Next::Probe { cut })
    }

    pub(super) fn has_failed_probe(&self, exchange: &Exchange<R>) -> bool {
        self.failed_probe == Some(exchange.request.facts().account.key)
    }

    /// Where the probe's messages start. It keeps all that the upstream has not taken yet, so a
    /// fault in those fails it too. `None` unless the request is large, and was taken when smaller.
    fn probe_cut(
        &self,
        exchange: &Exchange<R>,
        view: &ResolvedView,
        cx: &Context,
    ) -> Option<usize> {
        if self.has_failed_probe(exchange)
            || exchange.attempt.probe != Probe::None
            || !self.rules(cx).summaries
        {
            return None;
        }
        let history = exchange.request.history();
        let weight = view.full_weight(history);
        let is_large = self.tokens_in(view, history) >= MIN_TOKENS
            || view.bytes(history, history.message_count()) >= MIN_BYTES;
        let branch = self.state.branches.iter().find(|it| Some(it.id) == exchange.branch)?;
        let accepted = history.content_turns().rfind(|turn| turn.before == branch.tip)?;
        let mut turns = history.content_turns().rev().filter(|turn| turn.start <= accepted.start);
        let cut = turns.find(|turn| !history.is_mid_reply(turn.start))?.start;
        let removed = history.weight(view.layout().cut.min(cut)..cut);
        (is_large && removed >= weight / 8).then_some(cut)
    }
}

pub(super) fn is_unexplained(rejection: &Rejection) -> bool {
    matches!(
        (rejection.status, rejection.cause),
        (400 | 422, Cause::Invalid) | (413, Cause::TooLarge)
    )
}

/// Hardly any model's window or any server's limit on bodies is smaller than these.
const MIN_TOKENS: u64 = 8_000;
const MIN_BYTES: u64 = 500_000;
