//! The rescue: making a request fit after the upstream has found it too long.
//!
//! It takes a summary that is ready, then waits for one that is under way, and then summarises the
//! history in pieces that fit. Each piece is a job, so it outlasts a client that hangs up.

use std::time::Duration;

use config::compaction::Trigger;
use conversation::{Cause, Class, Digest, Excess};
use jiff::Timestamp;
use tracing::debug;

use super::cut::Cut;
use super::gauge::{FULL, Gauge, ROOMY, Start};
use super::probe::is_unexplained;
use super::request::{Exchange, Stage};
use super::{
    Context, Effect, JobId, LocalError, Machine, Next, Rejection, Request, RequestFacts, RequestId,
    SummaryFailure, SummaryView,
};
use crate::catalog::Match;
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::learned::Limit;
use crate::policy::elapsed;
use crate::view::ViewChoice;

pub(super) struct Rescue {
    pub gauge: Gauge,
    failures: u32,
    /// How the request's last piece failed.
    failure: Option<SummaryFailure>,
}

/// How many requests in a row paid for pieces from the same starting point.
pub(super) struct RescueCount {
    from: Option<Digest>,
    last: Timestamp,
    count: u32,
}

impl<R: Request + Clone> Machine<R> {
    /// `cause` is what `rejection` is taken to mean. `is_inferred` says that a probe has shown that.
    pub(super) fn start_rescue(
        &mut self,
        exchange: &mut Exchange<R>,
        rejection: Rejection,
        cause: Cause,
        is_inferred: bool,
        cx: &mut Context,
    ) -> Next {
        let (history, facts) = (exchange.request.history(), exchange.request.facts());
        let refused = self.sent_tokens(exchange);
        let bytes = exchange.attempt.sent.bytes(history, history.message_count());
        // The window is at least what was last served, and less than what is now refused.
        let served = self.last_reply().map(|reply| reply.context).filter(|it| *it < refused);
        // Another model may refuse something that the probe has left out, such as an old image.
        let last = self.answered.as_ref().map(|last| last.request.facts().served);
        let served = served.filter(|_| !is_inferred || last == Some(facts.served));
        match (cause, served) {
            (Cause::TooLong(Some(excess)), _) => {
                cx.quirks.limits.learn(Limit::Window, facts, excess.window, cx.now);
            }
            (Cause::TooLong(None), Some(served)) if refused < cx.model(facts).window => {
                let least = refused / 4 * 3;
                let is_certain =
                    !is_inferred && served >= least && facts.limits.long_window.is_none();
                let limit = if is_certain { Limit::Window } else { Limit::ConversationWindow };
                cx.quirks.limits.learn(limit, facts, served.max(least), cx.now);
            }
            (Cause::TooLarge, _) if is_inferred => {
                cx.quirks.limits.learn(Limit::ConversationBytes, facts, bytes, cx.now);
            }
            (Cause::TooLarge, _) if rejection.status == 413 => {
                cx.quirks.limits.learn(Limit::Bytes, facts, bytes.max(MIN_LEARNED_BYTES), cx.now);
            }
            _ => {}
        }
        self.follow_window(facts, cx);
        // With no usage, the estimate of a request that was served may itself exceed the window.
        let proven = served.filter(|_| self.is_uncounted && last == Some(facts.served));
        let proven = proven.filter(|_| cause == Cause::TooLong(None)).unwrap_or(0);
        let window = cx.model(facts).window.max(proven + proven / 20);
        let gauge = Gauge::new(history, &exchange.attempt.sent, cause, window, refused);
        exchange.attempt.step_down.forget_cause();
        exchange.attempt.excess = match cause {
            Cause::TooLong(named) => named.or(Some(Excess {
                tokens: refused.max(gauge.window as u64 + 1),
                window: gauge.window as u64,
            })),
            _ => None,
        };
        let last_turn = history.content_turns().next_back().map_or(0, |turn| turn.start);
        if gauge.fullness(history, Start { cut: last_turn, inserted: 0 }, history.message_count())
            >= 1.0
        {
            debug!(request = exchange.id.0, "the last turn alone does not fit");
            return self.give_up(exchange, Next::PassError, cx);
        }
        self.continue_rescue(exchange, Rescue { gauge, failures: 0, failure: None }, cx)
    }

    /// Has the first branch's threshold go by a window that has just shown.
    fn follow_window(&mut self, facts: RequestFacts, cx: &Context) {
        let (window, client_limit) = (cx.model(facts).window, self.client_limit(facts, cx));
        let headroom = self.headroom(facts, cx);
        let last = self.state.branches.first_mut().and_then(|branch| branch.reply.as_mut());
        if let Some(reply) = last.filter(|reply| window < reply.model.window) {
            (reply.model.window, reply.client_limit, reply.headroom) =
                (window, client_limit, headroom);
        }
    }

