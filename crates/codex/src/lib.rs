//! All that pauseless knows of Codex and the Responses API.
//!
//! - [`api`] has the API, behind [`conversation::Api`], and the client's conventions on it, behind
//!   [`conversation::Dialect`].
//! - [`app`] is the program, behind [`client::ClientApp`].

pub mod api;
pub mod app;

pub use api::{CodexDialect, Responses};
pub use app::Codex;
