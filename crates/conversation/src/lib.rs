//! Conversations in terms that hold for any client: histories, views, replies and errors.
//!
//! What depends on the API is behind the trait [`Api`], and what depends on the client is behind
//! [`Dialect`]. This crate does no I/O.

mod api;
pub mod archived;
pub mod carry;
mod content;
mod dialect;
mod digest;
mod error;
mod excerpt;
mod format;
mod history;
mod item;
mod part;
pub mod quota;
mod reply;
mod request;
mod request_info;
pub mod scheduled;
pub mod summary;
mod tap;
mod title;
mod too_long;
pub mod tools;
pub mod view;
mod workspace;

pub use api::{Api, ApiSpec, Claim, Outbound, Priced, RequestLimits};
pub use content::Turn;
pub use dialect::{Dialect, Spec};
pub use digest::Digest;
pub use error::{ApiError, Cause, Excess};
pub use excerpt::excerpt;
pub use format::{Fields, MessageFormat};
pub use history::History;
pub use item::{ContentDigests, Item, Role};
pub use part::{JsonString, Part};
pub use reply::{Reply, StopReason, Unusable, Usage};
pub use request::{Class, ConversationId, Endpoint};
pub use request_info::RequestInfo;
pub use summary::SummaryRequest;
pub use tap::Tap;
pub use title::title;
pub use workspace::{GitState, Workspace};

/// The rough ratio by which the tokens of a text are estimated before the API has counted them.
pub const BYTES_PER_TOKEN: u64 = 4;
