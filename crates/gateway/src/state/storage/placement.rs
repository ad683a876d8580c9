//! The one place that decides whether a session's text goes to the disk or stays in memory.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::choices::UserChoices;
use super::tiers::Tier;
use crate::state::settings::LiveSettings;

pub struct Placement {
    settings: Arc<LiveSettings>,
    choices: Arc<UserChoices>,
    /// The sessions that stay in memory until the gateway stops, although they were not forgotten.
    memory_only: Mutex<HashSet<String>>,
    /// Another gateway may have the files open, and may forget a session without telling this one.
    has_successor: AtomicBool,
}

impl Placement {
    pub fn new(settings: Arc<LiveSettings>, choices: Arc<UserChoices>) -> Self {
        Self { settings, choices, memory_only: Mutex::default(), has_successor: false.into() }
    }

    /// The value of `storage.enabled`. This call does not wait.
    pub fn uses_disk(&self) -> bool {
        self.settings.get().storage.enabled
    }

    /// Keeps a session's text off the disk until the gateway stops. This call does not wait.
    pub fn keep_in_memory(&self, session: &str) {
        self.memory_only.lock().insert(session.to_owned());
    }

    /// The tier for a write that is about to be made. `None` means that the list of forgotten
    /// sessions cannot be read now, so that nothing may reach the disk yet.
    pub(super) fn tier_for_write(&self, session: &str) -> Option<Tier> {
        // Turning storage off must stop the very next write, and not wait for the timer.
        self.settings.refresh();
        if !self.uses_disk() {
            // Rows in memory hide those on the disk, so the session must not return there.
            self.keep_in_memory(session);
        }
        if self.has_successor.load(SeqCst) {
            self.choices.read_again();
        }
        if self.is_in_memory(session) {
            Some(Tier::Memory)
        } else {
            self.choices.is_loaded().then_some(Tier::Disk)
        }
    }

    /// Whether the session's next write would go to memory. This call does not wait.
    pub(super) fn is_in_memory(&self, session: &str) -> bool {
        !self.uses_disk()
            || self.memory_only.lock().contains(session)
            || self.choices.is_forgotten(session)
    }

    /// Whether this gateway is the one that indexes the archive on the disk.
    pub(super) fn owns_disk(&self) -> bool {
        self.uses_disk() && !self.has_successor.load(SeqCst)
    }

    pub(super) fn expect_successor(&self) {
        self.has_successor.store(true, SeqCst);
    }
}