    pub(super) fn continue_rescue(
        &mut self,
        exchange: &mut Exchange<R>,
        mut rescue: Rescue,
        cx: &mut Context,
    ) -> Next {
        let (request, rejected) = (exchange.request.clone(), exchange.attempt.sent.clone());
        let history = request.history();
        let mut deepest = None;
        if !cx.is_off() || rejected.base().is_some() {
            let newer = cx.catalog.newer(history, rejected.located.as_ref());
            deepest = newer.into_iter().next().map(|(found, _)| found);
        }
        let start = deepest.as_ref().map_or(Start::of_view(&rejected), Start::of_match);
        let fullness = rescue.gauge.fullness(history, start, history.message_count());
        let floor = rescue.gauge.fullness(history, start, start.cut);
        // A view that barely fits is better than a wait. A request that has waited already goes on
        // until there is room, so that the next need not wait too, unless little can be removed.
        let wants_room = exchange.waited.is_some() && floor < ROOMY / 2.0;
        let fits = deepest.is_some() && fullness < if wants_room { ROOMY } else { FULL };
        debug!(request = exchange.id.0, cut = start.cut, fullness, floor, fits, "rescue");

        if !fits && request.facts().class != Class::Side {
            if cx.session.stopping {
                return self.give_up(exchange, Next::Refuse(LocalError::Stopping), cx);
            }
            let mut failure = rescue.failure.take();
            if self.is_piece_too_long(exchange, failure.as_ref()) {
                // No error has named the window, so it is found by trying smaller pieces.
                rescue.gauge.shrink();
                failure = None;
            }
            let serving = self.job_serving(history, start.cut);
            // The client retries after these, and loses nothing if they pass.
            let transient = match &failure {
                Some(SummaryFailure::Rejected(rejection, _)) if rejection.is_transient => {
                    Some(*rejection)
                }
                Some(SummaryFailure::Silent) => {
                    Some(Rejection::transient(504, Cause::Service, None))
                }
                None if serving.is_none() && !cx.is_off() => {
                    let wait = cx.quirks.throttled_for(request.facts().account, cx.now);
                    wait.map(|wait| Rejection::transient(429, Cause::Limit, Some(wait)))
                }
                _ => None,
            };
            // An outage may be one of our requests alone, so the client is soon left to compact.
            // A limit would stop its compaction too, and that compaction has no other way out.
            let is_outage =
                transient.is_some_and(|it| it.cause != Cause::Limit) && exchange.is_step();
            self.rescue_outages += u32::from(is_outage);
            let is_lasting = is_outage && self.rescue_outages > MAX_OUTAGES;
            if let Some(rejection) = transient.filter(|_| !is_lasting) {
                self.end_wait(exchange, Trigger::Size);
                return self.give_up(exchange, Next::PassSummaryError(rejection), cx);
            }
            if failure.is_none()
                && serving.is_none()
                && rescue.failures == 0
                && let Some(omission) =
                    self.omit_for_cost(exchange, &rescue.gauge, deepest.as_ref(), cx)
            {
                exchange.stage = Stage::Omitting(rescue);
                return omission;
            }
            let job = match failure {
                Some(failure) if is_lasting || !rescue.retries_after(&failure) => {
                    self.report_failure(Trigger::Size, &failure);
                    None
                }
                _ => serving
                    .or_else(|| self.start_piece(exchange, &rescue.gauge, deepest.as_ref(), cx)),
            };
            if let Some(job) = job {
                return self.wait(exchange, Stage::Rescuing(job, rescue));
            }
            if fullness >= FULL
                && let Some(omission) =
                    self.omit_to_go_on(exchange, &rescue.gauge, deepest.as_ref(), cx)
            {
                exchange.stage = Stage::Omitting(rescue);
                return omission;
            }
        }
        self.end_wait(exchange, Trigger::Size);
        let Some(base) = deepest else { return self.give_up(exchange, Next::PassError, cx) };
        exchange.attempt.best = None;
        let forms = cx.forms(request.facts());
        self.build_view(exchange, ViewChoice::swap(history, base, &rejected, forms), cx)
    }

    /// Whether a piece of this request's rescue has failed with the error that a probe has shown to
    /// mean "too long".
    pub(super) fn is_piece_too_long(
        &self,
        owner: &Exchange<R>,
        failure: Option<&SummaryFailure>,
    ) -> bool {
        owner.attempt.probe.has_passed()
            && matches!(failure, Some(SummaryFailure::Rejected(rejection, _)) if is_unexplained(rejection))
    }

    /// False if our own requests are stopped, or if request after request has paid for pieces
    /// that started at `base`.
    pub(super) fn may_write_piece(
        &self,
        exchange: &Exchange<R>,
        base: Option<&Match>,
        cx: &Context,
    ) -> bool {
        let from = base.or(exchange.attempt.sent.base()).map(|base| base.checkpoint.key);
        let keeps_returning = self.rescues.as_ref().is_some_and(|rescues| {
            rescues.from == from
                && rescues.count >= MAX_RESCUES
                && elapsed(rescues.last, self.now()) < RESCUE_MEMORY
        });
        self.rules(cx).summaries && !(keeps_returning && exchange.is_step())
    }

