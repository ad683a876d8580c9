//! What requests cost, and what they would have cost without the gateway.

mod baseline;
mod kind;
mod limit;
pub mod plan;
mod sizes;
#[cfg(test)]
mod tests;
mod usage;

pub use baseline::{Baseline, BaselineUsage, Miss, RequestMetrics};
pub use kind::Kind;
pub use limit::{ClientLimits, WindowShare};
pub use sizes::SummarySizes;
pub(crate) use usage::MAX_HEAD_TOKENS;
pub use usage::{Billing, CARRIED_TOKENS, Lifetime, SUMMARY_TIME, SUMMARY_TOKENS, Usage};
