//! What happens to a conversation. An event is a notice in the client, a line in the log and the
//! input of the user's own command, so it never holds conversation text.

use std::fmt;

use config::compaction::Trigger;
use config::units::{Dollars, Tokens};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum EventKind {
    Approaching {
        context: u64,
        threshold: u64,
    },
    Started {
        trigger: Trigger,
        context: u64,
    },
    Ready {
        trigger: Trigger,
        seconds: u64,
    },
    Held {
        trigger: Trigger,
        context: u64,
    },
    Swapped {
        trigger: Trigger,
        before: u64,
        after: u64,
        saved_dollars: Option<f64>,
    },
    Failed {
        trigger: Trigger,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        remedy: Option<String>,
    },
    /// The history is no longer the one that was summarised, from this message on if known.
    NoLongerFits {
        message: Option<usize>,
    },
    Restored {
        context: u64,
        in_full: bool,
    },
    /// A request did not fit, and waited for a summary.
    Paused {
        trigger: Trigger,
        seconds: u64,
    },
    /// The client compacted its own history.
    ClientCompacted {
        trigger: Trigger,
        instant: bool,
    },
    /// Anything else that the user should know.
    Note {
        text: String,
        /// The notice that the text was made from, if a state machine raised it.
        #[serde(skip)]
        notice: Option<Notice>,
    },
}

impl EventKind {
    pub fn note(text: String) -> Self {
        Self::Note { text, notice: None }
    }

    pub fn trigger(&self) -> Option<Trigger> {
        match self {
            Self::Started { trigger, .. }
            | Self::Ready { trigger, .. }
            | Self::Held { trigger, .. }
            | Self::Swapped { trigger, .. }
            | Self::Failed { trigger, .. }
            | Self::Paused { trigger, .. }
            | Self::ClientCompacted { trigger, .. } => Some(*trigger),
            _ => None,
        }
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Approaching { context, threshold } => write!(
                f,
                "context at {}; a background summary starts at about {}",
                Tokens(context),
                Tokens(threshold)
            ),
            Self::Started { trigger, context } => {
                write!(f, "summarising the first {} in the background ({trigger})", Tokens(context))
            }
            Self::Ready { trigger, seconds } => {
                write!(
                    f,
                    "summary ready after {seconds} s ({trigger}); the next request carries it"
                )
            }
            Self::Held { trigger, context } => write!(
                f,
                "summary of {} held ({trigger}), for use if the cache expires before you return; \
                 `pauseless decline` turns it down",
                Tokens(context)
            ),
            Self::Swapped { trigger, before, after, saved_dollars } => {
                let sizes = format!("{} → {}", Tokens(before), Tokens(after));
                match before.checked_sub(after).filter(|saved| *saved > 0) {
                    Some(saved) => {
                        write!(f, "context down {}%, {sizes}", (saved * 100 + before / 2) / before)?
                    }
                    None => write!(f, "summary swapped in, {sizes}")?,
                }
                write!(f, " ({trigger})")?;
                if let Some(dollars) = saved_dollars.map(Dollars) {
                    write!(f, "; the cache had expired, so this saved about {dollars}")?;
                }
                match trigger {
                    Trigger::Idle => write!(f, "; /pauseless:restore brings back the full history"),
                    _ => Ok(()),
                }
            }
            Self::Failed { trigger, ref reason, ref remedy } => {
                write!(f, "summary failed ({trigger}): {reason}; the history is unchanged")?;
                remedy.as_ref().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
            }
            Self::NoLongerFits { message } => {
                write!(f, "the summary no longer fits: the history changed")?;
                message.map_or(Ok(()), |index| write!(f, " at message {index}"))
            }
            Self::Restored { context, in_full } => write!(
                f,
                "history restored {}, {}",
                if in_full { "in full" } else { "as far as fits the window" },
                Tokens(context)
            ),
            Self::Paused { trigger, seconds } => {
                write!(f, "a request waited {seconds} s for a summary ({trigger})")
            }
            Self::ClientCompacted { trigger, instant } => write!(
                f,
                "the agent's own compaction was {} ({trigger})",
                if instant { "answered from a ready summary" } else { "passed on to the model" }
            ),
            Self::Note { ref text, .. } => f.write_str(text),
        }
    }
}

