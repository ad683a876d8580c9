//! Every decision that pauseless makes, with no I/O and no clock.

pub mod awake;
pub mod catalog;
pub mod cost;
pub mod event;
pub mod handoff;
pub mod history;
pub mod hotspot;
pub mod label;
pub mod learned;
pub mod machine;
pub mod notices;
pub mod overflow;
pub mod policy;
pub mod problem;
pub mod quirks;
pub mod server;
mod synthetic;
pub mod view;
