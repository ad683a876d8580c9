//! What the gateway knows, shared by requests, background work and the control API.

mod accounts;
mod conversation;
mod conversations;
mod core;
mod events;
mod settings;
mod storage;

pub use accounts::{Account, Accounts, account_id};
pub use conversation::{Answered, Conversation, Job, Mark, Record, Rescues, Shown, State};
pub use conversations::Conversations;
pub use core::Core;
pub use events::Events;
pub use settings::LiveSettings;
pub use storage::{Addition, Storage};
