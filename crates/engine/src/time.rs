//! Arithmetic on timestamps.

use std::time::Duration;

use jiff::Timestamp;

/// The time from `from` to `to`, or zero if `to` is the earlier.
pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
