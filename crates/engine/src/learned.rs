//! The limits and features that no setting tells, and the rules by which replies, errors and the
//! client's compactions reveal them. Nothing outside this file can change what was learned.
//!
//! Finding out a limit can cost a pause, so unlike [quirks](crate::quirks) limits are stored.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash};
use std::time::Duration;

use conversation::Cause;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::request::{ProviderKind, RequestFacts};
use crate::server::Servers;
use crate::time::elapsed;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct LearnedLimits {
    /// The keys are those of [`LimitKind::key`] and [`Feature::key`].
    limits: HashMap<u64, Learned>,
    #[serde(skip)]
    is_unsaved: bool,
}

/// A part of the vendors' APIs that another server may ignore without an error.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Feature {
    SignedSummary,
    /// A request that reads the cache and generates nothing.
    KeepWarm,
}

/// The size of a request as it went upstream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestSize {
    pub tokens: u64,
    pub bytes: u64,
}

/// A request that the upstream has refused for its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Oversized {
    pub size: RequestSize,
    pub status: u16,
    pub cause: Cause,
    /// The error named no cause, and a probe has shown that it means `cause`.
    pub is_inferred: bool,
    /// The tokens of a smaller request that the upstream served just before.
    pub served_tokens: Option<u64>,
}

impl LearnedLimits {
    /// The window of the request's model. A local server knows its window exactly. A hosted
    /// gateway may only repeat a table, so a size that an error has named also bounds its word.
    pub(crate) fn window(&self, facts: RequestFacts, servers: &Servers, now: Timestamp) -> u64 {
        let told = servers.description(facts.served);
        let is_exact = told.is_local && told.window.is_some();
        let learned = |kind| if is_exact { None } else { self.get(kind, facts, now) };
        [told.window, learned(LimitKind::ConversationWindow)]
            .into_iter()
            .flatten()
            .fold(learned(LimitKind::Window).unwrap_or(facts.model.window), u64::min)
    }

    /// The most bytes that the upstream takes in one request.
    pub(crate) fn max_bytes(&self, facts: RequestFacts, now: Timestamp) -> u64 {
        let learned =
            [LimitKind::Bytes, LimitKind::ConversationBytes].map(|kind| self.get(kind, facts, now));
        learned.into_iter().flatten().fold(facts.limits.max_bytes, u64::min)
    }

    /// Whether a probe in this conversation has already shown that this size draws `cause`.
    pub(crate) fn is_inferred_too_large(
        &self,
        facts: RequestFacts,
        cause: Cause,
        size: RequestSize,
        now: Timestamp,
    ) -> bool {
        let learned = |kind| self.get(kind, facts, now);
        match cause {
            Cause::TooLarge => {
                learned(LimitKind::ConversationBytes).is_some_and(|most| size.bytes >= most)
            }
            _ => learned(LimitKind::ConversationWindow).is_some_and(|window| size.tokens > window),
        }
    }

    /// The upstream has served a request of this size, which disproves any smaller limit.
    pub(crate) fn handle_served(
        &mut self,
        facts: RequestFacts,
        RequestSize { tokens, bytes }: RequestSize,
        servers: &mut Servers,
        now: Timestamp,
    ) {
        if tokens > self.window(facts, servers, now) {
            servers.handle_served(facts.served, tokens);
            let inferred = self.get(LimitKind::ConversationWindow, facts, now);
            match inferred.filter(|window| tokens > *window) {
                // An inferred window is only a lower bound, so a little more does not disprove it.
                Some(window) if tokens < window + window / 3 => {
                    self.learn(LimitKind::ConversationWindow, facts, tokens, now)
                }
                Some(_) => self.forget(LimitKind::ConversationWindow, facts),
                None => {}
            }
        }
        if facts.provider == ProviderKind::Primary && tokens > self.window(facts, servers, now) {
            match facts.limits.long_window {
                Some(long) => self.learn(LimitKind::Window, facts, long.max(tokens), now),
                None if tokens < facts.model.window => {
                    self.learn(LimitKind::Window, facts, tokens, now)
                }
                None => self.forget(LimitKind::Window, facts),
            }
        }
        if bytes > self.max_bytes(facts, now) {
            self.forget(LimitKind::Bytes, facts);
            self.forget(LimitKind::ConversationBytes, facts);
        }
    }

    /// The upstream has refused a request for its size.
    pub(crate) fn handle_oversized(
        &mut self,
        facts: RequestFacts,
        Oversized { size, status, cause, is_inferred, served_tokens }: Oversized,
        servers: &Servers,
        now: Timestamp,
    ) {
        match (cause, served_tokens) {
            (Cause::TooLong(Some(excess)), _) => {
                self.learn(LimitKind::Window, facts, excess.window, now);
            }
            // The window is at least what was last served, and less than what is now refused.
            (Cause::TooLong(None), Some(served))
                if size.tokens < self.window(facts, servers, now) =>
            {
                let least = size.tokens / 4 * 3;
                let is_certain =
                    !is_inferred && served >= least && facts.limits.long_window.is_none();
                let kind =
                    if is_certain { LimitKind::Window } else { LimitKind::ConversationWindow };
                self.learn(kind, facts, served.max(least), now);
            }
            (Cause::TooLarge, _) if is_inferred => {
                self.learn(LimitKind::ConversationBytes, facts, size.bytes, now);
            }
            (Cause::TooLarge, _) if status == 413 => {
                self.learn(LimitKind::Bytes, facts, size.bytes.max(MIN_LEARNED_BYTES), now);
            }
            _ => {}
        }
    }

