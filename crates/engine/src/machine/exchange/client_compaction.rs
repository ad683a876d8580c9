//! The client's own compaction request: answering it from a summary, or passing it to the model.

use config::compaction::Trigger;
use conversation::BYTES_PER_TOKEN;
use tracing::debug;

use super::scope::Scope;
use super::state::{Exchange, Stage};
use super::view;
use crate::catalog::{CheckpointState, Match};
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::machine::archival::archive_last_step;
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::machine::cut::Cut;
use crate::machine::jobs::{NewJob, Purpose};
use crate::machine::output::{Archival, Effect, JobId, Next, SummaryView};
use crate::problem::ProblemKind;
use crate::request::Request;

/// The first step for a compaction request. `instructed` is true if the user has said what the
/// summary is to hold.
pub fn begin<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    instructed: bool,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    let request = &exchange.request;
    if cx.is_off() {
        return pass_on(exchange, scope, cx);
    }
    archive_last_step(scope.common, cx);
    archive_all(request, scope.common);
    if instructed || !request.facts().limits.takes_our_summary {
        return pass_on(exchange, scope, cx);
    }
    let covering = covering_summary(request, scope, cx);
    let job = match scope.jobs.serving(request.history(), 0) {
        Some(job) if covering.is_none() => Some(job),
        _ if scope.common.auto_compaction.is_users_compaction(request.facts(), cx) => {
            renew_summary(request, covering, scope, cx)
        }
        _ => None,
    };
    match job {
        Some(job) => exchange.wait(Stage::Joining(job), scope.common),
        None => answer(exchange, scope, cx),
    }
}

/// Answers from a summary if one covers enough. Call it once no job is left to wait for.
pub fn answer<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    exchange.end_wait(Trigger::Client, scope.common);
    // The job has archived a shorter history meanwhile, and the client's next history is linked to
    // whichever was archived last.
    if exchange.waited.is_some() {
        archive_all(&exchange.request, scope.common);
    }
    let Some(found) = covering_summary(&exchange.request, scope, cx) else {
        return pass_on(exchange, scope, cx);
    };
    let (history, key) = (exchange.request.history(), found.checkpoint.key);
    scope.common.inheritance.handle_compaction(history, Some(key), cx.session.has_pins);
    exchange.stage = Stage::Answering;
    Next::Answer(found)
}

/// The client has been answered from a summary.
pub fn handle_answered<R: Request + Clone>(scope: &mut Scope<R>) {
    *scope.jobs.backoff_mut() = Default::default();
    scope.common.inheritance.handle_restated();
    scope.common.held.replace_compaction(None);
    report(true, scope.common);
}

/// Sends the compaction request to the model.
pub fn pass_on<R: Request + Clone>(
    exchange: &mut Exchange<R>,
    scope: &mut Scope<R>,
    cx: &mut Context,
) -> Next {
    report(false, scope.common);
    let history = exchange.request.history();
    let newest = cx.catalog.matches(history).find(|found| {
        found.checkpoint.state != CheckpointState::Declined
            && !scope.scheduler.was_restored_from(found)
    });
    let newest = newest.map(|found| found.checkpoint.key);
    scope.common.inheritance.handle_compaction(history, newest, cx.session.has_pins);
    scope.common.held.replace_compaction((!cx.is_off()).then(|| exchange.request.clone()));
    view::locate(exchange, scope, cx)
}