/// What the machine has to tell the user besides the events that have a trigger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    SignedNotOffered,
    SignedMissedCache,
    SignedSentAsText,
    TailThinkingDropped,
    OrphanedThinking,
    /// The provider has refused three of the gateway's own requests in a row.
    Halted,
    ReplyBrokeOff,
    /// A keep-warm request was answered like any other.
    KeepWarmIgnored,
    /// A request failed because one of the gateway's ran beside it.
    Collided,
    /// An error that named no cause is taken for "too long", since a smaller request passed.
    InferredTooLong {
        status: u16,
        tokens: u64,
    },
    /// This many tokens of the history are left unsummarised. Summarising all costs about `dollars`.
    Omitted {
        tokens: u64,
        dollars: Option<f64>,
    },
    /// The client's own history has this share of the largest body that the gateway takes.
    NearBodyLimit {
        percent: u8,
        compacts: bool,
    },
    /// A new gateway has no request of an open session from which to make its own.
    Restarted {
        summary_wanted: bool,
    },
}

impl From<Notice> for EventKind {
    fn from(notice: Notice) -> Self {
        Self::Note { text: notice.to_string(), notice: Some(notice) }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match *self {
            Self::SignedNotOffered => {
                "the upstream offers no signed summaries, so they are written as text"
            }
            Self::SignedMissedCache => {
                "the signed summary did not read the cache, so the next is asked for as text"
            }
            Self::SignedSentAsText => {
                "the upstream rejected the signed summary, so it goes as text"
            }
            Self::TailThinkingDropped => {
                "the upstream rejected thinking from before the swap, so that is left out"
            }
            Self::OrphanedThinking => {
                "earlier thinking no longer fits the history, and is left out"
            }
            Self::Halted => {
                "the provider keeps refusing the gateway's own requests, so they stop for six hours \
                 and the agent compacts by itself; `pauseless compact` tries again"
            }
            Self::ReplyBrokeOff => {
                "the reply broke off, so the summary starts again with the next request"
            }
            Self::KeepWarmIgnored => {
                "the upstream answered a keep-warm read with a whole reply, so none is sent there \
                 any more"
            }
            Self::Collided => {
                "the upstream cannot run a summary beside the agent's request, so from now on they \
                 take turns, and a request may wait for a summary"
            }
            Self::InferredTooLong { status, tokens } => {
                write!(
                    f,
                    "the upstream answers {status} at about {} and takes a smaller request, so that \
                     is taken for \"too long\" in this session; ",
                    Tokens(tokens)
                )?;
                "`models.ID.window` sets the model's window for all sessions"
            }
            Self::Omitted { tokens, dollars } => {
                write!(
                    f,
                    "about {} of this session's older history are not summarised; the dialogue is \
                     carried, and `recall` finds the rest; `pauseless compact --all` summarises all \
                     of it",
                    Tokens(tokens)
                )?;
                return dollars
                    .map_or(Ok(()), |it| write!(f, ", for about {} at API rates", Dollars(it)));
            }
            Self::NearBodyLimit { percent, compacts } => {
                write!(f, "the agent's own history is at {percent}% of what the gateway takes; ")?;
                if compacts { "it is compacted now" } else { "run /compact soon" }
            }
            Self::Restarted { summary_wanted: false } => {
                "the gateway has restarted, so keeping the cache warm waits for this session's next \
                 request"
            }
            Self::Restarted { summary_wanted: true } => {
                "the gateway has restarted, so your summary and keeping the cache warm wait for this \
                 session's next request"
            }
        };
        f.write_str(text)
    }
}

/// Where a conversation's newest summary stands.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SummaryState {
    None,
    Writing,
    /// The next request carries the summary.
    Ready,
    /// The summary was written while idle, and is used only if the cache goes cold.
    Held,
    InForce,
    Restored,
    Off,
}

impl fmt::Display for SummaryState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "no summary",
            Self::Writing => "summarising",
            Self::Ready => "summary ready",
            Self::Held => "summary held",
            Self::InForce => "summary in force",
            Self::Restored => "history restored",
            Self::Off => "compaction off",
        })
    }
}
