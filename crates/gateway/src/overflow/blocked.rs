//! Why a request may not go to the secondary, in words for the user.

use config::overflow::FORBIDDING_FILE;
use config::units::Dollars;

#[derive(Debug, thiserror::Error)]
pub(super) enum Blocked {
    #[error("it is turned off")]
    Off,
    #[error("this folder forbids it (`overflow.exclude`, or a file {FORBIDDING_FILE})")]
    Excluded,
    #[error("the session's folder is not known, and may be one that forbids it")]
    UnknownFolder,
    #[error("{0}")]
    NeedsPlan(&'static str),
    /// The secondary's key cannot be read, or the secondary has just failed this conversation.
    #[error("{0}")]
    Failed(String),
    #[error(
        "the daily cap cannot be kept while the ledger cannot be read (`pauseless status` says why)"
    )]
    UnknownSpending,
    #[error("the daily cap of {0} is spent (`pauseless config set overflow.daily_cap` raises it)")]
    CapSpent(Dollars),
}
