//! A coding agent as a program: what pauseless needs of each, and what is the same for all.
//!
//! [`ClientApp`] is the seam. Its other half, for requests and replies, is [`conversation::Dialect`].

mod app;
pub mod fork;
pub mod hook;
pub mod install;
pub mod introduction;
pub mod mcp;
pub mod overflow;
pub mod start;
pub mod supervise;
pub mod transcript;
pub mod trial;
pub mod user_hooks;

pub use app::{AppSpec, Bypass, ClientApp, Clients, Hook, find};
