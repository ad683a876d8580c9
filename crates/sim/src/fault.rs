//! Failures that a test orders in advance.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::limits::Headers;
use crate::{ApiError, Kind, Limits, Part, Reply, Request, Stop};

/// Strikes a request that is otherwise valid.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A billed 200 with `content: []`. [`Stop::WITHOUT_SUMMARY`] lists the five kinds.
    NoContent(Stop),
    /// Text that declines, with `stop_reason: "refusal"`.
    Refusal,
    /// `<summary></summary>`.
    BlankSummary,
    /// This text in place of the reply, with a normal end. It is signed if that was asked for.
    Says(String),
    /// The first half of the text, with `stop_reason: "max_tokens"`.
    CutOff,
    /// The text, and then a tool call.
    CallsTool,
    /// 529 `overloaded_error`.
    Overloaded,
    /// 529 `compaction_unavailable`.
    CompactionUnavailable,
    /// A subscription's 429, with the unified headers. `claim` is `five_hour`, `seven_day_opus`, …
    PlanLimit { claim: &'static str, resets_in: Duration },
    /// A passing 429 with `retry-after` and no unified headers.
    Throttled { retry_after: Duration },
    /// 429 with the message `Error` and no headers, as a subscription gives to other programs.
    Bare429,
    /// 429 `enforced_spend_limit_reached`, with no `retry-after`.
    TierCap,
    /// The 400 of a spending limit that the user set.
    SpendCap,
    /// 401.
    Unauthorized,
    /// Any other error.
    Error(ApiError),
    /// The connection drops after so many events, or half-way through a reply that is not streamed.
    Cut { after_events: usize },
    /// An `error` event ends the stream after so many events. Without a stream, a 529.
    StreamError { after_events: usize },
    /// Not a byte more, pings included, after so many events of a stream. The connection stays open.
    Silent { after_events: usize },
    /// Not even the headers are sent. The connection stays open.
    Unanswered,
}

/// Which requests a fault strikes.
#[derive(Clone)]
pub enum Aim {
    /// Any request for a reply.
    Any,
    Ordinary,
    /// The gateway's summaries, in either form.
    Summary,
    KeepWarm,
    Kind(Kind),
    When(Arc<dyn Fn(&Request) -> bool + Send + Sync>),
}

impl Aim {
    pub fn when(test: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self::When(Arc::new(test))
    }

    fn hits(&self, request: &Request, kind: Kind) -> bool {
        match self {
            Self::Any => true,
            Self::Ordinary => kind == Kind::Ordinary,
            Self::Summary => kind.is_summary(),
            Self::KeepWarm => kind == Kind::KeepWarm,
            Self::Kind(aimed) => kind == *aimed,
            Self::When(test) => test(request),
        }
    }
}

#[derive(Default)]
pub(crate) struct FaultQueue(Vec<(Aim, Fault, usize)>);

impl FaultQueue {
    pub fn push(&mut self, aim: Aim, fault: Fault, times: usize) {
        if times > 0 {
            self.0.push((aim, fault, times));
        }
    }

    /// The oldest fault that is aimed at this request. `kind` is what its sender asked for.
    pub fn take(&mut self, request: &Request, kind: Kind) -> Option<Fault> {
        let index = self.0.iter().position(|(aim, ..)| aim.hits(request, kind))?;
        let (_, fault, left) = &mut self.0[index];
        *left -= 1;
        Some(if *left == 0 { self.0.remove(index).1 } else { fault.clone() })
    }
}

impl Fault {
    /// The error that is sent in place of a 200, if any.
    pub(crate) fn error(&self, streamed: bool) -> Option<ApiError> {
        Some(match self {
            Self::Overloaded => overloaded(),
            Self::StreamError { .. } if !streamed => overloaded(),
            Self::CompactionUnavailable => {
                ApiError::new(529, "Compaction is unavailable.").with_code("compaction_unavailable")
            }
            Self::PlanLimit { .. } | Self::Throttled { .. } => {
                ApiError::new(429, "This request would exceed your account's rate limit.")
            }
            Self::Bare429 => ApiError::new(429, "Error"),
            Self::TierCap => {
                ApiError::new(429, "You have reached your tier's monthly spend limit.")
                    .with_code("enforced_spend_limit_reached")
            }
            Self::SpendCap => {
                ApiError::invalid("You have reached your specified API usage limits.")
            }
            Self::Unauthorized => ApiError::new(401, "Invalid authentication credentials"),
            Self::Error(error) => error.clone(),
            _ => return None,
        })
    }

    /// The headers that go with [`error`](Self::error).
    pub(crate) fn headers(&self, now: SystemTime) -> Headers {
        let retry_after = |wait: &Duration| ("retry-after".to_owned(), wait.as_secs().to_string());
        match self {
            Self::PlanLimit { claim, resets_in } => {
                let mut headers = Limits::default().unified(claim, Some(*resets_in), now);
                headers.push(retry_after(resets_in));
                headers
            }
            Self::Throttled { retry_after: wait } => vec![retry_after(wait)],
            Self::Overloaded => vec![("x-should-retry".into(), "true".into())],
            _ => Vec::new(),
        }
    }

    /// What the model says in place of `reply`. A signed summary is whole or absent, so its
    /// failures have no content.
    pub(crate) fn spoil(&self, reply: Reply, kind: Kind) -> Reply {
        let text = reply.joined_text();
        let (parts, stop) = match self {
            Self::Says(text) => return Reply::text(text),
            Self::NoContent(stop) => (Vec::new(), *stop),
            Self::Refusal => (vec![Part::Text("I can't help with that.".into())], Stop::Refusal),
            Self::BlankSummary => (vec![Part::Text("<summary></summary>".into())], Stop::EndTurn),
            Self::CutOff => {
                let half = &text[..text.floor_char_boundary(text.len() / 2)];
                (vec![Part::Text(half.into())], Stop::MaxTokens)
            }
            Self::CallsTool => {
                let call = Part::call("Bash", json!({"command": "true"}));
                (vec![Part::Text(text), call], Stop::ToolUse)
            }
            _ => return reply,
        };
        Reply { parts: if kind == Kind::SignedSummary { Vec::new() } else { parts }, stop }
    }
}

pub(crate) fn overloaded() -> ApiError {
    ApiError::new(529, "Overloaded")
}
