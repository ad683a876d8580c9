//! What is known of each upstream, account and model. Only the learned limits are stored.

use std::hash::Hash;

use config::{Paths, Upstream};
use conversation::{ApiSpec, History, RequestInfo};
use engine::learned::stable_hash;
use engine::quirks::Quirks;
use http::HeaderMap;
use parking_lot::{Mutex, MutexGuard};

pub struct Accounts {
    quirks: Mutex<Quirks>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    /// A hash of the upstream, the account and the model.
    key: u64,
    pub credential: Credential,
    plan_name: &'static str,
}

impl Account {
    /// The account's name for the user, such as `subscription 3fa8`. It is the same for all tokens
    /// of a login.
    pub fn label(self, info: &RequestInfo) -> String {
        let credential = self.credential.to_hex();
        let id = info.account_id.as_deref().unwrap_or(&credential);
        let kind = if info.login { self.plan_name } else { "API key" };
        format!("{kind} {}", &blake3::hash(id.as_bytes()).to_hex()[..4])
    }

    /// The account as the engine identifies it. 64 bits of the credential's digest are enough to
    /// notice a new one.
    pub fn id(self) -> engine::request::Account {
        let credential =
            u64::from_be_bytes(std::array::from_fn(|at| self.credential.0.as_bytes()[at]));
        engine::request::Account { key: self.key, credential }
    }
}

/// A digest of an upstream and of the key or token that a request brings for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credential(blake3::Hash);

impl Credential {
    fn of(upstream: &Upstream, headers: &HeaderMap, spec: &ApiSpec) -> Self {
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
    /// If the file is missing or damaged, each limit is simply learned again.
    pub fn load(paths: &Paths) -> Self {
        let json = std::fs::read(paths.learned_limits()).unwrap_or_default();
        let quirks = Quirks::with_limits(serde_json::from_slice(&json).unwrap_or_default());
        Self { quirks: Mutex::new(quirks) }
    }

    /// Stores the learned limits if they have changed.
    pub async fn save(&self, paths: &Paths) {
        let Some(limits) = self.quirks().limits.take_unsaved() else { return };
        let (path, json) = (paths.learned_limits(), serde_json::json!(limits).to_string());
        let saved = host::blocking(move || config::files::write_private(&path, json.as_bytes()));
        if let Err(error) = saved.await {
            tracing::warn!("the limits that were learned will not outlast a restart: {error}");
        }
    }

    pub fn identify(
        &self,
        api: &ApiSpec,
        upstream: &Upstream,
        headers: &HeaderMap,
        history: &History,
        info: &RequestInfo,
    ) -> Account {
        let credential = Credential::of(upstream, headers, api);
        // A login's token changes every few hours, and its account does not.
        let account = info.account_id.as_deref().ok_or(credential);
        let key = stable_hash((&upstream.url, account, history.model(), info.long_context));
        Account { key, credential, plan_name: api.plan_name }
    }

    /// The account as it is known at another provider, whose quirks are its own.
    pub fn elsewhere(&self, account: Account, provider: impl Hash) -> Account {
        Account { key: stable_hash((account.key, provider)), ..account }
    }

    pub fn quirks(&self) -> MutexGuard<'_, Quirks> {
        self.quirks.lock()
    }
}
