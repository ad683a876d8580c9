//! What happens to a conversation. An event is a notice in Claude Code, a line in the log and the
//! input of the user's own command, so it never holds conversation text.

use std::fmt;

use config::compaction::Trigger;
use config::units::{Dollars, Tokens};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Event {
    pub time: Timestamp,
    pub session: String,
    pub agent: Option<String>,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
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
    },
}

impl EventKind {
    /// Masks the free text, which may quote an upstream's error.
    pub fn masked(mut self) -> Self {
        if let Self::Failed { reason: text, .. } | Self::Note { text } = &mut self {
            *text = mask::mask(text);
        }
        self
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
                "context at {}; a background summary starts at {}",
                Tokens(context),
                Tokens(threshold)
            ),
            Self::Started { trigger, context } => {
                write!(f, "summarising {} in the background ({trigger})", Tokens(context))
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
                 /pauseless:decline turns it down",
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
            Self::Failed { trigger, ref reason } => {
                write!(f, "summary failed ({trigger}): {reason}; the history is unchanged")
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
                "Claude Code's compaction was {} ({trigger})",
                if instant { "answered from a ready summary" } else { "passed on to the model" }
            ),
            Self::Note { ref text } => f.write_str(text),
        }
    }
}
