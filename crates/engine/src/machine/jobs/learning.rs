//! What the reply to a job's request shows of the upstream.

use super::job::{Job, JobStage};
use crate::event::Notice;
use crate::learned::Feature;
use crate::machine::common::Common;
use crate::machine::context::Context;
use crate::machine::input::{Draft, SummaryFailure};
use crate::quirks::Quirk;
use crate::request::Request;

/// The upstream has taken the job's request, so the job's last change of form was what it needed.
/// That finding holds even if the job is dropped.
pub(super) fn learn_from_acceptance<R: Request>(
    job: &mut Job<R>,
    common: &mut Common<R>,
    cx: &mut Context,
) {
    if let JobStage::Asking(progress) = &mut job.stage {
        progress.has_output = true;
    }
    let (account, tried) = (job.plan.request.facts().account, &job.tried);
    if tried.optional_fields_rejected {
        cx.quirks.learn(account, Quirk::OptionalFieldsRejected, cx.now);
    }
    if tried.roles_rejected {
        cx.quirks.learn(account, Quirk::RolesAlternate, cx.now);
    }
    if tried.signed_rejected && job.plan.max_text_bytes.is_none() {
        common.learn(account, Quirk::SignedRejected, Notice::SignedNotOffered, cx);
    }
}

/// A draft shows whether the upstream signs summaries, and whether this form reads the cache.
pub(super) fn learn_from_draft<R: Request + Clone>(
    job: &Job<R>,
    draft: &Draft,
    common: &mut Common<R>,
    cx: &mut Context,
) {
    let (facts, signed) = (job.plan.request.facts(), job.plan.signed);
    if draft.signed {
        cx.quirks.limits.handle_support(Feature::SignedSummary, facts, true, cx.now);
    }
    cx.quirks.learn(facts.account, Quirk::Served, cx.now);
    let missed_cache = job.is_cached && job.made_under().is_some() && !draft.read_cache();
    if missed_cache
        && cx.quirks.learn(facts.account, Quirk::MissedCache { signed }, cx.now)
        && signed
    {
        common.effects.notify(Notice::SignedMissedCache);
    }
}

/// Returns true if the job's request failed only because a client's request ran beside it.
pub(super) fn learn_from_failure<R: Request>(
    job: &Job<R>,
    failure: &SummaryFailure,
    common: &mut Common<R>,
    cx: &mut Context,
) -> bool {
    let facts = job.plan.request.facts();
    match failure {
        SummaryFailure::NotSigned => {
            let is_news =
                cx.quirks.limits.handle_support(Feature::SignedSummary, facts, false, cx.now);
            if cx.quirks.learn(facts.account, Quirk::SignedRejected, cx.now) || is_news {
                common.effects.notify(Notice::SignedNotOffered);
            }
            false
        }
        SummaryFailure::Rejected(rejection, _) => {
            let collided = job.is_overlapped
                && !job.tried.collision
                && common.detect_collision(facts, rejection.cause, job.plan.tokens, cx);
            common.handle_own_rejection(facts.account, rejection, cx);
            collided
        }
        _ => false,
    }
}
