//! What is known of each upstream, account and model. It lives in memory only.

use std::hash::{BuildHasher, Hash, RandomState};

use config::Upstream;
use conversation::{History, RequestInfo, Spec};
use engine::quirks::{self, Quirks};
use http::HeaderMap;
use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Accounts {
    hasher: RandomState,
    quirks: Mutex<Quirks>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    /// The upstream, the account and the model.
    key: u64,
    pub credential: Credential,
}

impl Account {
    /// How the engine knows it. The first 64 bits of a credential's digest tell it from the next.
    pub fn id(self) -> quirks::Account {
        let credential =
            u64::from_be_bytes(std::array::from_fn(|at| self.credential.0.as_bytes()[at]));
        quirks::Account { key: self.key, credential }
    }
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

    /// The account as it is known at another provider, whose quirks are its own.
    pub fn elsewhere(&self, account: Account, provider: impl Hash) -> Account {
        Account { key: self.hasher.hash_one((account.key, provider)), ..account }
    }

    pub fn quirks(&self) -> MutexGuard<'_, Quirks> {
        self.quirks.lock()
    }
}
