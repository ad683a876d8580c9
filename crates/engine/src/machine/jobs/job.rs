//! One summary job: what it covers, what it waits for, and the forms that it falls back on.

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::{BYTES_PER_TOKEN, Cause, Digest, Unusable};
use jiff::Timestamp;

use super::prerequisites::Prerequisites;
use crate::catalog::{Checkpoint, CheckpointState, Match, Source};
use crate::history::HistoryIndex;
use crate::machine::context::Context;
use crate::machine::coverage::Coverage;
use crate::machine::input::{Draft, SummaryFailure};
use crate::machine::output::{JobId, RequestId, SummaryPlan, SummaryView};
use crate::request::{Rejection, Request};
use crate::time::elapsed;

pub(super) struct Job<R> {
    pub id: JobId,
    /// The request that is being sent, or is to be sent next.
    pub plan: SummaryPlan<R>,
    pub purpose: Purpose,
    /// The key of the turn after the cut. `None` while the reply to `awaits_reply` is arriving.
    pub key: Option<Digest>,
    pub awaits_reply: Option<RequestId>,
    /// The prompt cache should serve the job's request.
    pub is_cached: bool,
    /// A client's request has been at the upstream beside the job's last request.
    pub is_overlapped: bool,
    pub started: Timestamp,
    pub stage: JobStage,
    pub prerequisites: Prerequisites,
    pub tried: Tried,
}

/// What a job's summary is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// The summary is to be swapped in, held, or given to the client's own compaction.
    Compaction,
    /// The summary is one piece of the rescue of this request.
    RescuePiece(RequestId),
    /// The summary is one piece of what `pauseless compact --all` has asked for.
    WholeHistoryPiece,
}

impl Purpose {
    pub fn rescued_request(self) -> Option<RequestId> {
        if let Self::RescuePiece(request) = self { Some(request) } else { None }
    }
}

pub(super) enum JobStage {
    /// Nothing has been sent yet.
    Queued,
    /// The last request was given up, and the next is yet to be sent.
    Retrying,
    Asking(Progress),
    /// The summary is written, and waits for its key.
    Written(Draft),
    Storing(Draft),
}

/// The troubles that a job has met so far. Each remedy is tried once.
#[derive(Default)]
pub(super) struct Tried {
    pub signed_rejected: bool,
    pub optional_fields_rejected: bool,
    pub roles_rejected: bool,
    pub outage: bool,
    pub collision: bool,
    pub silence: bool,
}

/// How far the reply to a job's request has come.
pub(super) struct Progress {
    /// How long no part of the reply has arrived, up to `measured_at`.
    pub silence: Duration,
    pub measured_at: Timestamp,
    pub reply_has_begun: bool,
    /// The model has begun to write. An error before that may be about the request's form.
    pub has_output: bool,
}

