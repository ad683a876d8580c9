//! Finding out whether an error that names no cause means "too long".
//!
//! Every provider has its own words for "too long", and some have none. So a request that has only
//! the newest messages is tried once. If the upstream takes that probe, and refuses the whole
//! request once more, then the size is what it refuses.

use conversation::Cause;
use tracing::debug;

use super::state::{Exchange, Probe};
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::machine::branch::Branch;
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::request::{Account, Rejection, Request};
use crate::view::ResolvedView;

#[derive(Default)]
pub struct Probes {
    /// The key of the account that has refused a probe since a step was last accepted. The client's
    /// retries buy no other probe there.
    failed_at: Option<u64>,
}

/// What follows from an error that the request's size may have caused.
pub enum Suspicion {
    /// The error is known to have this cause, so the request is to be rescued.
    Confirmed(Cause),
    /// A probe with the messages from this index on is to show the cause.
    Probe(usize),
}

impl Probes {
    pub fn has_failed(&self, account: Account) -> bool {
        self.failed_at == Some(account.key)
    }

    /// A limit or an outage shows nothing, so after those the client's next try is probed again.
    pub fn handle_rejected(&mut self, account: Account, rejection: Rejection) {
        if !rejection.is_transient && rejection.status < 500 {
            self.failed_at = Some(account.key);
        }
    }

    pub fn handle_step_accepted(&mut self) {
        self.failed_at = None;
    }

    /// `None` unless the request's size may be the cause of this rejection.
    pub fn suspect_size<R: Request>(
        &self,
        exchange: &mut Exchange<R>,
        rejection: Rejection,
        common: &mut Common<R>,
        cx: &Context,
    ) -> Option<Suspicion> {
        if !rejection.is_unexplained() {
            return None;
        }
        let best = exchange.attempt.best.clone()?;
        let (facts, size) = (exchange.request.facts(), exchange.size_in(&best, common));
        let (status, tokens) = (rejection.status, size.tokens);
        let cause = if status == 413 { Cause::TooLarge } else { Cause::TooLong(None) };
        let attempt = &mut exchange.attempt;
        if attempt.probe.has_passed()
            || cx.quirks.limits.is_inferred_too_large(facts, cause, size, cx.now)
        {
            if attempt.probe == Probe::Passed {
                common.effects.notify(Notice::InferredTooLong { status, tokens });
            }
            (attempt.probe, attempt.sent) = (Probe::Confirmed, best);
            return Some(Suspicion::Confirmed(cause));
        }
        let may_probe = !self.has_failed(facts.account)
            && attempt.probe == Probe::None
            && common.rules(cx).summaries
            && (tokens >= MIN_TOKENS || size.bytes >= MIN_BYTES);
        let cut = may_probe.then(|| probe_cut(exchange, &best, common))??;
        debug!(request = exchange.id.0, cut, tokens, "probing with the newest messages");
        exchange.attempt.probe = Probe::Sent;
        Some(Suspicion::Probe(cut))
    }
}

/// The index of the probe's first message. The probe keeps all messages that the upstream has not
/// taken yet, so a fault in those fails the probe too. `None` if the probe would not be clearly
/// smaller than the request, or the upstream has never taken a part of this history.
fn probe_cut<R: Request>(
    exchange: &Exchange<R>,
    view: &ResolvedView,
    common: &Common<R>,
) -> Option<usize> {
    let history = exchange.request.history();
    let tip = common.branches.get(exchange.branch).map(Branch::tip);
    let own = history.content_turns().rfind(|turn| Some(turn.before) == tip);
    // A fork or a subagent has no step of its own yet. Its summary shows that it continues a history
    // which the upstream has answered.
    let accepted = own.or_else(|| view.base().and(history.content_turns().next_back()))?;
    let mut turns = history.content_turns().rev().filter(|turn| turn.start <= accepted.start);
    let cut = turns.find(|turn| !history.is_mid_reply(turn.start))?.start;
    let removed = history.weight(view.layout().cut.min(cut)..cut);
    (removed >= view.full_weight(history) / 8).then_some(cut)
}

/// Hardly any model has a smaller window than this.
const MIN_TOKENS: u64 = 8_000;
/// Hardly any server has a smaller limit on bodies than this.
const MIN_BYTES: u64 = 500_000;
