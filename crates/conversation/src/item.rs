//! One message of a history.

use std::any::Any;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::Digest;

/// All that later requests need to know of a message, so that the message is parsed only once.
///
/// `Detail` holds whatever else the API's crate notes about the message, in the same allocation.
pub struct Item<Detail: ?Sized = dyn Any + Send + Sync> {
    pub role: Role,
    /// A digest of each block that belongs to the dialogue. Hashing by block means that the client
    /// can merge two messages without changing the history's digest.
    pub blocks: Vec<Digest>,
    pub content: ContentDigests,
    /// The [fingerprint](crate::Reply::fingerprint) of the reply that this message opens. Only the
    /// model's messages have one.
    pub fingerprint: Option<Digest>,
    /// A hash of each image and document.
    pub media: Vec<u64>,
    /// The message's size, as the bytes of plain text that would take as many tokens.
    pub weight: u64,
    pub has_thinking: bool,
    /// The model calls a tool here that runs on the server, and the result will open its next
    /// message.
    pub awaits_server_tool: bool,
    /// A system message of this API can start a turn by itself, so the reply before it is over.
    pub ends_reply: bool,
    /// The message is the client's own summary, which stands after the messages that the client has
    /// kept.
    pub is_client_summary: bool,
    /// The message has the form of a summary that the client puts first, in place of all before it.
    pub opens_with_summary: bool,
    /// A cache for the result of [`without_thinking`](crate::MessageFormat::without_thinking).
    pub without_thinking: OnceLock<Option<Bytes>>,
    pub detail: Detail,
}

/// The digests of one message's content, grouped by how the client may move each piece.
#[derive(Default)]
pub struct ContentDigests {
    /// The pieces that the client never moves: prompts, replies, calls, and all of a tool's own
    /// output.
    pub fixed: Vec<Digest>,
    /// Attachments that the client may move within the turn, but never past each other.
    pub ordered: Vec<Digest>,
    /// The other attachments, which are compared as a multiset over the whole turn.
    pub unordered: Vec<Digest>,
    /// A placeholder stands where the client has dropped an image or a document.
    pub dropped_media: bool,
}

/// The author of a message. Tool results count as the user's, and instructions that the client adds
/// count as the system's.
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
