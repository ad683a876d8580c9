//! Every decision that pauseless makes, with no I/O and no clock.

pub mod catalog;
pub mod cost;
pub mod ladder;
pub mod lessons;
pub mod policy;
