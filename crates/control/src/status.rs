//! What the gateway says of itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Event;
use crate::session::Conversation;

/// `GET /health`. Every version must understand it, so that a newer one can replace an older.
#[derive(Debug, Deserialize, Serialize)]
pub struct Health {
    pub version: String,
    pub pid: u32,
}

/// `GET /status`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub listen: String,
    /// The origin of `upstream.url`.
    pub upstream: String,
    /// The origins of `upstream.openai_url` and `upstream.chatgpt_url`.
    pub other_upstreams: Vec<String>,
    pub started: Timestamp,
    /// Messages requests since the start.
    pub requests: u64,
    /// The number of requests that could not be read, and were relayed untouched.
    pub unreadable: u64,
    /// What needs the user's attention, each with its remedy.
    pub problems: Vec<String>,
    /// The conversations in memory, the last used first.
    pub conversations: Vec<Conversation>,
    /// The latest events, oldest first.
    pub events: Vec<Event>,
}
