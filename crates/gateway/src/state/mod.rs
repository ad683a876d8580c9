//! The gateway's state, which requests, background work and the optional parts share.

mod accounts;
mod activity;
mod conversation;
mod conversations;
mod core;
mod diversion;
pub mod events;
pub mod notices;
mod own_forks;
pub mod problems;
mod quota;
mod request;
mod servers;
mod session;
mod settings;
pub mod status;
mod storage;
mod terms;
mod user_hooks;

pub use accounts::{Account, Accounts};
pub use conversation::{Conversation, Machine, Record};
pub use conversations::Conversations;
pub use core::{Clock, Core, SessionClosed};
pub use diversion::{Diversion, Diverted, Diverter, Failover, Origin};
pub use own_forks::{OwnFork, OwnForks};
pub use quota::{CredentialQuota, QuotaTracker};
pub use request::{ClientRequest, Rejection};
pub use servers::ServerLocks;
pub use session::{Session, SessionRecord};
pub use settings::LiveSettings;
pub use storage::{Kept, Revision, Storage, Stored};
pub use terms::Terms;
