//! Conversations in terms that hold for any client: histories, views, replies and errors.
//!
//! Whatever depends on the client or on its API is asked of a [`Dialect`]. No I/O.

pub mod carry;
mod content;
mod dialect;
mod digest;
mod error;
mod excerpt;
mod history;
mod item;
mod part;
pub mod quota;
mod reply;
mod request;
pub mod summary;
mod title;
mod too_long;
pub mod view;
mod workspace;

pub use content::Pieces;
pub use dialect::{Claim, Dialect, Fields, Outbound, Service, Spec, SummaryRequest};
pub use digest::Digest;
pub use error::{ApiError, Cause, Excess};
pub use excerpt::excerpt;
pub use history::{History, Turn};
pub use item::{Item, Role};
pub use part::{JsonString, Part};
pub use reply::{Reply, StopReason, TRANSFORMED, Tap, Unusable, Usage};
pub use request::{Class, ConversationId, Endpoint, RequestInfo};
pub use title::title;
pub use workspace::{GitState, InstructionFile, Workspace};

/// A rough count for text that the API has not counted yet.
pub const BYTES_PER_TOKEN: u64 = 4;
