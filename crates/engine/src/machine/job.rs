//! One summary job: what it covers, and the forms that it falls back on.

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::{BYTES_PER_TOKEN, Cause, Digest, Unusable};
use jiff::Timestamp;

use super::reattach::Coverage;
use super::{
    Context, Draft, JobId, Rejection, Request, RequestId, SummaryFailure, SummaryPlan, SummaryView,
};
use crate::catalog::{Checkpoint, CheckpointState, Match, Source};
use crate::history::HistoryIndex;

pub(super) struct Job<R> {
    pub id: JobId,
    /// The request that is being sent, or is to be sent next.
    pub plan: SummaryPlan<R>,
    /// The key of the turn after the cut. `None` while the reply to `awaits_reply` is arriving.
    pub key: Option<Digest>,
    pub awaits_reply: Option<RequestId>,
    /// The request that it is a piece of the rescue of.
    pub rescues: Option<RequestId>,
    /// It is a piece of the summary of a whole history that the user has asked for.
    pub is_whole_piece: bool,
    pub is_cached: bool,
    /// A request of the client's has been at the upstream beside its last request.
    pub is_overlapped: bool,
    pub started: Timestamp,
    pub stage: JobStage,
    pub tried: Tried,
}

pub(super) enum JobStage {
    /// Nothing has been sent yet.
    Queued,
    /// The last request was given up, and the next is yet to be sent.
    Retrying,
    Asking(Silence),
    /// The summary is written, and waits for its key.
    Written(Draft),
    Storing(Arc<Checkpoint>, Draft),
}

/// What a job has met so far. Each remedy is tried once.
#[derive(Default)]
pub(super) struct Tried {
    pub signed_rejected: bool,
    pub optional_fields_rejected: bool,
    pub roles_rejected: bool,
    pub outage: bool,
    pub collision: bool,
    pub silence: bool,
}

pub(super) struct Silence {
    pub length: Duration,
    pub measured_at: Timestamp,
    pub reply_has_begun: bool,
    /// The model has begun to write. An error before that may be about the request's form.
    pub has_output: bool,
}

impl<R: Request + Clone> Job<R> {
    /// Whether it would replace more than the first `cut` messages of this history.
    pub fn serves(&self, history: &impl HistoryIndex, cut: usize) -> bool {
        let mut turns = history.content_turns().rev().take_while(|turn| turn.start > cut);
        match self.key {
            Some(key) => turns.any(|turn| turn.key == key),
            None => {
                let end = self.plan.request.history().content_end();
                history.content_end() == end || turns.any(|turn| turn.before == end)
            }
        }
    }

    /// Whether it will serve this history once it is [copied](super::reattach).
    pub fn serves_dialogue(&self, history: &impl HistoryIndex, cut: usize) -> bool {
        let SummaryPlan { request, count, .. } = &self.plan;
        let own = Coverage::new(Digest::default(), request.history(), *count);
        own.and_then(|own| own.reattached_turn(history)).is_some_and(|turn| turn.start > cut)
    }

    pub fn base(&self) -> Option<&Match> {
        match &self.plan.view {
            SummaryView::Sent(view) => view.base(),
            SummaryView::Text(base) => base.as_ref(),
        }
    }

    /// The serial of the view whose very bytes are summarised, if there is one.
    pub fn made_under(&self) -> Option<u64> {
        match &self.plan.view {
            SummaryView::Sent(view)
                if self.plan.max_text_bytes.is_none()
                    && view.layout().start_index <= self.plan.count =>
            {
                Some(view.serial())
            }
            _ => None,
        }
    }

    /// Whether the summary is nearly as large as what it replaces, in bytes and in tokens.
    pub fn saves_little(&self, draft: &Draft) -> bool {
        let SummaryPlan { request, view, count, tokens, trigger, .. } = &self.plan;
        let history = request.history();
        let bytes = match view {
            SummaryView::Sent(view) => view.bytes(history, *count),
            SummaryView::Text(_) => 0,
        };
        let replaced = bytes.max((tokens * BYTES_PER_TOKEN).saturating_sub(history.head_weight()));
        draft.inserted_bytes > if *trigger == Trigger::Manual { replaced } else { replaced / 5 * 4 }
    }

