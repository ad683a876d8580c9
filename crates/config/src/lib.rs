//! The settings of pauseless, their defaults and checks, and where its files live.

pub mod accepted;
pub mod awake;
pub mod change;
pub mod checkout;
pub mod compaction;
mod document;
mod edit;
pub mod env;
mod error;
pub mod files;
mod folders;
pub mod handoff;
pub mod hotspot;
pub mod idle;
pub mod models;
mod names;
pub mod overflow;
mod parse;
mod paths;
pub mod plan;
pub mod routes;
mod secondaries;
mod settings;
mod storage;
pub mod units;
mod upstream;
mod wording;

pub use edit::{Edit, get, set, unset};
pub use error::Error;
pub use folders::{FolderMatcher, Folders};
pub use paths::Paths;
pub use settings::{Events, Intercept, Listen, Log, LogLevel, Settings};
pub use storage::{RecallScope, Storage};
pub use upstream::Upstream;
