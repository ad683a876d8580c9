//! Overflow: while a limit of the plan is reached, its requests go to another model or provider.
//! What differs between clients is behind [`client::overflow::Adapter`].
//!
//! - `routing` reads the core's quotas, picks a model and a provider, and makes a request for them.
//!   The gateway treats that request like any other, so views, summaries and the ledger work for it.
//! - `send` sends through a `client` for the secondary, with its `key` and its `originals`, and
//!   `relay` returns the reply. After a `failure`, `retry` carries out what the engine decides.
//! - `notices` and `serving` tell the user, and `api` and `trial` serve the commands.

mod api;
mod blocked;
mod client;
mod failure;
mod key;
mod notices;
mod originals;
mod relay;
mod retry;
mod routing;
mod send;
mod serving;
mod trial;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ::client::ClientApp;
use ::client::overflow::Translation;
use config::overflow::Secondary;
use conversation::ApiError;
use engine::overflow::{Cooldowns, Retries, RetryDecision};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use self::client::SecondaryClient;
pub use api::routes;

use crate::state::{Core, Diverted, Diverter, Origin};

pub struct Overflow {
    core: Arc<Core>,
    /// The reference for diverted requests. The core holds those, so a strong one would be a cycle.
    this: Weak<Self>,
    keys: key::Cache,
    notices: notices::Sent,
    sessions: serving::Sessions,
    translations: Mutex<HashMap<ModelAt, Option<Arc<dyn Translation>>>>,
    cooldowns: Mutex<Cooldowns>,
    last_errors: failure::LastErrors,
}

/// A secondary, one of its models, and that model's window.
type ModelAt = (Secondary, String, u64);

impl Overflow {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            core,
            this: this.clone(),
            keys: Default::default(),
            notices: Default::default(),
            sessions: Default::default(),
            translations: Default::default(),
            cooldowns: Default::default(),
            last_errors: Default::default(),
        })
    }

    fn app(&self, origin: &Origin) -> &'static dyn ClientApp {
        self.core.clients.find(Some(origin.call.dialect().spec().client_id))
    }

    /// The secondaries that are set up, each with its client. `only` is a client's id.
    fn secondaries(&self, only: Option<&str>) -> Vec<(&'static dyn ClientApp, Secondary)> {
        let settings = self.core.settings.get();
        let apps = self.core.clients.iter().filter(|app| only.is_none_or(|id| id == app.id()));
        apps.filter_map(|app| Some((app, settings.secondary(app.overflow().ok()?.slot())?)))
            .collect()
    }

    fn translation(&self, client: &SecondaryClient) -> Option<Arc<dyn Translation>> {
        let SecondaryClient { adapter, secondary, target, .. } = client;
        let mut translations = self.translations.lock();
        let known = translations.entry((secondary.clone(), target.id.clone(), target.model.window));
        known.or_insert_with(|| adapter.translation(secondary, target)).clone()
    }
}

impl Diverter for Overflow {
    fn pick<'a>(
        &'a self,
        origin: &'a Origin,
        skipped: &'a [String],
    ) -> BoxFuture<'a, Option<Diverted>> {
        Box::pin(self.route(origin, skipped))
    }

    fn served(&self, origin: &Origin, diverted: Option<&Diverted>) {
        self.sessions.record(origin, diverted);
        self.notify_diversion(origin, diverted);
    }

    fn failed(
        &self,
        origin: &Origin,
        diverted: &Diverted,
        error: &ApiError,
        retries: &mut Retries,
        elapsed: Duration,
    ) -> RetryDecision {
        self.handle_failure(origin, diverted, error, retries, elapsed)
    }

    fn found_unreadable<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, ()> {
        Box::pin(self.handle_unreadable_history(origin))
    }
}
