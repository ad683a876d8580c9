//! What comes out of a [`Machine`](super::Machine).

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use config::models::Prices;
use conversation::Digest;
use jiff::Timestamp;

use super::Rejection;
use crate::catalog::{Checkpoint, Match};
use crate::cost::{Lifetime, RequestMetrics};
use crate::event::{EventKind, SummaryState};
use crate::problem::{Problem, ProblemKind};
use crate::view::{ResolvedView, ViewPlan};

/// Later requests have higher ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId(pub(super) u64);

/// The next step for a request of the client's.
#[derive(Clone, Debug)]
pub enum Next {
    /// Read the messages that this stored view inserts, and call `handle_view`.
    Load(Digest),
    /// Write the messages that a new view inserts, store them if the plan says so, and call
    /// `handle_view`.
    Build(ViewPlan),
    /// Send it in this view, and call `handle_reply` or `handle_rejection`.
    Send { view: ResolvedView, delay: Option<Duration> },
    /// Send only the messages from this index on, hang up once the upstream has taken them, and
    /// call `handle_probe`.
    Probe { cut: usize },
    /// Store the text of the checkpoint `from` once more under `copy`, and call `handle_copy`.
    Copy { from: Digest, copy: Arc<Checkpoint> },
    /// Store this checkpoint with the text of `base`, if there is one, and a note that messages are
    /// left out. Then call `handle_omission`.
    Omit { base: Option<Digest>, checkpoint: Arc<Checkpoint> },
    /// Wait for [`Effect::Wake`], and call `poll_request`.
    Wait,
    /// Answer the client's compaction with this summary and the messages after it, and call
    /// `handle_answer`.
    Answer(Match),
    /// Give the client the upstream's last error.
    PassError,
    /// Give the client this error of a summary that its request needs. The client will retry.
    PassSummaryError(Rejection),
    /// Give the client an error of our own.
    Refuse(LocalError),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalError {
    /// The client is to try again, which takes it to the next gateway.
    Stopping,
    /// The request exceeds this window. That makes the client compact its history.
    TooLong { window: u64 },
}

/// The next step for a summary job.
#[derive(Clone, Debug)]
pub enum JobStep<R> {
    /// Send this request, and call `handle_summary`. Report the reply's start with
    /// `handle_summary_accepted`, and each part with `handle_summary_progress`. Drop the request,
    /// and call `poll_job`, once `is_asking` is false.
    Ask(SummaryPlan<R>),
    /// Wait for [`Effect::Wake`], and call `poll_job`.
    Wait,
    /// Store the last draft under this checkpoint, and call `handle_stored`.
    Store(Arc<Checkpoint>),
    Done,
}

/// One request for a summary of the first `count` messages of `request`.
#[derive(Clone, Debug)]
pub struct SummaryPlan<R> {
    pub request: R,
    pub view: SummaryView,
    pub count: usize,
    /// The estimated size of its prompt.
    pub tokens: u64,
    pub trigger: Trigger,
    pub focus: Option<String>,
    pub signed: bool,
    /// Leave out media, and the middle of texts that are longer than this many bytes.
    pub max_text_bytes: Option<usize>,
    pub omit_optional_fields: bool,
    /// Repeat the last reply, refuse its tool calls, and ask again.
    pub refuse_calls: bool,
    /// Put a reply before the instructions, for a chat template whose roles must alternate.
    pub alternate_roles: bool,
    /// The window to which the summary's length is scaled: the model's, or less if the client's
    /// own limit suggests that.
    pub window: u64,
    /// Hang up as soon as the reply is not a signed summary, since the upstream may not know them.
    pub is_trial: bool,
}

#[derive(Clone, Debug)]
pub enum SummaryView {
    /// The view that the client's request went in, so that the cache serves it.
    Sent(ResolvedView),
    /// The text form of this summary, or the full history, without thinking.
    Text(Option<Match>),
}

/// A request that reads the cache of `request`.
#[derive(Clone, Debug)]
pub struct WarmPlan<R> {
    pub request: R,
    pub view: ResolvedView,
    pub omit_optional_fields: bool,
}

/// Work for the caller that belongs to no request's own steps.
#[derive(Clone, Debug)]
pub enum Effect<R> {
    /// Wait for a free slot while `is_queued` holds, and then call `poll_job`.
    StartSummary(JobId),
    /// Send it, and call `handle_warming`.
    KeepWarm(WarmPlan<R>),
    /// Something has changed for a request or a job that waits.
    Wake,
    /// Archive the first `count` messages.
    Archive {
        request: R,
        count: usize,
    },
    /// The history of this request starts with the client's summary of what was archived before.
    LinkArchive(R),
    /// This request is the first to carry the summary.
    Swapped {
        request: R,
        checkpoint: Arc<Checkpoint>,
    },
    /// The catalog's checkpoint with this key has changed, or its view has gone. Store that.
    SyncCatalog(Digest),
    /// Store [`Machine::persisted`](super::Machine::persisted) now, and that the session uses these
    /// checkpoints and views. Other changes may wait a second.
    Persist {
        uses: Vec<Digest>,
    },
    Emit(EventKind),
    /// The conversation has this problem, until it is [resolved](Self::Resolved).
    Problem(Problem),
    Resolved(ProblemKind),
}

/// What the ledger needs to know of a request that has ended.
#[derive(Clone, Copy, Debug)]
pub struct RequestReport {
    /// How long it waited for a summary.
    pub waited: Duration,
    /// A step of the conversation ran beside it, so the session did not stand still for it.
    pub ran_in_background: bool,
    pub metrics: RequestMetrics,
}

#[derive(Clone, Debug)]
pub enum HookResult<R> {
    Proceed,
    /// Hold the prompt back, and ask whether this held summary is to be used.
    Offer(Arc<Checkpoint>),
    /// The model wrote the client's summary of this request, so give it the user's words again.
    Restate(R),
    /// Tell the client to put its compaction off.
    Defer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommandResult {
    /// A summary of this many tokens has started.
    Started(u64),
    AlreadyStarted,
    Ready,
    /// There is no request in memory to make a summary from, so it starts with the next.
    Deferred,
    /// The next request goes in an earlier view. Its size is unknown with no request in memory.
    Restoring(Option<RestoreTarget>),
    /// A summary that was being written, or waited to be used, is dropped.
    Dropped,
    NothingToDrop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RestoreTarget {
    pub in_full: bool,
    pub tokens: u64,
    pub prices: Option<Prices>,
    pub cache_lifetime: Option<Lifetime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("this session has sent nothing yet, so there is nothing to summarise")]
    NothingSent,
    #[error("there is nothing to restore: this session's full history is being sent")]
    NothingToRestore,
    #[error(
        "no part of this session was left unsummarised; `pauseless compact` summarises what is new"
    )]
    NothingOmitted,
    #[error(
        "no earlier view of this session leaves room in the window; `pauseless recall` finds what \
         was summarised"
    )]
    NoRoom,
}

/// The state of the branch that was answered last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub last_used: Timestamp,
    pub sent_tokens: u64,
    /// The estimated size of the client's own history.
    pub client_tokens: u64,
    pub threshold: Option<u64>,
    /// The client's history would not fit without the gateway.
    pub outgrown: bool,
    pub summary: SummaryState,
    /// The checkpoint of the last request, and the one that waits to be used.
    pub in_force: Option<Digest>,
    pub waiting: Option<Digest>,
    /// The user has asked for a summary that starts with the next request.
    pub summary_wanted: bool,
    pub trigger: Option<Trigger>,
    pub swaps: u32,
    pub pauses: u32,
}
