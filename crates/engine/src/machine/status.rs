//! Putting a conversation's state together for the user.

use super::common::{Common, Stats};
use super::context::Context;
use super::output::Status;
use super::schedule::Scheduler;
use crate::catalog::{CheckpointState, RAW};
use crate::event::SummaryState;
use crate::request::Request;

/// `is_writing` says that a summary is being written for the current branch or a waiting request.
pub fn of<R: Request>(
    is_writing: bool,
    scheduler: &Scheduler,
    common: &Common<R>,
    cx: &Context,
) -> Status {
    let (branches, rules) = (&common.branches, common.rules(cx));
    let (in_force, waiting) =
        (branches.checkpoint_in_force(), branches.waiting_summary(cx.catalog));
    let is_restored = scheduler.is_restored(branches);
    let summary = match waiting.as_ref().map(|checkpoint| checkpoint.state) {
        _ if is_writing => SummaryState::Writing,
        Some(CheckpointState::Held) => SummaryState::Held,
        Some(_) => SummaryState::Ready,
        None if is_restored => SummaryState::Restored,
        None if cx.is_off() => SummaryState::Off,
        None if in_force.is_some() => SummaryState::InForce,
        None => SummaryState::None,
    };
    let threshold = match branches.current().zip(branches.last_step()) {
        Some((branch, step)) if rules.summaries => Some(match is_restored {
            true => branch.size().window_threshold(&step),
            false => branch.size().threshold(&step, rules.threshold),
        }),
        _ => None,
    };
    let Stats { last_used, client_tokens, outgrown, trigger, swaps, pauses } = common.stats;
    Status {
        last_used,
        sent_tokens: branches.last_step().map_or(0, |step| step.context),
        client_tokens,
        threshold,
        outgrown,
        summary,
        in_force,
        view: branches.current().map_or(RAW, |branch| branch.view().serial),
        waiting: waiting.map(|checkpoint| checkpoint.key),
        summary_wanted: scheduler.is_summary_wanted(),
        trigger,
        swaps,
        pauses,
    }
}
