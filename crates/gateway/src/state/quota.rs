//! The credentials that an upstream has accepted, each with what is known of its plan's limits.
//!
//! Entries are keyed by credential and not by account, since any client can claim an account. So
//! another user of the computer cannot spend the secondary's key. The price is that a renewed login
//! meets its limit once more.

use std::collections::HashMap;
use std::time::Duration;

use config::Paths;
use conversation::quota::{self, Gauge};
use engine::overflow::ReachedLimits;
use engine::time::elapsed;
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::accounts::Credential;
use super::{ClientRequest, Rejection};
use crate::net::Response;

pub struct QuotaTracker {
    /// The quotas, by the digest of their credential.
    quotas: Mutex<HashMap<String, CredentialQuota>>,
    /// This lock is held while the file is written, so that an older state cannot overwrite a
    /// newer.
    saving: Mutex<()>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct CredentialQuota {
    /// The account's name for the user, which is the same for all of its credentials.
    pub label: String,
    /// The id of the client that uses the credential.
    pub client: Option<String>,
    pub seen: Timestamp,
    pub gauges: Vec<Gauge>,
    pub limits: ReachedLimits,
}

impl QuotaTracker {
    /// A missing or damaged file costs one more rejection for each limit.
    pub fn load(paths: &Paths) -> Self {
        let json = std::fs::read(paths.limits()).unwrap_or_default();
        let quotas = serde_json::from_slice(&json).unwrap_or_default();
        Self { quotas: Mutex::new(quotas), saving: Mutex::default() }
    }

    /// `None` for a credential that the upstream has never accepted.
    pub fn get(&self, credential: Credential) -> Option<MappedMutexGuard<'_, CredentialQuota>> {
        MutexGuard::try_map(self.quotas.lock(), |quotas| quotas.get_mut(&*credential.to_hex())).ok()
    }

    pub fn all(&self) -> Vec<CredentialQuota> {
        self.quotas.lock().values().cloned().collect()
    }

    pub(super) fn save(&self, paths: &Paths) {
        let _in_order = self.saving.lock();
        let json = serde_json::json!(*self.quotas.lock()).to_string();
        if let Err(error) = config::files::write_private(&paths.limits(), json.as_bytes()) {
            tracing::warn!("the plan's limits will not outlast a restart: {error}");
        }
    }

    /// Records what the upstream's answer to a request sent at `sent` says of the quota. Returns true
    /// if the credential is new, or a limit was reached or lifted.
    pub(super) fn track(
        &self,
        call: &ClientRequest,
        sent: Timestamp,
        now: Timestamp,
        outcome: &Result<Response, Box<Rejection>>,
    ) -> bool {
        let (headers, exhausted) = match outcome {
            Ok(response) => (response.headers(), None),
            Err(rejection) => {
                let headers = rejection.response.headers();
                let Some(exhausted) = call.api().read_exhausted(headers, &rejection.error) else {
                    return false;
                };
                (headers, Some(exhausted))
            }
        };
        let model = call.history.model();
        let credential = call.account.credential.to_hex().to_owned();
        let mut quotas = self.quotas.lock();
        let mut changed = !quotas.contains_key(&credential);
        if changed {
            evict(&mut quotas, now);
        }
        let quota = quotas.entry(credential).or_insert_with(|| CredentialQuota {
            label: call.account.label(&call.info),
            client: Some(call.dialect().spec().client_id.to_owned()),
            seen: now,
            gauges: Vec::new(),
            limits: ReachedLimits::default(),
        });
        // Counting tokens is free, so it says nothing of the limits.
        if !call.counts_tokens() {
            quota.seen = now;
            update(&mut quota.gauges, call.api().read_gauges(headers));
            if let Some(exhausted) = exhausted {
                tracing::debug!(account = quota.label, %model, ?exhausted, "a limit is reached");
                quota.limits.handle_refusal(exhausted, quota::retry_after(headers), &model, now);
                changed = true;
            } else {
                changed |= quota.limits.handle_success(&model, sent);
            }
        }
        changed
    }
}

/// A reply reports only the limits that bind its model, so the others keep their last reading.
fn update(known: &mut Vec<Gauge>, read: Vec<Gauge>) {
    for gauge in read {
        if let Some(old) = known.iter_mut().find(|old| old.name == gauge.name) {
            *old = gauge;
        } else if known.len() < MAX_GAUGES {
            known.push(gauge);
        }
    }
}

/// Makes room for one more entry.
fn evict(quotas: &mut HashMap<String, CredentialQuota>, now: Timestamp) {
    quotas.retain(|_, quota| elapsed(quota.seen, now) < MAX_AGE);
    if quotas.len() >= MAX_CREDENTIALS
        && let Some((oldest, _)) = quotas.iter().min_by_key(|(_, quota)| quota.seen)
    {
        quotas.remove(&oldest.clone());
    }
}

/// An entry is kept for longer than a weekly limit lasts.
const MAX_AGE: Duration = Duration::from_secs(8 * 86_400);
const MAX_CREDENTIALS: usize = 64;
const MAX_GAUGES: usize = 32;
