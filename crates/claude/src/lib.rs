//! All that pauseless knows of Claude Code and the Messages API.
//!
//! - [`api`] is how the client talks to the API, behind [`conversation::Dialect`].
//! - [`app`] is the program, behind [`client::ClientApp`].
//! - [`secondary`] translates its requests for other providers, and their replies back.

pub mod api;
pub mod app;
pub mod secondary;

pub use api::Messages;
pub use app::ClaudeCode;
