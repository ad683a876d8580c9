//! Limits and features that no setting tells, and that a reply or a compaction has shown.
//!
//! Finding one out can cost a pause, so unlike other quirks they outlast the gateway's process.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::machine::{Destination, RequestFacts};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct LearnedLimits {
    /// By [`Limit::key`] or [`Feature::key`].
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
    /// The window as one conversation has met it, where the upstream's error named no size. That
    /// is an inference, so it binds no other conversation.
    ConversationWindow,
    /// The largest request, inferred in the same way.
    ConversationBytes,
}

/// A part of the vendors' APIs that another server may ignore without a word.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Feature {
    SignedSummary,
    /// A request that reads the cache and generates nothing.
    KeepWarm,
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
        self.value(limit.key(facts), now)
    }

    pub fn learn(&mut self, limit: Limit, facts: RequestFacts, value: u64, now: Timestamp) {
        tracing::debug!(account = facts.account.key, ?limit, value, "a limit has shown");
        // A secondary is often a local server, which may be started again with other limits.
        let memory = if facts.destination == Destination::Primary { MEMORY } else { SHORT_MEMORY };
        self.insert(limit.key(facts), value, now, memory);
    }

    /// Whether the request's server and model have the feature. `None` until a reply has shown it.
    pub fn supports(&self, feature: Feature, facts: RequestFacts, now: Timestamp) -> Option<bool> {
        if facts.served.is_vendor {
            return Some(true);
        }
        self.value(feature.key(facts), now).map(|value| value != 0)
    }

    /// Returns true if this was not known.
    pub fn learn_support(
        &mut self,
        feature: Feature,
        facts: RequestFacts,
        is_supported: bool,
        now: Timestamp,
    ) -> bool {
        if facts.served.is_vendor {
            return false;
        }
        tracing::debug!(served = ?facts.served, ?feature, is_supported, "a feature has shown");
        let is_news = self.supports(feature, facts, now) != Some(is_supported);
        self.insert(feature.key(facts), is_supported.into(), now, MEMORY);
        is_news
    }

    pub fn forget(&mut self, limit: Limit, facts: RequestFacts) {
        self.is_unsaved |= self.limits.remove(&limit.key(facts)).is_some();
    }

    /// A copy to store, if anything has changed since the last.
    pub fn take_unsaved(&mut self) -> Option<Self> {
        std::mem::take(&mut self.is_unsaved).then(|| self.clone())
    }

    fn value(&self, key: u64, now: Timestamp) -> Option<u64> {
        self.limits.get(&key).filter(|learned| learned.holds(now)).map(|learned| learned.value)
    }

    fn insert(&mut self, key: u64, value: u64, now: Timestamp, memory: Duration) {
        let expires = now.checked_add(memory).unwrap_or(Timestamp::MAX);
        self.limits.retain(|_, learned| learned.holds(now));
        self.limits.insert(key, Learned { value, expires });
        self.is_unsaved = true;
    }
}

impl Limit {
    /// It covers what the settings say, so that a change to them replaces what was learned.
    pub(crate) fn key(self, facts: RequestFacts) -> u64 {
        let client_cap = matches!(self, Self::Client { .. }).then_some(facts.limits.client_cap);
        let parts = (self, facts.account.key, facts.model.window, client_cap);
        match self {
            Self::ConversationWindow | Self::ConversationBytes => {
                stable_hash((parts, facts.conversation))
            }
            _ => stable_hash(parts),
        }
    }
}

impl Feature {
    fn key(self, facts: RequestFacts) -> u64 {
        stable_hash((self, facts.served))
    }
}

/// A hash for keys that are stored. `DefaultHasher` may change with Rust, so the algorithm is named.
pub fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<SipHasher13>::new().hash_one(value)
}

impl Learned {
    /// A clock that is set far back does not prolong it.
    fn holds(&self, now: Timestamp) -> bool {
        now < self.expires && crate::policy::elapsed(now, self.expires) <= 2 * MEMORY
    }
}

const MEMORY: Duration = Duration::from_hours(7 * 24);
const SHORT_MEMORY: Duration = Duration::from_hours(6);

#[cfg(test)]
mod tests {
    /// Version 0.2.0 stored its keys with the `DefaultHasher` of Rust 1.95, which gave this value.
    #[test]
    fn stored_keys_keep_their_values() {
        assert_eq!(super::stable_hash(("pauseless", 7_u64, Some(true))), 200525181044593203);
    }
}
