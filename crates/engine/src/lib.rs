//! Every decision that pauseless makes, with no I/O and no clock.

pub mod awake;
pub mod catalog;
pub mod cost;
pub mod handoff;
pub mod hotspot;
pub mod ladder;
pub mod lessons;
pub mod overflow;
pub mod policy;
