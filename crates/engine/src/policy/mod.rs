//! The estimates behind the machine's spending decisions: when a summary pays, and when a read of
//! the cache does.

mod inputs;
mod returns;
mod risk;
mod size;

use std::time::Duration;

use jiff::Timestamp;

pub use inputs::{Reply, Rules};
pub(crate) use returns::{ReturnModel, WarmChoice};
pub(crate) use risk::RiskBudget;
pub(crate) use size::{Size, max_prompt, soft_limit};

/// Zero if `to` is the earlier.
pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
