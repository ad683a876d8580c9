//! Leaving the oldest part of a history unsummarised, and summarising it later if the user asks.
//!
//! An omission is a checkpoint whose text no model has written. It says that messages are left out.
//! The dialogue is carried and the rest is archived, as for any other checkpoint.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::{BYTES_PER_TOKEN, Class, Digest};
use tracing::debug;

use super::cut::Cut;
use super::gauge::{Gauge, ROOMY, Start};
use super::request::{Exchange, Stage};
use super::{
    CommandResult, Context, Destination, Effect, Machine, Next, Refused, Request, RequestId,
    SummaryView,
};
use crate::catalog::{Checkpoint, CheckpointState, Match, Source};
use crate::cost::{CARRIED_TOKENS, SUMMARY_TOKENS, Usage};
use crate::event::Notice;
use crate::history::HistoryIndex;

/// The prompt tokens of the summaries that one request has bought, over all of the client's tries.
#[derive(Default)]
pub(super) struct PromptBudget {
    request: Digest,
    spent: u64,
}

impl PromptBudget {
    /// A secondary's window may be a small part of the session's own, and its daily cap bounds it.
    pub fn left(&self, request: &impl Request, gauge: &Gauge) -> u64 {
        if request.facts().destination != Destination::Primary {
            return u64::MAX;
        }
        (MAX_WINDOWS * gauge.window as u64).saturating_sub(self.spent_by(request))
    }

    pub fn spend(&mut self, request: &impl Request, tokens: u64) {
        let spent = self.spent_by(request) + tokens;
        *self = Self { request: request.history().content_end(), spent };
    }

    fn spent_by(&self, request: &impl Request) -> u64 {
        if request.history().content_end() == self.request { self.spent } else { 0 }
    }

    /// The upstream has turned a summary's request away, so it cost nothing.
    pub fn refund(&mut self, tokens: u64) {
        self.spent = self.spent.saturating_sub(tokens);
    }
}

