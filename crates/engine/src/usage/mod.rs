//! Where the money, or a plan's limit, went.
//!
//! The ledger and the agents' transcripts both feed a [`Tally`] with [`Request`]s, one session at a
//! time and oldest first. The tally splits each request by [`Cause`], and ends as a [`Report`].

mod cache;
mod cause;
mod events;
mod limits;
mod notice;
mod period;
mod rates;
mod remedy;
mod report;
mod request;
mod sums;
mod tally;
mod trials;

pub use cause::{Cause, Group};
pub use limits::{Account, Limit, Outlook, Pace, Unseen};
pub use notice::{is_dear, miss_notice};
pub use period::{Period, PeriodKind, Span, likely_reset};
pub use remedy::{Setup, Source};
pub use report::{Amount, Report};
pub use request::{ClientFacts, Pricing, Request, SubagentModel};
pub use tally::Tally;
