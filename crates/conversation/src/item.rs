//! One message of a history.

use std::any::Any;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::{ContentDigests, Digest};

/// All that later requests need to know of a message, so that it is parsed once.
///
/// `Detail` is what the dialect notes for itself. It shares the item's allocation.
pub struct Item<Detail: ?Sized = dyn Any + Send + Sync> {
    pub role: Role,
    /// One for each block that counts, so that merging two messages changes nothing.
    pub blocks: Vec<Digest>,
    pub content: ContentDigests,
    /// For the model's message: the [`Reply::fingerprint`](crate::Reply) of the reply that it opens.
    pub fingerprint: Option<Digest>,
    /// A hash of each image and document.
    pub media: Vec<u64>,
    /// About how many bytes of text take as many tokens as the message.
    pub weight: u64,
    pub has_thinking: bool,
    /// For the model's message: it calls a tool that runs on the server, whose result opens the next.
    pub awaits_server_tool: bool,
    /// For a system message: it can start a turn by itself, so the reply before it is over.
    pub ends_reply: bool,
    /// It is the client's own summary, and stands after messages that the client has kept.
    pub is_client_summary: bool,
    /// The result of [`Api::without_thinking`](crate::Api::without_thinking), once needed.
    pub without_thinking: OnceLock<Option<Bytes>>,
    pub detail: Detail,
}

/// Who a message is from. Tool results count as the user's, and instructions that the client adds
/// as the system's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
    System,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::System => "system",
        }
    }
}
