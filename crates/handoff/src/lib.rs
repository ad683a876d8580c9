//! HANDOFF.md: brief, write, commit.
//!
//! When a session ends, a [`fork`] of it writes a [`Draft`]. That becomes a [`Section`] of the
//! [`File`], and [`commit()`] records the section alone. When a session starts, [`brief`] tells it
//! where the last one left off.

mod briefing;
mod client;
mod clip;
mod commit;
mod consent;
mod draft;
mod file;
pub mod fork;
mod git;
mod marker;
mod quote;
mod secrets;
mod section;
mod tasks;

pub use briefing::{Briefing, MAX_BRIEFING_CHARS, brief, brief_late};
pub use client::ClientProcess;
pub use clip::length;
pub use commit::commit;
pub use consent::{SETTING, give_consent, has_consent};
pub use draft::Draft;
pub use file::{File, NAME, repository};
pub use git::Git;
pub use section::{Section, new_id};
pub use tasks::find_tasks;
