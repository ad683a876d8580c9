//! Whose request this is, and what it is for.

use std::fmt;

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use wire::json::Object;
use wire::message::Block;

use crate::{History, phrases};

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

    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let session = header(headers, "x-claude-code-session-id")?.to_owned();
        Some(Self { session, agent: header(headers, "x-claude-code-agent-id").map(str::to_owned) })
    }

    /// For a client that sends no session header.
    pub fn from_body(history: &History) -> Self {
        let user = history.request().object("metadata").and_then(|it| it.text("user_id"));
        let user = user.unwrap_or_default();
        let session = Object::parse(&user).and_then(|user| user.text("session_id"));
        Self::main(session.filter(|id| is_plain(id)).map(String::from).unwrap_or_else(|| {
            let opening = history.digest(history.message_count().min(1));
            format!("{:?}", opening.then(crate::Digest::of(&[user.as_bytes()])))
        }))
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

impl Class {
    /// Goes by the client's hint header, and by the body where there is none.
    pub fn of(headers: &HeaderMap, history: &History) -> Self {
        let plain = history.ends_with_plain_results();
        let last = (!plain).then(|| history.last_user_message()).flatten();
        let blocks = last.map(|message| message.blocks).unwrap_or_default();
        let last_text = blocks.iter().rev().find_map(Block::text).unwrap_or_default();
        let hint = header(headers, "x-claude-code-request-class");
        if hint.map_or(last_text.starts_with(phrases::COMPACTION), |hint| hint == "compaction") {
            return Self::Compaction {
                instructed: phrases::COMPACTION_WISHES.iter().any(|it| last_text.contains(it)),
            };
        }
        let request = history.request();
        let has_tools = request.field_bytes("tools").is_some_and(|tools| tools.contains(&b'{'));
        let aside = blocks.iter().filter_map(Block::text).any(|text| {
            let text = text.trim_start_matches(phrases::REMINDER_OPEN).trim_start();
            phrases::opens_with(text, &phrases::SIDE_REQUESTS)
        });
        let side = match hint {
            Some(hint) => hint == "auxiliary",
            None => !has_tools && history.turns().is_empty(),
        };
        // Auto mode has a tool call reviewed by a request that asks for no reply.
        let review = request.field("max_tokens") == Some("0");
        let after_tool = plain || blocks.iter().any(|block| block.kind == "tool_result");
        match side || aside || review || (blocks.is_empty() && !plain) {
            true => Self::Side,
            false => Self::Step { after_tool },
        }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| is_plain(value))
}

/// Ids are shown in logs and terminals.
fn is_plain(id: &str) -> bool {
    (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/')
}
