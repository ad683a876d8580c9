//! What Codex's requests mean, and how to write others like them. No I/O.

mod carry;
mod class;
mod dialect;
pub mod error;
mod form;
pub mod headers;
mod item;
mod kinds;
mod limits;
mod overflow;
mod own_request;
mod reply;
mod responses_api;
#[cfg(test)]
mod tests;
mod view;

pub use class::OWN_FORK;
pub use dialect::CodexDialect;
pub use overflow::ToApiKey;
pub use reply::TRANSFORMATIONS;
pub use responses_api::Responses;
