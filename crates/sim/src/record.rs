//! What the simulator remembers of each request.

use std::collections::BTreeSet;
use std::time::SystemTime;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde_json::Value;

use crate::{ApiError, Chain, Fault, Kind, Message, Stop, Usage};

/// It lets the scripted clients find their records where a reply has no request id.
pub(crate) const RECORD_HEADER: &str = "x-sim-record";

#[derive(Clone, Debug)]
pub struct Record {
    /// The reply's `request-id` or `x-request-id` header, or `x-sim-record` where those are omitted.
    pub id: String,
    /// When it arrived, on the simulator's clock.
    pub at: SystemTime,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    /// Decompressed. Empty unless [`Config::keep_bodies`](crate::Config::keep_bodies) is set.
    pub body: Bytes,
    pub body_bytes: usize,
    pub kind: Kind,
    pub model: String,
    /// For an error that was sent as `response.failed` after a 200, that of the error.
    pub status: u16,
    pub error: Option<ApiError>,
    pub fault: Option<Fault>,
    /// The error is one that Claude Code brings on itself: after its own compaction it keeps the
    /// last reply with its thinking, is refused, and tries again without. Or it answers
    /// Codex's attempt at a WebSocket, or a question for `/props` that the server lacks.
    pub clients_own_error: bool,
    /// The error is for a prompt over the window, whatever its words.
    pub is_too_long: bool,
    /// A lenient server dropped what made it a request of its `kind`, and the model simply answered.
    pub is_ignored: bool,
    /// A lenient server dropped its `compaction` block or item, so the model lacked that history.
    pub dropped_summary: bool,
    /// As billed: for a signed summary, that of its iteration.
    pub usage: Usage,
    pub dollars: f64,
    pub stop: Option<Stop>,
    /// The history that the request stands for: its summary's, then its own messages.
    pub chain: Chain,
    /// On the Responses side, a `compaction` item.
    pub holds_signed_block: bool,
    /// The gateway's or the client's own.
    pub holds_text_summary: bool,
    /// The deferred and added tools that the model can call. On the Responses side, all tools.
    pub loaded_tools: BTreeSet<String>,
    /// Tools that the reply calls although the model cannot see them.
    pub unloaded_calls: Vec<String>,
    /// The per-message effort that has taken hold, or else the request's.
    pub effort: Option<String>,
    /// Thinking blocks of the request that reached the model.
    pub thinking_kept: usize,
    pub thinking_dropped: usize,
}

impl Record {
    pub(crate) fn new(id: String, at: SystemTime, path: String, headers: HeaderMap) -> Self {
        Self {
            id,
            at,
            path,
            headers,
            body: Bytes::new(),
            body_bytes: 0,
            kind: Kind::Other,
            model: String::new(),
            status: 200,
            error: None,
            fault: None,
            clients_own_error: false,
            is_too_long: false,
            is_ignored: false,
            dropped_summary: false,
            usage: Usage::default(),
            dollars: 0.0,
            stop: None,
            chain: Chain::default(),
            holds_signed_block: false,
            holds_text_summary: false,
            loaded_tools: BTreeSet::new(),
            unloaded_calls: Vec::new(),
            effort: None,
            thinking_kept: 0,
            thinking_dropped: 0,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        crate::request::header(&self.headers, name)
    }

    pub fn session(&self) -> Option<&str> {
        self.header("x-claude-code-session-id").or(self.header("session-id"))
    }

    /// `None` for a main conversation.
    pub fn agent(&self) -> Option<&str> {
        let thread = self.header("x-codex-parent-thread-id").and(self.header("thread-id"));
        self.header("x-claude-code-agent-id").or(thread)
    }

    pub fn holds_summary(&self) -> bool {
        self.holds_signed_block || self.holds_text_summary
    }

    /// The body, or `Null` if it was not kept or is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether the body holds `text`, as it would stand inside a JSON string.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        memchr::memmem::find(&self.body, &quoted.as_bytes()[1..quoted.len() - 1]).is_some()
    }
}

impl Chain {
    /// The chain of a request body's `messages` or `input`, or `None` if they are not valid.
    pub fn of_body(body: &Value) -> Option<Self> {
        if body.get("input").is_some() {
            return crate::responses::chain_of_body(body);
        }
        let parse = |message: &Value| Message::parse(message.clone()).ok();
        let messages: Vec<_> =
            body["messages"].as_array()?.iter().map(parse).collect::<Option<_>>()?;
        Some(Self::of(&messages))
    }
}