/// A compaction that the user asks for is meant to make room, so a summary that much text follows
/// cannot answer it. The client's own summary would lose the carried dialogue. So this returns a
/// job that summarises all but the last reply, unless `covering` leaves enough room.
fn renew_summary<R: Request + Clone>(
    request: &R,
    covering: Option<Match>,
    Scope { common, jobs, scheduler, .. }: &mut Scope<R>,
    cx: &Context,
) -> Option<JobId> {
    let history = request.history();
    let in_force = cx.catalog.in_force(history, &common.recent_views)?;
    let base = in_force.base?;
    let count = history.message_count();
    let tokens = |messages| history.weight(messages) / BYTES_PER_TOKEN;
    let turn = history.content_turns().rfind(|turn| !history.is_mid_reply(turn.start))?;
    let uncovered = tokens(covering.as_ref().unwrap_or(&base).cut.min(turn.start)..turn.start);
    let leaves_room =
        covering.is_some() && uncovered <= MIN_RENEWED_TOKENS.max(tokens(base.cut..count) / 4);
    if leaves_room
        || turn.start <= base.cut
        || !is_short_tail(history, turn.start, common.client_limit(request.facts(), cx))
        || !common.rules(cx).summaries
        || scheduler.was_restored_from(&base)
    {
        return None;
    }
    if let Some(job) = jobs.serving(history, base.cut) {
        return Some(job);
    }
    let before = history.head_weight() / BYTES_PER_TOKEN + base.checkpoint.inserted_tokens;
    let cut = Cut::before(turn, before + tokens(base.cut..turn.start));
    // The view of the last step is the one that the cache may hold.
    let sent = common.held.answered().map(|last| &last.view);
    let sent = sent.filter(|view| view.key() == Some(in_force.view.key));
    let view = sent.cloned().map_or(SummaryView::Text(Some(base)), SummaryView::Sent);
    let (request, trigger, purpose) = (request.clone(), Trigger::Client, Purpose::Compaction);
    Some(jobs.start(NewJob { request, view, cut, trigger, purpose }, common, cx))
}

/// The newest summary that the user has not turned down, if what follows it is short and all text.
/// The client cannot undo the gateway's answer, and fails if that answer leaves too little room.
fn covering_summary<R: Request>(request: &R, scope: &Scope<R>, cx: &Context) -> Option<Match> {
    let history = request.history();
    let in_force = cx.catalog.in_force(history, &scope.common.recent_views);
    let newer = cx.catalog.newer(history, in_force.as_ref()).into_iter();
    let newest = newer
        .filter(|(_, state)| *state != CheckpointState::Declined)
        .map(|(found, _)| found)
        .chain(in_force.and_then(|located| located.base))
        .find(|found| !scope.scheduler.was_restored_from(found))?;

    let limit = scope.common.client_limit(request.facts(), cx);
    let tail_tokens = history.weight(newest.cut..history.message_count()) / BYTES_PER_TOKEN;
    let head_tokens = history.head_weight() / BYTES_PER_TOKEN;
    let left = head_tokens + newest.checkpoint.inserted_tokens + tail_tokens;
    debug!(cut = newest.cut, tail_tokens, left, limit, "a summary may answer");
    (is_short_tail(history, newest.cut, limit) && left <= limit / 2).then_some(newest)
}

/// Whether an answer can hold the messages from `cut` on verbatim.
fn is_short_tail(history: &impl HistoryIndex, cut: usize, client_limit: u64) -> bool {
    let tail = cut..history.message_count();
    history.weight(tail.clone()) / BYTES_PER_TOKEN <= MAX_ANSWER_TAIL_TOKENS.min(client_limit / 6)
        && history.media_count(tail) == 0
}

/// Archives the whole history of a compaction request, since the client is about to drop it.
fn archive_all<R: Request + Clone>(request: &R, common: &mut Common<R>) {
    let count = request.history().message_count();
    common.effects.push(Effect::Archive(Archival::new(request.clone(), count)));
}

fn report<R>(instant: bool, common: &mut Common<R>) {
    common.effects.push(Effect::Resolved(ProblemKind::SummaryFailed));
    common.stats.trigger = Some(Trigger::Client);
    common.effects.emit(EventKind::ClientCompacted { trigger: Trigger::Client, instant });
}

const MAX_ANSWER_TAIL_TOKENS: u64 = 30_000;
/// A new summary for less text than this would make no room.
const MIN_RENEWED_TOKENS: u64 = 4_000;
