//! The model's reply, as far as the gateway has read it while relaying it.

use crate::{ApiError, Digest};

/// What has been seen of a reply so far.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The token counts, once the upstream has reported any.
    pub usage: Option<Usage>,
    /// The text of all the reply's text blocks, joined.
    pub text: String,
    pub tool_ids: Vec<String>,
    /// The name of the tool for each entry of `tool_ids`.
    pub tool_names: Vec<String>,
    /// A signed summary, as the API wrote it.
    pub compaction: Option<String>,
    pub stop_reason: Option<StopReason>,
    /// The API says that the reply ended at the model's window, and not at the request's limit on
    /// output.
    pub filled_window: bool,
    /// An error that the upstream sent in the body, after the status 200.
    pub error: Option<ApiError>,
    pub complete: bool,
    /// A digest that identifies the reply, alike from its stream and from the client's later copy.
    /// It is always known once the reply is complete, and may be known sooner.
    pub fingerprint: Option<Digest>,
    /// The model has begun to answer, so the upstream has accepted the request.
    pub has_output: bool,
    /// About how many bytes the model has written so far. Thinking counts, and a signed summary
    /// does not.
    pub output_bytes: u64,
    /// A line for the debug log, with details that only this API reports. `doctor --live` reads it there.
    pub log_line: Option<String>,
}

impl Reply {
    pub fn has_content(&self) -> bool {
        !(self.text.is_empty() && self.tool_ids.is_empty())
    }

    /// Whether the reply had anything in a form that its API knows.
    pub fn is_readable(&self) -> bool {
        self.has_output || self.complete || self.usage.is_some() || self.error.is_some()
    }

    /// Whether the model went on with the conversation, as it does where the upstream ignores a
    /// request for a signed summary.
    pub fn ignored_compaction(&self) -> bool {
        self.compaction.is_none()
            && self.stop_reason != Some(StopReason::Refusal)
            && self.has_content()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The model has said all that it had to say.
    Done,
    ToolCall,
    Refusal,
    /// The reply ended at a limit, or for a reason that is not known.
    CutOff,
}

/// The tokens of one request and its reply, as they are billed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for the longer of the API's two cache lifetimes, if
    /// the reply says.
    pub cache_write_long: Option<u64>,
    pub output: u64,
    /// The size of the prompt. It can be less than the billed input, which is a sum over several
    /// prompts when the server runs tools of its own.
    pub context: u64,
    /// The API's name for the service tier that served the request, if the reply names one.
    pub tier: Option<&'static str>,
    /// The API's name for the region in which the request was served, if the reply names one.
    pub region: Option<&'static str>,
}

/// The reason why a reply cannot be used as a summary.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("the model refused")]
    Refused,
    #[error("the model called a tool")]
    CalledTool,
    #[error("the reply was cut off")]
    CutOff,
    #[error("the reply held no summary")]
    Empty,
}
