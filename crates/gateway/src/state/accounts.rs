//! What is known of each upstream, account and model. It lives in memory only.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use config::Upstream;
use conversation::{History, RequestInfo, Spec};
use engine::lessons::UpstreamQuirks;
use http::HeaderMap;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

#[derive(Default)]
pub struct Accounts {
    hasher: RandomState,
    lessons: Mutex<HashMap<u64, UpstreamQuirks>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    /// The upstream, the account and the model.
    key: u64,
    pub credential: Credential,
}

/// A digest of an upstream and of the key or token that a request brings for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credential(blake3::Hash);

impl Credential {
    fn of(upstream: &Upstream, headers: &HeaderMap, spec: &Spec) -> Self {
        let mut digest = blake3::Hasher::new();
        digest.update(upstream.url.as_str().as_bytes());
        for name in spec.credential_headers {
            digest.update(b"\n").update(headers.get(*name).map_or(&[], |value| value.as_bytes()));
        }
        Self(digest.finalize())
    }

    /// The digest as `limits.json` stores it.
    pub fn to_hex(self) -> impl std::ops::Deref<Target = str> {
        self.0.to_hex()
    }

    /// Its first 64 bits, by which the engine tells one token from the next.
    pub fn id(self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0.as_bytes()[index]))
    }
}

impl Accounts {
    pub fn identify(
        &self,
        upstream: &Upstream,
        headers: &HeaderMap,
        history: &History,
        info: &RequestInfo,
    ) -> Account {
        let credential = Credential::of(upstream, headers, history.dialect().spec());
        // A login's token changes every few hours, and its account does not.
        let account = info.account_id.as_deref().ok_or(credential);
        let key =
            self.hasher.hash_one((&upstream.url, account, history.model(), info.long_context));
        Account { key, credential }
    }

    /// The account as it is known at another provider, whose lessons are its own.
    pub fn elsewhere(&self, account: Account, provider: impl Hash) -> Account {
        Account { key: self.hasher.hash_one((account.key, provider)), ..account }
    }

    pub fn lessons(&self, account: Account) -> MappedMutexGuard<'_, UpstreamQuirks> {
        MutexGuard::map(self.lessons.lock(), |lessons| lessons.entry(account.key).or_default())
    }

    pub fn any_halted(&self, now: jiff::Timestamp) -> bool {
        self.lessons.lock().values().any(|lessons| lessons.halted(now))
    }
}