    /// The context at which the client was seen to compact in the folder with this hash.
    pub(crate) fn client_limit(
        &self,
        facts: RequestFacts,
        folder: u64,
        now: Timestamp,
    ) -> Option<u64> {
        self.get(LimitKind::Client { folder }, facts, now)
    }

    /// The client has compacted at a context of `tokens`, which is sooner than its settings say.
    pub(crate) fn handle_client_compacted(
        &mut self,
        facts: RequestFacts,
        folder: u64,
        tokens: u64,
        now: Timestamp,
    ) {
        self.learn(LimitKind::Client { folder }, facts, tokens, now);
    }

    /// The client has gone past its learned limit without compacting.
    pub(crate) fn handle_client_limit_passed(&mut self, facts: RequestFacts, folder: u64) {
        self.forget(LimitKind::Client { folder }, facts);
    }

    /// Whether the request's server and model have the feature. `None` until a reply has shown it.
    pub(crate) fn supports(
        &self,
        feature: Feature,
        facts: RequestFacts,
        now: Timestamp,
    ) -> Option<bool> {
        if facts.served.is_vendor {
            return Some(true);
        }
        self.value(feature.key(facts), now).map(|value| value != 0)
    }

    /// A reply has shown whether its server has the feature. Returns true if that was not known.
    pub(crate) fn handle_support(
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

    /// A copy to store, if anything has changed since the last copy was taken.
    pub fn take_unsaved(&mut self) -> Option<Self> {
        std::mem::take(&mut self.is_unsaved).then(|| self.clone())
    }

    fn get(&self, kind: LimitKind, facts: RequestFacts, now: Timestamp) -> Option<u64> {
        if self.limits.is_empty() {
            return None;
        }
        self.value(kind.key(facts), now)
    }

    fn learn(&mut self, kind: LimitKind, facts: RequestFacts, value: u64, now: Timestamp) {
        tracing::debug!(account = facts.account.key, limit = ?kind, value, "a limit has shown");
        // A secondary is often a local server, which may be started again with other limits.
        let memory = if facts.provider == ProviderKind::Primary { MEMORY } else { SHORT_MEMORY };
        self.insert(kind.key(facts), value, now, memory);
    }

    fn forget(&mut self, kind: LimitKind, facts: RequestFacts) {
        self.is_unsaved |= self.limits.remove(&kind.key(facts)).is_some();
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

/// Identifies the account, model, settings and folder for which a client's limit holds.
pub(crate) fn client_limit_key(facts: RequestFacts, folder: u64) -> u64 {
    LimitKind::Client { folder }.key(facts)
}

/// A hash for keys that are stored. `DefaultHasher` may change with Rust, so the algorithm is named.
pub fn stable_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<SipHasher13>::new().hash_one(value)
}

/// The position of each variant is hashed into stored keys, so the order must not change.
#[derive(Clone, Copy, Debug, Hash)]
enum LimitKind {
    /// The model's window, in tokens.
    Window,
    /// The largest request that the upstream takes.
    Bytes,
    /// The context at which the client compacts in the folder with this hash.
    Client { folder: u64 },
    /// The window as one conversation has met it, where the upstream's error named no size. Such
    /// a window is an inference, so it binds no other conversation.
    ConversationWindow,
    /// The largest request as one conversation has met it, where the error named no cause.
    ConversationBytes,
}

impl LimitKind {
    /// The key covers what the settings say, so that a change to them replaces what was learned.
    fn key(self, facts: RequestFacts) -> u64 {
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

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Learned {
    value: u64,
    expires: Timestamp,
}

impl Learned {
    /// An expiry that is implausibly far off shows a clock that was set back, and counts as passed.
    fn holds(&self, now: Timestamp) -> bool {
        now < self.expires && elapsed(now, self.expires) <= 2 * MEMORY
    }
}

const MEMORY: Duration = Duration::from_hours(7 * 24);
const SHORT_MEMORY: Duration = Duration::from_hours(6);
/// A 413 for fewer bytes is about one message or a rate of tokens, and not about the body's size.
const MIN_LEARNED_BYTES: u64 = 500_000;

#[cfg(test)]
mod tests {
    /// Version 0.2.0 stored its keys with the `DefaultHasher` of Rust 1.95, which gave this value.
    #[test]
    fn stored_keys_keep_their_values() {
        assert_eq!(super::stable_hash(("pauseless", 7_u64, Some(true))), 200525181044593203);
    }
}
