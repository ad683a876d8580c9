//! The settings of pauseless, their defaults and checks, and where its files live.

pub mod awake;
pub mod compaction;
mod edit;
pub mod env;
pub mod files;
pub mod handoff;
pub mod hotspot;
pub mod idle;
pub mod models;
pub mod overflow;
mod parse;
mod paths;
pub mod routes;
mod settings;
pub mod units;

pub use edit::{get, set, unset};
pub use parse::Error;
pub use paths::Paths;
pub use settings::{Events, Intercept, Listen, Settings, Storage, Upstream};
