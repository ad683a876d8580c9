//! The settings of pauseless, their defaults and checks, and where its files live.

pub mod accepted;
pub mod awake;
pub mod checkout;
pub mod compaction;
mod edit;
pub mod env;
pub mod files;
mod folders;
pub mod handoff;
pub mod hotspot;
pub mod idle;
pub mod models;
pub mod overflow;
mod parse;
mod paths;
pub mod plan;
pub mod routes;
mod settings;
mod storage;
pub mod units;
mod wording;

pub use edit::{Edit, get, set, unset};
pub use folders::{FolderMatcher, Folders};
pub use parse::Error;
pub use paths::Paths;
pub use settings::{Events, Intercept, Listen, Log, LogLevel, Settings, Upstream};
pub use storage::Storage;
