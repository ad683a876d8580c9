//! A coding agent as a program: what pauseless needs of each, and what is the same for all.
//!
//! [`ClientApp`] is the trait for a client's program. The traits for its requests and replies are
//! [`conversation::Api`] and [`conversation::Dialect`].

mod app;
pub mod fork;
pub mod git;
pub mod hook;
pub mod install;
pub mod introduction;
mod list;
pub mod mcp;
pub mod overflow;
mod spec;
pub mod start;
pub mod supervise;
pub mod transcript;
pub mod trial;
pub mod usage;
pub mod user_hooks;

pub use app::{ClientApp, Unsupported};
pub use hook::{Bypass, Hook};
pub use list::Clients;
pub use spec::{AppSpec, Caller, MetaKeys};
