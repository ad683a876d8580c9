//! The estimates behind the machine's spending decisions: when a summary pays, and when a read of
//! the cache does.

mod measurement;
mod returns;
mod risk;
mod rules;
mod size;

pub(crate) use measurement::Measurement;
pub(crate) use returns::{ReturnModel, WarmChoice};
pub(crate) use risk::RiskBudget;
pub use rules::Rules;
pub(crate) use size::{MAX_TAIL_TOKENS, Size, max_prompt, soft_limit};
