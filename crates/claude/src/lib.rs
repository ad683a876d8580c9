//! All that pauseless knows of Claude Code and the Messages API.
//!
//! - [`api`] has the API, behind [`conversation::Api`], and the client's conventions on it, behind
//!   [`conversation::Dialect`].
//! - [`app`] is the program, behind [`client::ClientApp`].
//! - [`secondary`] translates its requests for other providers, and their replies back.

pub mod api;
pub mod app;
pub mod secondary;

pub use api::{ClaudeDialect, Messages};
pub use app::ClaudeCode;
