//! What Claude Code's requests mean: their class, canonical form and the state to carry.
//!
//! Every phrase by which the client's own text is recognised stands in [`phrases`].

mod attachments;
mod canonical;
pub mod carry;
mod class;
mod content;
mod history;
pub mod legacy;
pub mod own_request;
pub mod phrases;
mod sections;
pub mod transcript;
pub mod view;

pub use canonical::{Digest, reply_fingerprint};
pub use class::{Class, ConversationId};
pub use history::{History, Turn};

/// A rough count for text that the API has not counted yet.
pub const BYTES_PER_TOKEN: u64 = 4;
