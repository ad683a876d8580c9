//! What the gateway knows, shared by requests, background work and the control API.

mod accounts;
mod activity;
mod call;
mod conversation;
mod conversations;
mod core;
mod describe;
mod diversion;
mod events;
mod forks;
mod quota;
mod settings;
mod signals;
mod storage;

pub use accounts::{Account, Accounts};
pub use call::{Call, Rejection};
pub use conversation::{Answered, Conversation, Job, Mark, Record, Rescues, Shown, State};
pub use conversations::Conversations;
pub use core::Core;
pub use describe::HALTED;
pub use diversion::{Destinations, Diversion, Diverted, Diverter, Origin};
pub use events::Events;
pub use quota::{CredentialQuota, QuotaTracker};
pub use settings::LiveSettings;
pub use signals::{SessionClosed, Signals};
pub use storage::{Kept, Revision, Storage, Stored};
