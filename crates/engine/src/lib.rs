//! Every decision that pauseless makes, with no I/O and no clock.

pub mod cost;
pub mod policy;
