//! The sessions that pauseless itself has forked from a session of the user's.
//!
//! Such a fork is never listed, gets no background work and is not archived. Its costs count as its
//! parent's, and it is forgotten with its parent.

use std::collections::HashMap;

use parking_lot::Mutex;
use store::ledger::{Entry, Kind};

/// The forks by their session ids.
#[derive(Default)]
pub struct OwnForks(Mutex<HashMap<String, OwnFork>>);

pub struct OwnFork {
    pub parent: String,
    /// The kind under which the ledger lists the requests of the fork's client.
    pub billed_as: Kind,
}

impl OwnForks {
    pub(super) fn insert(&self, session: &str, fork: OwnFork) {
        self.0.lock().insert(session.to_owned(), fork);
    }

    pub fn contains(&self, session: &str) -> bool {
        self.0.lock().contains_key(session)
    }

    pub fn billed_as(&self, session: &str) -> Option<Kind> {
        self.0.lock().get(session).map(|fork| fork.billed_as)
    }

    pub fn of_parent(&self, parent: &str) -> Vec<String> {
        let forks = self.0.lock();
        forks.iter().filter(|(_, fork)| fork.parent == parent).map(|(id, _)| id.clone()).collect()
    }

    /// Turns a fork's entry into one of its parent's, in which the fork stands as a subagent.
    pub fn charge_to_parent(&self, mut entry: Entry) -> Entry {
        if let Some(fork) = self.0.lock().get(&entry.session) {
            entry.agent = Some(std::mem::replace(&mut entry.session, fork.parent.clone()));
        }
        entry
    }
}
