//! Limits that no setting tells, and that an error or a compaction has shown.
//!
//! Finding one out can cost a pause, so unlike other quirks they outlast the gateway's process.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::machine::{Destination, RequestFacts};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct LearnedLimits {
    /// By [`Limit::key`].
    limits: HashMap<u64, Learned>,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Limit {
    /// The model's window, in tokens.
    Window,
    /// The largest request that the upstream takes.
    Bytes,
    /// The context at which the client compacts in the folder with this hash.
    Client { folder: u64 },
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Learned {
    value: u64,
    expires: Timestamp,
}

impl LearnedLimits {
    pub fn get(&self, limit: Limit, facts: RequestFacts, now: Timestamp) -> Option<u64> {
        if self.limits.is_empty() {
            return None;
        }
        let learned = self.limits.get(&limit.key(facts))?;
        learned.holds(now).then_some(learned.value)
    }

    pub fn learn(&mut self, limit: Limit, facts: RequestFacts, value: u64, now: Timestamp) {
        tracing::debug!(account = facts.account.key, ?limit, value, "a limit has shown");
        // A secondary is often a local server, which may be started again with other limits.
        let memory = if facts.destination == Destination::Primary { MEMORY } else { SHORT_MEMORY };
        let expires = now.checked_add(memory).unwrap_or(Timestamp::MAX);
        self.limits.retain(|_, learned| learned.holds(now));
        self.limits.insert(limit.key(facts), Learned { value, expires });
        self.is_unsaved = true;
    }

    pub fn forget(&mut self, limit: Limit, facts: RequestFacts) {
        self.is_unsaved |= self.limits.remove(&limit.key(facts)).is_some();
    }

    /// A copy to store, if anything has changed since the last.
    pub fn take_unsaved(&mut self) -> Option<Self> {
        std::mem::take(&mut self.is_unsaved).then(|| self.clone())
    }
}

impl Limit {
    /// It covers what the settings say, so that a change to them replaces what was learned.
    pub(crate) fn key(self, facts: RequestFacts) -> u64 {
        let client_cap = matches!(self, Self::Client { .. }).then_some(facts.limits.client_cap);
        let parts = (self, facts.account.key, facts.model.window, client_cap);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(parts)
    }
}

impl Learned {
    /// A clock that is set far back does not prolong it.
    fn holds(&self, now: Timestamp) -> bool {
        now < self.expires && crate::policy::elapsed(now, self.expires) <= 2 * MEMORY
    }
}

const MEMORY: Duration = Duration::from_hours(7 * 24);
const SHORT_MEMORY: Duration = Duration::from_hours(6);
