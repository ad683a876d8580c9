//! Whose request this is, and what it is for.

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