impl<R: Request + Clone> Job<R> {
    pub fn is_queued(&self) -> bool {
        matches!(self.stage, JobStage::Queued)
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.stage, JobStage::Asking(_))
    }

    /// Whether the job's summary would replace more than the first `cut` messages of this history.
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

    /// Whether the job's summary will serve this history once it is copied to new attachments.
    pub fn serves_dialogue(&self, history: &impl HistoryIndex, cut: usize) -> bool {
        let SummaryPlan { request, count, .. } = &self.plan;
        let own = Coverage::new(Digest::default(), request.history(), *count);
        own.and_then(|own| own.reattached_turn(history)).is_some_and(|turn| turn.start > cut)
    }

    /// The earlier summary that the job's summary continues.
    pub fn base(&self) -> Option<&Match> {
        self.plan.view.base()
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

    /// Notes that the job's request is sent now, and returns the plan for that request.
    pub fn ask(&mut self, now: Timestamp, cx: &Context) -> SummaryPlan<R> {
        // Another job may have found these quirks while this one waited.
        let account = self.plan.request.facts().account;
        self.plan.omit_optional_fields |= cx.quirks.omits_optional_fields(account, cx.now);
        self.plan.alternate_roles |= cx.quirks.needs_alternating_roles(account, cx.now);
        self.stage = JobStage::Asking(Progress {
            silence: Duration::ZERO,
            measured_at: now,
            reply_has_begun: false,
            has_output: false,
        });
        let SummaryPlan { count, tokens, signed, max_text_bytes, .. } = self.plan;
        let (job, made_under) = (self.id.0, self.made_under());
        tracing::debug!(job, count, tokens, signed, ?made_under, ?max_text_bytes, "asking");
        self.plan.clone()
    }

    /// Counts the time since the last tick as silence. Returns true if the silence is too long.
    pub fn count_silence(&mut self, now: Timestamp) -> bool {
        let JobStage::Asking(progress) = &mut self.stage else { return false };
        // A longer gap between two ticks is a jump of the clock, and no evidence of silence.
        progress.silence += elapsed(progress.measured_at, now).min(MAX_TICK);
        progress.measured_at = now;
        let limit = match (self.tried.silence, progress.reply_has_begun) {
            (true, _) => MAX_SILENCE_OF_RETRY,
            (false, true) => MAX_SILENCE_IN_REPLY,
            (false, false) => MAX_SILENCE_BEFORE_REPLY,
        };
        if progress.silence >= limit {
            tracing::warn!("a summary's request has been silent for {} s", limit.as_secs());
        }
        progress.silence >= limit
    }

    /// Changes the plan to one that may get past `failure`. Returns false if there is no such plan.
    pub fn fall_back(&mut self, failure: &SummaryFailure, window: u64) -> bool {
        match failure {
            SummaryFailure::Rejected(rejection, _) => self.fall_back_from(rejection, window),
            SummaryFailure::NotSigned => std::mem::take(&mut self.plan.signed),
            SummaryFailure::Unusable(Unusable::CalledTool) if !self.plan.signed => {
                !std::mem::replace(&mut self.plan.refuse_calls, true)
            }
            // Whether a signed summary keeps to a form is up to the API, so the second try is text.
            SummaryFailure::Unusable(Unusable::Empty) => {
                self.plan.signed = false;
                !std::mem::replace(&mut self.plan.stresses_form, true)
            }
            SummaryFailure::Silent => !std::mem::replace(&mut self.tried.silence, true),
            _ => false,
        }
    }

    fn fall_back_from(&mut self, rejection: &Rejection, window: u64) -> bool {
        let base = self.base().cloned();
        let had_begun = matches!(&self.stage, JobStage::Asking(progress) if progress.has_output);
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

    /// The checkpoint for the job's draft. `turn` is the key of the turn after the cut.
    pub fn checkpoint(&self, turn: Digest, draft: &Draft, cx: &mut Context) -> Arc<Checkpoint> {
        let SummaryPlan { request, count, tokens, trigger, .. } = &self.plan;
        let omitted_tokens = self.base().map_or(0, |base| base.checkpoint.omitted_tokens);
        let source = Source::new(request.history(), *count, turn);
        Arc::new(Checkpoint {
            key: source.key_with_omission(omitted_tokens),
            source,
            serial: cx.catalog.next_serial(),
            made_under: self.made_under(),
            signed: draft.signed,
            state: match trigger {
                Trigger::Idle => CheckpointState::Held,
                _ => CheckpointState::Active,
            },
            trigger: *trigger,
            created: cx.now,
            covered_tokens: *tokens,
            inserted_tokens: draft.inserted_bytes / BYTES_PER_TOKEN,
            omitted_tokens,
            dollars: request.facts().model.prices.map(|prices| draft.usage.dollars(&prices)),
        })
    }
}

/// Texts that are shortened to this many bytes are not shortened further.
const MIN_CLIP_BYTES: usize = 4_000;
const MAX_SILENCE_BEFORE_REPLY: Duration = Duration::from_mins(2);
/// A signed summary may send nothing while it is written, so a reply that has begun gets as long
/// as the client gives its own requests.
const MAX_SILENCE_IN_REPLY: Duration = Duration::from_mins(5);
/// The retry of a silent request gets longer, in case the upstream is only slow.
const MAX_SILENCE_OF_RETRY: Duration = Duration::from_mins(10);
const MAX_TICK: Duration = Duration::from_mins(1);
