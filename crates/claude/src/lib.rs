//! All that pauseless knows of Claude Code and the Messages API.
//!
//! - [`api`] is how the client talks to the API, behind [`conversation::Dialect`].
//! - [`secondary`] translates its requests for other providers, and their replies back.

pub mod api;
pub mod secondary;

pub use api::Messages;
