//! What keeps a conversation from being served as it should be. A problem stands in `status`,
//! `doctor` and the dashboard until it has passed, and the agent shows it once.

use std::fmt;

use config::units::Tokens;
use conversation::Cause;
use jiff::Timestamp;

/// A problem displays as its cause and its remedy. Any words of an upstream's in a problem are masked
/// already, and quote nothing of the conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// The client's request could not be parsed, and was relayed untouched.
    UnreadableRequest,
    /// A reply ended without anything that the dialect knows. `format` is what its headers claim.
    UnreadableReply {
        format: String,
    },
    /// A reply had no usage, or this count of its prompt, which cannot be true.
    Uncounted {
        reported: Option<u64>,
    },
    SummaryFailed {
        reason: String,
        remedy: &'static str,
    },
    AboveThreshold {
        context: u64,
        threshold: u64,
        obstacle: Obstacle,
    },
    /// The client was given this error of the upstream's.
    Rejected {
        status: u16,
        cause: Cause,
        words: String,
        resets: Option<Reset>,
    },
}

/// When a limit ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Reset {
    pub time: Timestamp,
    /// `time`, written in the user's time zone.
    pub local: String,
}

/// A conversation has at most one problem of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    UnreadableRequest,
    UnreadableReply,
    Uncounted,
    SummaryFailed,
    AboveThreshold,
    Rejected,
}

/// Why no summary starts although the context is past its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    WouldRemoveLittle,
    Backoff,
    Budget,
    /// The upstream has throttled or refused the gateway's own requests.
    Refused,
    Storage,
}

impl Problem {
    pub fn kind(&self) -> ProblemKind {
        match self {
            Self::UnreadableRequest => ProblemKind::UnreadableRequest,
            Self::UnreadableReply { .. } => ProblemKind::UnreadableReply,
            Self::Uncounted { .. } => ProblemKind::Uncounted,
            Self::SummaryFailed { .. } => ProblemKind::SummaryFailed,
            Self::AboveThreshold { .. } => ProblemKind::AboveThreshold,
            Self::Rejected { .. } => ProblemKind::Rejected,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnreadableRequest => f.write_str(
                "a request could not be read, so it went upstream untouched and without a summary; \
                 the log says why, and a newer pauseless may read it",
            ),
            Self::UnreadableReply { format } => write!(
                f,
                "the upstream's replies cannot be read ({format}), so they are not counted and no \
                 summary can be had from there; check that the upstream's URL serves the agent's \
                 own API"
            ),
            Self::Uncounted { reported } => {
                match reported {
                    Some(tokens) => write!(
                        f,
                        "the upstream counts a prompt as {tokens} tokens, which cannot be true"
                    )?,
                    None => f.write_str("the upstream reports no usage")?,
                }
                f.write_str(
                    ", so the context is estimated from its bytes and `pauseless stats` misses its \
                     cost; have the server report usage, and check that it does not truncate prompts",
                )
            }
            Self::SummaryFailed { reason, remedy } => {
                write!(f, "the last summary failed: {reason}; {remedy}")
            }
            Self::AboveThreshold { context, threshold, obstacle } => write!(
                f,
                "the context stays at {}, above its threshold of {}: {obstacle}",
                Tokens(*context),
                Tokens(*threshold)
            ),
            Self::Rejected { status, cause: Cause::Limit, words, resets } => {
                write!(
                    f,
                    "a limit is reached: the upstream answers {status}{}; wait",
                    Quoted(words)
                )?;
                if let Some(Reset { local, .. }) = resets {
                    write!(f, " until {local}")?;
                }
                f.write_str(", or see `pauseless overflow status` for a second provider")
            }
            Self::Rejected { status, cause, words, .. } => {
                let remedy = match cause {
                    Cause::Unauthorized => "log in again in the agent, or check its key",
                    Cause::Service => "check that the upstream is up and can be reached",
                    Cause::TooLong(_) | Cause::TooLarge | Cause::NoRoomForOutput => {
                        "type /compact in the agent, or rewind past the largest result"
                    }
                    _ => "if it goes on, try `pauseless off` or the agent alone",
                };
                write!(f, "the last request failed with a {status}{}; {remedy}", Quoted(words))
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WouldRemoveLittle => {
                "most of it is tools, instructions and other text that no summary removes; load \
                 fewer tools, or use a larger window or `compaction.threshold`"
            }
            Self::Backoff => {
                "the last summaries failed or went unused, so the next one waits; `pauseless \
                 compact` starts it now"
            }
            Self::Budget => {
                "summaries have used up their share of this session's tokens; `pauseless compact` \
                 starts one regardless"
            }
            Self::Refused => {
                "the upstream turns the gateway's own requests away; `pauseless compact` tries again"
            }
            Self::Storage => "no summary can be stored; `pauseless doctor` says why",
        })
    }
}

/// An upstream's words as they follow its status: in brackets and quotes, or nothing.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, " (\"{}\")", self.0) }
    }
}
