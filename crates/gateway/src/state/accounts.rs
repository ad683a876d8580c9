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
    /// Keyed anew in each process, so a hash says nothing of the credential.
    hasher: RandomState,
    lessons: Mutex<HashMap<u64, UpstreamQuirks>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    /// The upstream, the account and the model.
    key: u64,
    pub credential: u64,
    /// The request carries the beta for a 1M window.
    pub long_context: bool,
}

impl Accounts {
    pub fn identify(&self, upstream: &Upstream, headers: &HeaderMap, request: &Request) -> Account {
        let credential =
            self.hasher.hash_one((headers.get("authorization"), headers.get("x-api-key")));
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
