//! The steps, effects and answers that come out of a machine.

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use config::models::Prices;
use conversation::Digest;
use jiff::Timestamp;

use crate::catalog::{Checkpoint, Match};
use crate::cost::{Lifetime, RequestMetrics};
use crate::event::{EventKind, SummaryState};
use crate::problem::{Problem, ProblemKind};
use crate::request::Rejection;
use crate::server::ServedModel;
use crate::view::{ResolvedView, ViewPlan};

/// Names a client's request within its conversation. Later requests have higher ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId(pub(super) u64);

/// The caller's next step for a client's request.
#[derive(Clone, Debug)]
pub enum Next {
    /// Read the messages that this stored view inserts, and call `handle_view`.
    Load(Digest),
    /// Write the messages that a new view inserts, store them if the plan says so, and call
    /// `handle_view`.
    Build(ViewPlan),
    /// Send the request in this view, and call `handle_reply` or `handle_rejection`.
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
    /// A summary that the request needs has drawn this error. Give it to the client, which retries.
    PassSummaryError(Rejection),
    /// Give the client an error that the gateway makes.
    Refuse(LocalError),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalError {
    /// The gateway is stopping. The client's retry goes to the next gateway.
    Stopping,
    /// The request exceeds this window. The error makes the client compact its history.
    TooLong { window: u64 },
}

/// The caller's next step for a summary job, in the order in which a job meets them.
///
/// Each step is given once. While the caller works on a step, it calls `poll_job` at each
/// [`Effect::Wake`]. Any answer but [`Wait`](Self::Wait) cancels that work and takes its place.
#[derive(Clone, Debug)]
pub enum JobStep<R> {
    /// Start the user's hooks that come before a summary, and call `poll_job`. The hooks run to
    /// their end whatever becomes of the job. Report that with `JobEvent::HooksEnded`.
    RunHooks { trigger: Trigger, focus: Option<String> },
    /// Wait for one of the gateway's slots for background summaries, report
    /// `JobEvent::SlotAcquired`, and call `poll_job`.
    AcquireSlot,
    /// Wait until the job has this serial server to itself, report `JobEvent::ServerAcquired`, and
    /// call `poll_job`.
    AcquireServer(ServedModel),
    /// Send this request, and call `handle_summary`. Meanwhile report `JobEvent::Accepted`, and
    /// call `handle_summary_progress` for each part of the reply.
    Ask(SummaryPlan<R>),
    /// Store the last draft under this checkpoint, and call `handle_stored`. Nothing cancels this
    /// step.
    Store(Arc<Checkpoint>),
    /// The job has no new step. Wait for [`Effect::Wake`], and call `poll_job`.
    Wait,
    /// The job has ended.
    Done,
}

/// One request for a summary of the first `count` messages of `request`.
#[derive(Clone, Debug)]
pub struct SummaryPlan<R> {
    pub request: R,
    pub view: SummaryView,
    pub count: usize,
    /// The estimated size of the summary request's prompt.
    pub tokens: u64,
    pub trigger: Trigger,
    /// What the user wants the summary to dwell on.
    pub focus: Option<String>,
    /// The text that the user's hooks add to the instructions.
    pub hook_instructions: String,
    pub signed: bool,
    /// Leave out media, and the middle of texts that are longer than this many bytes.
    pub max_text_bytes: Option<usize>,
    pub omit_optional_fields: bool,
    /// Repeat the last reply, refuse its tool calls, and ask again.
    pub refuse_calls: bool,
    /// The last reply lacked the summary's tags, so the instructions stress them.
    pub stresses_form: bool,
    /// The checkpoint whose findings the history has inherited, for a view with no summary of ours.
    pub inherited: Option<Digest>,
    /// Put a reply before the instructions, for a chat template whose roles must alternate.
    pub alternate_roles: bool,
    /// The window to which the summary's length is scaled: the model's window, or less if the
    /// client compacts well below that.
    pub window: u64,
    /// The upstream may not know signed summaries, so hang up as soon as the reply is not one.
    pub is_trial: bool,
}

/// The view of the history from which a summary is made.
#[derive(Clone, Debug)]
pub enum SummaryView {
    /// The view that the client's request went in, so that the cache serves the summary's request.
    Sent(ResolvedView),
    /// The text form of this summary, or else the full history, without thinking.
    Text(Option<Match>),
}

impl SummaryView {
    /// The earlier summary that a summary of this view continues.
    pub fn base(&self) -> Option<&Match> {
        match self {
            Self::Sent(view) => view.base(),
            Self::Text(base) => base.as_ref(),
        }
    }
}

/// A request that reads the cache of `request`.
#[derive(Clone, Debug)]
pub struct WarmPlan<R> {
    pub request: R,
    pub view: ResolvedView,
    pub omit_optional_fields: bool,
}

/// Work for the caller that is no step of a request or a job.
#[derive(Clone, Debug)]
pub enum Effect<R> {
    /// Start a task for this job, whose first step comes from `poll_job`.
    StartSummary(JobId),
    /// Send this keep-warm request, and call `handle_warming`.
    KeepWarm(WarmPlan<R>),
    /// Something has changed for a request or a job, so each should be polled.
    Wake,
    Archive(Archival<R>),
    /// The history of this request starts with the client's summary of what was archived before.
    LinkArchive(R),
    /// This request is the first to carry the summary.
    Swapped {
        request: R,
        checkpoint: Arc<Checkpoint>,
    },
    /// The catalog's checkpoint with this key has changed, or its view with this key has gone.
    /// Store that change.
    SyncCatalog(Digest),
    /// Store the machine's persisted state now, and that the session uses these checkpoints and
    /// views. Without this effect, a change may wait a second to be stored.
    Persist {
        uses: Vec<Digest>,
    },
    /// Announce this event to the user, the log and the user's own command.
    Emit(EventKind),
    /// The conversation has this problem, until it is [resolved](Self::Resolved).
    Problem(Problem),
    /// The conversation no longer has a problem of this kind.
    Resolved(ProblemKind),
}

/// The messages of one request that are to be archived.
#[derive(Clone, Debug)]
pub struct Archival<R> {
    pub request: R,
    /// How many of the request's first messages are archived.
    pub count: usize,
    /// The key of the turn that follows those messages, if it is known.
    pub next_turn: Option<Digest>,
    /// The request's upstream is known to have had the messages from this index on.
    pub sent_from: Option<usize>,
    pub appendix: Option<Appendix>,
}

/// Text that the request's upstream wrote, and that is archived after the messages.
#[derive(Clone, Copy, Debug)]
pub enum Appendix {
    /// The reply that has just ended the turn.
    Reply,
    /// The findings of the checkpoint with this key.
    Findings(Digest),
}

impl<R> Archival<R> {
    /// The first `count` messages of a request, with no claim that any upstream has had them.
    pub fn new(request: R, count: usize) -> Self {
        Self { request, count, next_turn: None, sent_from: None, appendix: None }
    }
}

/// What the ledger needs to know of a request that has ended.
#[derive(Clone, Copy, Debug)]
pub struct RequestReport {
    /// How long the request waited for a summary.
    pub waited: Duration,
    /// A step of the conversation ran beside the request, so the session did not stand still.
    pub ran_in_background: bool,
    pub metrics: RequestMetrics,
}

/// What a hook is to tell its client.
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
    /// No request is in memory to make a summary from, so the summary starts with the next request.
    Deferred,
    /// The next request goes in an earlier view. With no request in memory, its size is unknown.
    Restoring(Option<RestoreTarget>),
    /// A summary that was being written, or waited to be used, is dropped.
    Dropped,
    NothingToDrop,
}

/// The view that a restore goes back to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RestoreTarget {
    pub in_full: bool,
    pub tokens: u64,
    pub prices: Option<Prices>,
    pub cache_lifetime: Option<Lifetime>,
}

/// Why a command cannot be carried out.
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

/// The state of a conversation's current branch.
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
    /// The key of the checkpoint that the last step carried.
    pub in_force: Option<Digest>,
    /// The serial of the view that the last step went in.
    pub view: u64,
    /// The key of the checkpoint that waits to be used.
    pub waiting: Option<Digest>,
    /// The user has asked for a summary that starts with the next request.
    pub summary_wanted: bool,
    pub trigger: Option<Trigger>,
    pub swaps: u32,
    pub pauses: u32,
}
