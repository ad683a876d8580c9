//! What Codex's requests mean, and how to write others like them. No I/O.

mod carry;
mod class;
mod dialect;
pub mod error;
pub mod headers;
mod item;
mod kinds;
mod limits;
mod overflow;
mod own_request;
mod reply;
#[cfg(test)]
mod tests;
mod view;

pub use class::OWN_FORK;
pub use dialect::Responses;
pub use overflow::ToApiKey;
