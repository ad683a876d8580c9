//! What is known of each upstream, account and model. It lives in memory only.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use config::Upstream;
use engine::lessons::UpstreamQuirks;
use http::HeaderMap;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use wire::Request;
use wire::json::Object;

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
    /// The request carries the beta for a 1M window.
    pub long_context: bool,
}

/// A digest of an upstream and of the key or token that a request brings for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credential(blake3::Hash);

impl Credential {
    fn of(upstream: &Upstream, headers: &HeaderMap) -> Self {
        let mut digest = blake3::Hasher::new();
        digest.update(upstream.url.as_str().as_bytes());
        for name in ["authorization", "x-api-key"] {
            digest.update(b"\n").update(headers.get(name).map_or(&[], |value| value.as_bytes()));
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
    pub fn identify(&self, upstream: &Upstream, headers: &HeaderMap, request: &Request) -> Account {
        let credential = Credential::of(upstream, headers);
        // A login's token changes every few hours, and its account does not.
        let account = account_id(request).ok_or(credential);
        let mut betas = headers.get_all("anthropic-beta").iter().filter_map(|it| it.to_str().ok());
        let long_context = betas.any(|betas| betas.contains("context-1m"));
        let key = self.hasher.hash_one((&upstream.url, account, request.model(), long_context));
        Account { key, credential, long_context }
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

/// The account that the client says it is logged in to.
pub fn account_id(request: &Request) -> Option<String> {
    let user = request.object("metadata")?.text("user_id")?;
    Some(Object::parse(&user)?.text("account_uuid")?.into_owned()).filter(|id| !id.is_empty())
}
