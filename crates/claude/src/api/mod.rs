//! What Claude Code's requests mean, and how to write others like them. No I/O.
//!
//! Every phrase by which the client's own text is recognised stands in [`phrases`], or in
//! the table of its reminders in `carry/topic.rs`.

mod attachments;
mod canonical;
pub mod carry;
mod class;
mod dialect;
pub mod error;
pub mod files;
mod folders;
pub mod headers;
mod history;
pub mod inserted;
mod legacy;
mod limits;
pub mod message;
mod messages_api;
pub(crate) mod own_request;
pub mod phrases;
pub mod reply;

pub use canonical::reply_fingerprint;
pub use dialect::ClaudeDialect;
use history::{Detail, MessagesHistory};
pub use messages_api::Messages;
