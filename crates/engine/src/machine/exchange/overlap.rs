//! A client's request and a summary at one server at the same time.
//!
//! The vendors' APIs run both. A small server may queue the request behind the summary, which is a
//! pause, or may have no memory for both, and fail one of them.

use std::time::Duration;

use config::compaction::Trigger;
use conversation::Cause;

use super::scope::Scope;
use super::state::{Exchange, Stage};
use super::view;
use crate::event::EventKind;
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::machine::output::Next;
use crate::request::Request;

/// The request's reply has begun. If that took until a summary had ended, the server made the
/// request wait, which counts as a pause.
pub fn count_queueing<R: Request>(exchange: &mut Exchange<R>, common: &mut Common<R>) {
    let queued_for = exchange.overlap.queued_for;
    if queued_for >= MIN_QUEUEING && !exchange.request.facts().served.is_vendor {
        exchange.begin_wait(common);
        exchange.waited = exchange.waited.map(|waited| waited + queued_for);
        let seconds = queued_for.as_secs();
        common.effects.emit(EventKind::Paused { trigger: Trigger::Size, seconds });
    }
}

/// Whether a summary that ran beside the request has caused an error with this cause.
pub fn detect_collision<R: Request>(
    exchange: &Exchange<R>,
    cause: Cause,
    common: &mut Common<R>,
    cx: &mut Context,
) -> bool {
    exchange.overlap.job.is_some() && {
        let tokens = common.tokens_in(&exchange.attempt.sent, exchange.request.history());
        common.detect_collision(exchange.request.facts(), cause, tokens, cx)
    }
}

/// If a summary has caused the request's error, the request waits for it and is then sent again.
pub fn yield_after_collision<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    cause: Cause,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Option<Next> {
    let collided = detect_collision(exchange, cause, scope.common, cx);
    let job = exchange.overlap.job.take()?;
    collided.then(|| match scope.jobs.contains(job) {
        true => exchange.wait(Stage::Yielding(job), scope.common),
        false => view::locate_after_wait(exchange, scope, cx),
    })
}

/// A server that runs both requests at once may take nearly this long to begin a reply anyway.
const MIN_QUEUEING: Duration = Duration::from_secs(3);
