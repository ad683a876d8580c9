//! Leaving the oldest part of a history unsummarised.
//!
//! An omission is a checkpoint whose text no model has written. The text says that messages are
//! left out. The dialogue is carried and the rest is archived, as for any other checkpoint.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::BYTES_PER_TOKEN;
use tracing::debug;

use super::state::Exchange;
use crate::catalog::{Checkpoint, CheckpointState, Match, Source};
use crate::cost::{CARRIED_TOKENS, SUMMARY_TOKENS, Usage};
use crate::event::Notice;
use crate::machine::capacity::{Capacity, ROOMY, Start};
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::machine::output::{Archival, Effect, Next};
use crate::request::Request;

/// Plans the smallest omission after which pieces of `affordable_tokens` make the request fit.
/// `deepest` is the deepest summary that the request has not been sent with yet.
pub fn plan<R: Request>(
    exchange: &Exchange<R>,
    capacity: &Capacity,
    deepest: Option<&Match>,
    affordable_tokens: u64,
    cx: &mut Context,
) -> Option<Next> {
    let (history, rejected) = (exchange.request.history(), &exchange.attempt.sent);
    let start = deepest.map_or(Start::of_view(rejected), Start::of_match);
    let base = deepest.or(rejected.base()).map(|base| &base.checkpoint);
    let inserted_tokens = expected_tokens(start, capacity);
    let inserted = inserted_tokens * BYTES_PER_TOKEN;
    let turn = capacity.first_affordable_turn(history, start, inserted, affordable_tokens)?;
    let covered_tokens = capacity.tokens(history, start, turn.start);
    let omitted = covered_tokens.saturating_sub(capacity.tokens(history, start, start.cut));
    debug!(request = exchange.id.0, cut = turn.start, omitted, "messages are left unsummarised");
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

/// Puts a stored omission into the catalog, archives what it leaves out, and tells the user.
pub fn handle_stored<R: Request + Clone>(
    request: &R,
    checkpoint: Arc<Checkpoint>,
    common: &mut Common<R>,
    cx: &mut Context,
) {
    let (key, tokens) = (checkpoint.key, checkpoint.omitted_tokens);
    cx.catalog.add_checkpoint(checkpoint);
    let count = cx.catalog.find(request.history(), key).map_or(0, |found| found.cut);
    common.effects.push(Effect::Archive(Archival::new(request.clone(), count)));
    let dollars = price_of_whole_summary(request, common, cx);
    common.effects.notify(Notice::Omitted { tokens, dollars });
}

/// The size of what will stand in place of the messages that are summarised after `start`.
pub fn expected_tokens(start: Start, capacity: &Capacity) -> u64 {
    let usual = (SUMMARY_TOKENS + CARRIED_TOKENS).min(capacity.window() / 8);
    usual.max(start.inserted / BYTES_PER_TOKEN)
}

/// About what `pauseless compact --all` would cost at API rates. No cache holds its pieces.
fn price_of_whole_summary<R: Request>(
    request: &R,
    common: &Common<R>,
    cx: &Context,
) -> Option<f64> {
    let model = cx.model(request.facts());
    let tokens = common.unsummarised_tokens(request.history(), cx);
    let piece = model.window as f64 * ROOMY;
    let each = Usage { input: piece as u64, ..Usage::of_summary(0, 0) };
    model.prices.map(|prices| each.dollars(&prices) * tokens as f64 / piece)
}
