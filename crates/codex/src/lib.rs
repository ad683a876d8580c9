//! All that pauseless knows of Codex and the Responses API.
//!
//! - [`api`] is how the client talks to the API, behind [`conversation::Dialect`].
//! - [`app`] is the program, behind [`client::ClientApp`].

pub mod api;
pub mod app;

pub use api::Responses;
pub use app::Codex;
