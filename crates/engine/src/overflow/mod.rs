//! Overflow's decisions: where a request goes while a limit is reached, and what follows an error.

mod cooldowns;
mod limits;
mod retry;

pub use cooldowns::Cooldowns;
pub use limits::{Kind, ReachedLimit, ReachedLimits, Reason, Scope, Selection, period_name};
pub use retry::{ProviderError, Retries, RetryDecision, SecondaryFailure};
