//! The conversation that a request belongs to, and what the request is for.

use std::fmt;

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

    /// Returns `id` if it is safe to use as the id of a session or a subagent. Ids are shown in
    /// logs and terminals, so only short and plain ones are accepted.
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
    /// The request is the conversation's next step, after a tool's result or after a prompt.
    Step { after_tool: bool },
    /// The client asks for a summary, with or without instructions of the user's.
    Compaction { instructed: bool },
    /// The request does not move the conversation on. It asks for a title, for example, or is a
    /// question on the side.
    Side,
}

/// The kinds of API path whose requests hold a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// The request asks the model for a reply.
    Generate,
    /// The request only asks for a count of its tokens, which is free.
    CountTokens,
}