    /// Changes the plan to one that may get past `failure`. Returns false if there is none.
    pub fn fall_back(&mut self, failure: &SummaryFailure, window: u64) -> bool {
        match failure {
            SummaryFailure::Rejected(rejection, _) => self.fall_back_from(rejection, window),
            SummaryFailure::NotSigned => std::mem::take(&mut self.plan.signed),
            SummaryFailure::Unusable(Unusable::CalledTool) if !self.plan.signed => {
                !std::mem::replace(&mut self.plan.refuse_calls, true)
            }
            SummaryFailure::Silent => !std::mem::replace(&mut self.tried.silence, true),
            _ => false,
        }
    }

    fn fall_back_from(&mut self, rejection: &Rejection, window: u64) -> bool {
        let base = self.base().cloned();
        let had_begun = matches!(&self.stage, JobStage::Asking(silence) if silence.has_output);
        let (plan, tried) = (&mut self.plan, &mut self.tried);
        let cut = base.as_ref().map_or(0, |base| base.cut);
        let has_media = plan.request.history().media_count(cut..plan.count) > 0;
        let has_optional = plan.request.facts().has_optional_fields && !plan.omit_optional_fields;
        tried.optional_fields_rejected = false;
        tried.roles_rejected = false;
        // A chat template that raises an error gives a 400 on some servers, and a 500 on others.
        let may_be_template = !plan.request.facts().served.is_vendor
            && !had_begun
            && matches!(
                (rejection.status, rejection.cause),
                (400, Cause::Invalid) | (500, Cause::Service)
            );
        match rejection.cause {
            _ if rejection.is_summary_outage() && !tried.outage => tried.outage = true,
            Cause::Compaction | Cause::Invalid if rejection.status == 400 && has_optional => {
                plan.omit_optional_fields = true;
                tried.optional_fields_rejected = true;
            }
            Cause::Compaction | Cause::Invalid if plan.signed => {
                plan.signed = false;
                tried.signed_rejected = rejection.status < 500;
            }
            Cause::Thinking | Cause::Compaction if matches!(plan.view, SummaryView::Sent(_)) => {
                plan.view = SummaryView::Text(base);
            }
            // Alternating roles lose nothing, so they are tried before the images are left out.
            _ if may_be_template && !plan.signed && !plan.alternate_roles => {
                plan.alternate_roles = true;
                tried.roles_rejected = rejection.status == 400;
            }
            // A 403 is about who asks, so leaving out images would only draw a second one.
            Cause::Invalid | Cause::TooLarge
                if has_media && rejection.status != 403 && plan.max_text_bytes.is_none() =>
            {
                plan.max_text_bytes = Some(usize::MAX);
            }
            Cause::TooLong(_) | Cause::TooLarge | Cause::NoRoomForOutput
                if plan.max_text_bytes.is_none_or(|bytes| bytes > MIN_CLIP_BYTES) =>
            {
                let shorter = plan.max_text_bytes.map_or(usize::MAX, |bytes| bytes / 8);
                plan.max_text_bytes = Some(shorter.min(window as usize));
            }
            _ => return false,
        }
        true
    }

    /// `turn` is the key of the turn after the cut.
    pub fn checkpoint(&self, turn: Digest, draft: &Draft, cx: &mut Context) -> Checkpoint {
        let SummaryPlan { request, count, tokens, trigger, .. } = &self.plan;
        let omitted_tokens = self.base().map_or(0, |base| base.checkpoint.omitted_tokens);
        let source = Source::new(request.history(), *count, turn);
        Checkpoint {
            key: source.key_with_omission(omitted_tokens),
            source,
            serial: cx.catalog.next_serial(),
            made_under: self.made_under(),
            signed: draft.signed,
            state: if *trigger == Trigger::Idle {
                CheckpointState::Held
            } else {
                CheckpointState::Active
            },
            trigger: *trigger,
            created: cx.now,
            covered_tokens: *tokens,
            inserted_tokens: draft.inserted_bytes / BYTES_PER_TOKEN,
            omitted_tokens,
            dollars: request.facts().model.prices.map(|prices| draft.usage.dollars(&prices)),
        }
    }
}

const MIN_CLIP_BYTES: usize = 4_000;
