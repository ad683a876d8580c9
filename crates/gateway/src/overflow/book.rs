//! The credentials that an upstream has recognised, each with its plan's limits.
//!
//! It goes by the credential and not by the account, which a client only claims. So nobody else on
//! the machine can spend the secondary's key, and a renewed login meets the limit once more.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use config::Paths;
use engine::overflow::Limits;
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use wire::limits::{self, Exhausted, Gauge};

use crate::messages::{Call, Rejection};
use crate::net::Response;
use crate::state::account_id;
use crate::{Gateway, elapsed};

#[derive(Default)]
pub struct Book {
    /// By a digest of the upstream and the credential. Read from the file at its first use.
    pages: Mutex<Option<HashMap<String, Page>>>,
    saving: Mutex<()>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Page {
    /// The same for all of an account's credentials.
    pub label: String,
    pub seen: Timestamp,
    pub gauges: Vec<Gauge>,
    pub limits: Limits,
}

impl Book {
    pub fn pages(&self, paths: &Paths) -> MappedMutexGuard<'_, HashMap<String, Page>> {
        // Without the file, each limit is only met once more.
        let load = || serde_json::from_slice(&std::fs::read(paths.limits()).ok()?).ok();
        MutexGuard::map(self.pages.lock(), |it| {
            it.get_or_insert_with(|| load().unwrap_or_default())
        })
    }

    fn save(&self, paths: &Paths) {
        let _in_order = self.saving.lock();
        let json = serde_json::json!(*self.pages(paths)).to_string();
        if let Err(error) = config::files::write_private(&paths.limits(), json.as_bytes()) {
            tracing::warn!("the plan's limits will not outlast a restart: {error}");
        }
    }
}

impl Gateway {
    /// `None` for a credential that the upstream has never recognised.
    pub(super) fn page(&self, call: &Call) -> Option<MappedMutexGuard<'_, Page>> {
        let pages = self.overflow.book.pages(&self.paths);
        MappedMutexGuard::try_map(pages, |pages| pages.get_mut(&credential(call))).ok()
    }

    /// Takes in what the upstream has answered to a request that was sent at `sent`.
    pub(super) fn enter_in_book(
        &self,
        call: &Call,
        sent: Timestamp,
        outcome: &Result<Response, Box<Rejection>>,
    ) {
        let (headers, exhausted) = match outcome {
            Ok(response) => (response.headers(), None),
            Err(rejection) => {
                let headers = rejection.response.headers();
                let Some(exhausted) = Exhausted::read(headers, &rejection.error) else { return };
                (headers, Some(exhausted))
            }
        };
        let (now, model, credential) =
            (self.now(), call.history.request().model(), credential(call));
        let mut pages = self.overflow.book.pages(&self.paths);
        let mut changed = !pages.contains_key(&credential);
        if changed {
            make_room(&mut pages, now);
        }
        let page = pages.entry(credential).or_insert_with_key(|credential| Page {
            label: label(call, credential),
            seen: now,
            gauges: Vec::new(),
            limits: Limits::default(),
        });
        // Counting tokens is free, so it says nothing of the limits.
        if !call.counts_tokens() {
            (page.seen, page.gauges) = (now, limits::gauges(headers));
            changed |= match exhausted {
                None => page.limits.handle_success(&model, sent),
                Some(exhausted) => {
                    page.limits.handle_refusal(
                        exhausted,
                        limits::retry_after(headers),
                        &model,
                        now,
                    );
                    true
                }
            };
        }
        drop(pages);
        if changed && self.settings.get().overflow.is_set_up() {
            let (book, paths) = (Arc::clone(&self.overflow.book), self.paths.clone());
            self.background.spawn_blocking(move || book.save(&paths));
        }
    }
}

fn credential(call: &Call) -> String {
    let mut digest = blake3::Hasher::new();
    digest.update(call.route.upstream.url.as_str().as_bytes());
    for name in ["authorization", "x-api-key"] {
        digest.update(b"\n").update(call.headers.get(name).map_or(&[], |value| value.as_bytes()));
    }
    digest.finalize().to_hex().to_string()
}

fn label(call: &Call, credential: &str) -> String {
    let account = account_id(call.history.request());
    let digest = blake3::hash(account.as_deref().unwrap_or(credential).as_bytes()).to_hex();
    let kind = if call.is_login() { "subscription" } else { "API key" };
    format!("{kind} {}", &digest[..4])
}

fn make_room(pages: &mut HashMap<String, Page>, now: Timestamp) {
    pages.retain(|_, page| elapsed(page.seen, now) < MEMORY);
    let oldest = pages.iter().min_by_key(|(_, page)| page.seen).map(|(key, _)| key.clone());
    if let Some(oldest) = oldest.filter(|_| pages.len() >= MAX_PAGES) {
        pages.remove(&oldest);
    }
}

/// Longer than a weekly limit lasts.
const MEMORY: Duration = Duration::from_secs(8 * 86_400);
const MAX_PAGES: usize = 64;
