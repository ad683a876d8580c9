//! Whose request this is, and what it is for.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A session's main conversation, or one of its subagents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct ConversationId {
    pub session: String,
    pub agent: Option<String>,
}

impl ConversationId {
    pub fn main(session: impl Into<String>) -> Self {
        Self { session: session.into(), agent: None }
    }

    /// `id`, if it can be a session's or a subagent's. Ids are shown in logs and terminals.
    pub fn part(id: &str) -> Option<&str> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/');
        (is_plain && (1..=128).contains(&id.len())).then_some(id)
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.agent {
            Some(agent) => write!(f, "{}/{agent}", self.session),
            None => self.session.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// The conversation's next step, after a tool's result or after a prompt.
    Step { after_tool: bool },
    /// The client asks for a summary, with or without instructions of the user's.
    Compaction { instructed: bool },
    /// A title, a probe, a question on the side: it does not move the conversation on.
    Side,
}

/// A path whose requests hold a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// The model replies.
    Generate,
    /// The tokens are counted, which is free.
    CountTokens,
}

/// What a request says apart from its messages.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestInfo {
    pub endpoint: Endpoint,
    pub class: Class,
    /// The account that the client says it is logged in to. It outlasts a login's token.
    pub account_id: Option<String>,
    /// It is made on a subscription, and not with a key.
    pub login: bool,
    /// It asks for the model's long window.
    pub long_context: bool,
    /// How long its entry in the prompt cache lasts. `None` if it is not cached.
    pub cache_ttl: Option<Duration>,
    pub streams: bool,
    /// It asks for fast mode, and for inference in the United States only. Both cost more.
    pub fast: bool,
    pub us_only: bool,
    /// The name of the service tier that it asks for, if that is a known one.
    pub tier: Option<&'static str>,
    /// It is on the side, in a thread of its own that names no session.
    pub is_detached: bool,
    /// It is a compaction that the client has started by itself, and not after an error.
    pub is_auto_compaction: bool,
    /// It has a token that continues the last reply. The API takes that only with the very request
    /// that the reply answered.
    pub resumes_reply: bool,
    /// It has fields that the API may not allow in the gateway's own requests. After a rejection,
    /// those go once without them.
    pub has_optional_fields: bool,
}
