//! The events and results that go into a machine.

use std::time::Duration;

use conversation::quota::Allowance;
use conversation::{Cause, Digest, Unusable};

use crate::cost::Usage;
use crate::problem::Quoted;
use crate::request::Rejection;

/// What the reply to a client's request has shown so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyEvent {
    /// The upstream has taken the request. A subscription says how much of its limits is used.
    Accepted(Option<Allowance>),
    /// The size of the prompt, in tokens.
    Usage(u64),
    /// The reply has ended with no usage, or with this count of its prompt, which
    /// [cannot be true](crate::view::ResolvedView::can_have_tokens).
    Uncounted(Option<u64>),
    /// An error with this cause has ended the reply half way.
    Broken(Cause),
    /// The prompt and the reply have filled the window, which ended the reply.
    CutByWindow,
}

/// How a request ended. The digest is the fingerprint of the whole reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client owes a tool's result, so the conversation is sure to go on.
    ToolCall(Digest),
    TurnOver(Digest),
    /// The request drew an error, or the client hung up.
    Failed,
}

impl Ending {
    pub(super) fn fingerprint(self) -> Option<Digest> {
        match self {
            Self::ToolCall(fingerprint) | Self::TurnOver(fingerprint) => Some(fingerprint),
            Self::Failed => None,
        }
    }
}

/// What the caller reports of a summary job, besides the results of its request and of storing it.
#[derive(Clone, Debug, PartialEq)]
pub enum JobEvent {
    /// The user's hooks that the job started have ended. The job itself may have ended before.
    HooksEnded(HookOutput),
    SlotAcquired,
    ServerAcquired,
    /// The model has begun to write in reply to the job's request.
    Accepted,
}

/// What the user's hooks have said before a summary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookOutput {
    /// A hook has forbidden the summary.
    pub blocks: bool,
    /// The text that the hooks add to the summary's instructions.
    pub instructions: String,
}

/// A summary that the model has written. Its text stays with the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draft {
    pub signed: bool,
    /// The size of the summary and the carried state together.
    pub inserted_bytes: u64,
    pub usage: Usage,
}

impl Draft {
    /// Whether the prompt cache served at least half of the summary's request.
    pub(super) fn read_cache(&self) -> bool {
        self.usage.cache_read >= self.usage.context() / 2
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SummaryFailure {
    /// The string is the upstream's message, masked and without any text of the conversation.
    #[error("the request drew a {}{}{}", .0.status, advice(.0.cause), Quoted(.1))]
    Rejected(Rejection, String),
    #[error(transparent)]
    Unusable(#[from] Unusable),
    /// The upstream ignored the request for a signed summary, and went on with the conversation.
    #[error("the reply held no summary")]
    NotSigned,
    #[error("the upstream stayed silent")]
    Silent,
    #[error("a hook of yours blocked it")]
    Blocked,
    #[error("it would save too little")]
    SavesLittle,
    #[error("{0}")]
    Storage(String),
    #[error("a fault in pauseless")]
    Panicked,
    #[error("the upstream rejected it in every form")]
    Unsendable,
}

impl SummaryFailure {
    /// What the user can do about the failure. `None` for a failure that the user has chosen.
    pub(super) fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Blocked => return None,
            Self::Unusable(_) | Self::NotSigned => {
                "`pauseless compact` tries again; if this model cannot write one, use a stronger \
                 one, or type /compact"
            }
            Self::SavesLittle => "the next one starts when the context has grown",
            Self::Storage(_) => "`pauseless doctor` checks the storage",
            _ => "it is tried again later, or now with `pauseless compact`",
        })
    }

    /// Whether the failure is an error that names no cause, and so may mean "too long".
    pub(super) fn is_unexplained(&self) -> bool {
        matches!(self, Self::Rejected(rejection, _) if rejection.is_unexplained())
    }
}

fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::Unauthorized => ", so the next waits for the client's next token",
        Cause::Limit => ", a limit",
        Cause::TooLong(_) | Cause::TooLarge => ", too long",
        _ => "",
    }
}

/// The result of a keep-warm request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warming {
    Served(Usage),
    Rejected(Rejection),
    /// The model wrote a reply, although the request asked for none.
    Ignored,
    /// The request could not be made, or its reply had no usage.
    Failed,
}

/// What the client's hooks report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Started,
    /// The client is about to compact by itself.
    Compacting {
        /// The silence after which this client compacts because it is idle, if it ever does.
        idle_silence: Option<Duration>,
    },
    /// The client has replaced its history with a summary.
    Compacted,
    Prompt,
    /// The user did something that sends no request.
    UserAction,
    /// The session has ended, or its client is gone.
    Closed,
}

/// What the user asks of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Compact {
        focus: Option<String>,
    },
    /// Summarise the whole history, including the part that was omitted.
    CompactAll,
    Restore,
    /// Turn down the idle summary that is held or still to come.
    Decline,
    /// Drop the summary that is on its way, because compaction was turned off.
    Withdraw,
}