impl<R: Request + Clone> Machine<R> {
    /// Takes the result of [`Next::Omit`]: the checkpoint, or `None` if it could not be stored.
    pub fn handle_omission(
        &mut self,
        id: RequestId,
        stored: Option<Arc<Checkpoint>>,
        cx: &mut Context,
    ) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            let stage = std::mem::replace(&mut exchange.stage, Stage::Sending);
            let (Stage::Omitting(rescue), Some(checkpoint)) = (stage, stored) else {
                return machine.give_up(exchange, Next::PassError, cx);
            };
            if !exchange.was_rescued {
                machine.count_rescue(exchange.attempt.sent.base().map(|base| base.checkpoint.key));
            }
            cx.catalog.add_checkpoint(checkpoint.clone());
            let request = exchange.request.clone();
            let found = cx.catalog.find(request.history(), checkpoint.key);
            machine
                .effects
                .push_back(Effect::Archive { request, count: found.map_or(0, |it| it.cut) });
            exchange.was_rescued = true;
            let (tokens, dollars) =
                (checkpoint.omitted_tokens, machine.price_of_all(&exchange.request, cx));
            machine.notify(Notice::Omitted { tokens, dollars });
            machine.continue_rescue(exchange, rescue, cx)
        })
    }

    /// The omission after which the pieces that this request may still buy will make it fit.
    pub(super) fn omit_for_cost(
        &self,
        exchange: &Exchange<R>,
        gauge: &Gauge,
        deepest: Option<&Match>,
        cx: &mut Context,
    ) -> Option<Next> {
        let history = exchange.request.history();
        let left = self.prompt_budget.left(&exchange.request, gauge);
        let start = deepest.map_or(Start::of_view(&exchange.attempt.sent), Start::of_match);
        let start = Start { inserted: expected_tokens(start, gauge) * BYTES_PER_TOKEN, ..start };
        // Once a piece is written, only newer messages are left, and those are not omitted for cost.
        let is_due = !exchange.was_rescued
            && self.may_write_piece(exchange, deepest, cx)
            && left >= gauge.window as u64
            && !gauge.can_fit(history, start, left);
        is_due.then(|| self.plan_omission(exchange, gauge, deepest, left, cx))?
    }

    /// The omission that makes the request fit at once, if no summary can and the client has no way
    /// out either: it would have compacted long before its history grew to this size.
    pub(super) fn omit_to_go_on(
        &self,
        exchange: &Exchange<R>,
        gauge: &Gauge,
        deepest: Option<&Match>,
        cx: &mut Context,
    ) -> Option<Next> {
        let facts = exchange.request.facts();
        let is_stuck =
            matches!(facts.class, Class::Compaction { .. }) || !facts.limits.compacts_when_too_long;
        // Pieces that have used up the budget are not left to be bought again for a compaction.
        let is_spent = exchange.was_rescued
            && self.prompt_budget.left(&exchange.request, gauge) < gauge.window as u64 / 2;
        let is_due = (is_spent || (is_stuck && self.state.outgrown)) && cx.session.can_store;
        is_due.then(|| self.plan_omission(exchange, gauge, deepest, 0, cx))?
    }

    fn plan_omission(
        &self,
        exchange: &Exchange<R>,
        gauge: &Gauge,
        deepest: Option<&Match>,
        affordable_tokens: u64,
        cx: &mut Context,
    ) -> Option<Next> {
        let (history, rejected) = (exchange.request.history(), &exchange.attempt.sent);
        let start = deepest.map_or(Start::of_view(rejected), Start::of_match);
        let base = deepest.or(rejected.base()).map(|base| &base.checkpoint);
        let inserted_tokens = expected_tokens(start, gauge);
        let inserted = inserted_tokens * BYTES_PER_TOKEN;
        let turn = gauge.first_affordable_turn(history, start, inserted, affordable_tokens)?;
        let covered_tokens = gauge.tokens(history, start, turn.start);
        let omitted = covered_tokens.saturating_sub(gauge.tokens(history, start, start.cut));
        debug!(
            request = exchange.id.0,
            cut = turn.start,
            omitted,
            "messages are left unsummarised"
        );
        let omitted_tokens = base.map_or(0, |base| base.omitted_tokens) + omitted.max(1);
        let source = Source::new(history, turn.start, turn.key);
        let checkpoint = Checkpoint {
            key: source.key_with_omission(omitted_tokens),
            source,
            serial: cx.catalog.next_serial(),
            made_under: None,
            signed: false,
            state: CheckpointState::Active,
            trigger: Trigger::Size,
            created: cx.now,
            covered_tokens,
            inserted_tokens,
            omitted_tokens,
            dollars: None,
        };
        Some(Next::Omit { base: base.map(|base| base.key), checkpoint: Arc::new(checkpoint) })
    }

    /// The user asks for a summary of the whole history, with what was omitted.
    pub(super) fn compact_all(&mut self, cx: &mut Context) -> Result<CommandResult, Refused> {
        if !self.has_omission_in_force(cx) {
            return Err(Refused::NothingOmitted);
        }
        self.state.whole_summary_wanted = true;
        self.continue_whole_summary(cx);
        Ok(match &self.answered {
            Some(last) => CommandResult::Started(self.unsummarised_tokens(&last.request, cx)),
            None => CommandResult::Deferred,
        })
    }

    /// Starts the next piece of the summary that the user has asked for. The pieces follow each
    /// other in the background, until one covers as much as the view in force and is swapped in.
    pub(super) fn continue_whole_summary(&mut self, cx: &mut Context) {
        self.state.whole_summary_wanted &= self.has_omission_in_force(cx);
        let is_running = self.jobs.iter().any(|job| job.is_whole_piece);
        let Some(last) =
            self.answered.as_ref().filter(|_| self.state.whole_summary_wanted && !is_running)
        else {
            return;
        };
        let (request, in_force) = (last.request.clone(), last.view.layout().cut);
        let (history, facts) = (request.history(), request.facts());
        let base = whole_summary(history, cx);
        let start = base.as_ref().map_or(Start::of_view(&Default::default()), Start::of_match);
        let gauge =
            Gauge::of_limits(self.tokens_per_weight(), cx.model(facts).window, cx.max_bytes(facts));
        let piece = gauge.next_piece(history, start, u64::MAX).filter(|_| start.cut < in_force);
        let Some((turn, _)) = piece else { return };
        let tokens = gauge.tokens(history, start, turn.start);
        let cut = Cut { count: turn.start, key: Some(turn.key), tokens, is_cached: false };
        let job = self.start_job(&request, SummaryView::Text(base), cut, Trigger::Manual, None, cx);
        self.jobs.iter_mut().filter(|it| it.id == job).for_each(|job| job.is_whole_piece = true);
    }

    fn has_omission_in_force(&self, cx: &Context) -> bool {
        let key = self.state.branches.first().and_then(|branch| branch.view.checkpoint);
        key.and_then(|key| cx.catalog.checkpoint(key)).is_some_and(|it| it.omitted_tokens > 0)
    }

    /// The tokens of the history that follow the newest summary with no omission.
    fn unsummarised_tokens(&self, request: &R, cx: &Context) -> u64 {
        let history = request.history();
        let cut = whole_summary(history, cx).map_or(0, |found| found.cut);
        (history.weight(cut..history.message_count()) as f64 * self.tokens_per_weight()) as u64
    }

    /// About what a summary of the whole history costs at API rates. No cache has its pieces.
    fn price_of_all(&self, request: &R, cx: &Context) -> Option<f64> {
        let model = cx.model(request.facts());
        let (tokens, piece) = (self.unsummarised_tokens(request, cx), model.window as f64 * ROOMY);
        let each = Usage { input: piece as u64, ..Usage::of_summary(0, 0) };
        model.prices.map(|prices| each.dollars(&prices) * tokens as f64 / piece)
    }
}

/// The size of what will stand in place of the messages that are summarised after `start`.
fn expected_tokens(start: Start, gauge: &Gauge) -> u64 {
    let usual = (SUMMARY_TOKENS + CARRIED_TOKENS).min(gauge.window as u64 / 8);
    usual.max(start.inserted / BYTES_PER_TOKEN)
}

/// The deepest checkpoint of this history that leaves nothing out.
fn whole_summary(history: &impl HistoryIndex, cx: &Context) -> Option<Match> {
    cx.catalog.matches(history).find(|found| found.checkpoint.omitted_tokens == 0)
}

/// How many windows of summaries one request may buy unasked.
const MAX_WINDOWS: u64 = 2;