    /// Starts a summary of as many more turns as fit, if all the pieces to come can be afforded.
    fn start_piece(
        &mut self,
        exchange: &mut Exchange<R>,
        gauge: &Gauge,
        base: Option<&Match>,
        cx: &mut Context,
    ) -> Option<JobId> {
        let (history, rejected) = (exchange.request.history(), &exchange.attempt.sent);
        if !self.may_write_piece(exchange, base, cx) {
            debug!(request = exchange.id.0, "no piece may be written");
            return None;
        }
        let start = base.map_or(Start::of_view(rejected), Start::of_match);
        let left = self.prompt_budget.left(&exchange.request, gauge);
        let (turn, total_tokens) = gauge.next_piece(history, start, left)?;
        if !self.can_afford(&exchange.request, total_tokens, cx) {
            return None;
        }
        let cut = Cut {
            count: turn.start,
            key: Some(turn.key),
            tokens: gauge.tokens(history, start, turn.start),
            is_cached: false,
        };
        // A turn that is larger than the window is sent shortened.
        let tokens = cut.tokens.min(gauge.window as u64);
        if tokens > left {
            return None;
        }
        self.prompt_budget.spend(&exchange.request, tokens);
        let view = match base {
            Some(base) => SummaryView::Text(Some(base.clone())),
            None => SummaryView::Sent(rejected.clone()),
        };
        Some(self.start_job(&exchange.request, view, cut, Trigger::Size, Some(exchange.id), cx))
    }

    /// A piece that was started for the request `owner` has ended. `from` is the checkpoint that it
    /// continued.
    pub(super) fn on_piece_ended(
        &mut self,
        owner: RequestId,
        from: Option<Digest>,
        failure: Option<SummaryFailure>,
    ) {
        let exchange = self.exchanges.iter_mut().find(|exchange| exchange.id == owner);
        let mut is_first = exchange.as_ref().is_none_or(|exchange| !exchange.was_rescued);
        let is_written = failure.is_none();
        let is_paid = is_written || matches!(failure, Some(SummaryFailure::Unusable(_)));
        if let Some(exchange) = exchange {
            exchange.was_rescued |= is_written;
            if let Stage::Rescuing(_, rescue) = &mut exchange.stage {
                is_first &= rescue.failures == 0;
                rescue.failure = failure;
            }
        }
        if is_paid && is_first {
            self.count_rescue(from);
        }
    }

    /// One more request is rescued from the checkpoint `from` on.
    pub(super) fn count_rescue(&mut self, from: Option<Digest>) {
        let now = self.now();
        let earlier = self
            .rescues
            .take()
            .filter(|rescues| rescues.from == from && elapsed(rescues.last, now) < RESCUE_MEMORY);
        let count = earlier.map_or(1, |rescues| rescues.count + 1);
        self.rescues = Some(RescueCount { from, last: now, count });
    }

    pub(super) fn wait(&mut self, exchange: &mut Exchange<R>, stage: Stage) -> Next {
        exchange.stage = stage;
        debug!(request = exchange.id.0, job = ?exchange.awaited_job(), "waits for a summary");
        self.begin_wait(exchange);
        // A job that a request waits for leaves the queue.
        self.effects.push_back(Effect::Wake);
        Next::Wait
    }

    /// A request counts as one pause, however often it waits.
    pub(super) fn begin_wait(&mut self, exchange: &mut Exchange<R>) {
        if exchange.waited.is_none() {
            self.state.pauses += 1;
            exchange.waited = Some(Duration::ZERO);
        }
    }

    /// Reports the wait, if there was one.
    pub(super) fn end_wait(&mut self, exchange: &mut Exchange<R>, trigger: Trigger) {
        if let Some(waited) = &mut exchange.waited {
            // The ledger tells a pause from none by its length.
            *waited = elapsed(exchange.started, self.now()).max(Duration::from_millis(1));
            let seconds = waited.as_secs();
            self.emit(EventKind::Paused { trigger, seconds });
        }
    }
}

impl Rescue {
    fn retries_after(&mut self, failure: &SummaryFailure) -> bool {
        self.failures += 1;
        let may_pass = match failure {
            SummaryFailure::Rejected(rejection, _) => rejection.cause == Cause::Service,
            other => matches!(other, SummaryFailure::Unusable(_)),
        };
        may_pass && self.failures < MAX_PIECE_FAILURES
    }
}

/// How often the client is told to retry because a summary has met an outage.
const MAX_OUTAGES: u32 = 2;
/// A 413 for less than this is for one message or for a rate of tokens, and is no limit to keep to.
const MIN_LEARNED_BYTES: u64 = 500_000;
const MAX_PIECE_FAILURES: u32 = 3;
/// After this many, our summaries do not match what the client sends, and it has to compact itself.
const MAX_RESCUES: u32 = 2;
const RESCUE_MEMORY: Duration = Duration::from_hours(1);
