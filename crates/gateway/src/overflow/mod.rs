//! Overflow: while a limit of the plan is reached, its requests go to another model or provider.
//!
//! - `routing` reads the core's quotas, picks a request's destination, and makes a call for it. The
//!   gateway treats that like any other, so views, summaries and the ledger work there unchanged.
//! - `client` sends to the secondary with its `key`, and `relay` returns the reply or a `failure`.
//! - `notices` and `serving` tell the user, and `api` and `trial` serve the commands.

mod api;
mod client;
mod failure;
mod key;
mod notices;
mod relay;
mod routing;
mod serving;
mod trial;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use claude::secondary::ProviderQuirks;
use config::overflow::Secondary;
use conversation::{Cause, ConversationId};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub use api::routes;
use client::SecondaryClient;

use crate::state::{Core, Diverted, Diverter, Origin};

pub struct Overflow {
    core: Arc<Core>,
    /// For diverted calls, which the core holds. A strong reference there would be a cycle.
    this: Weak<Self>,
    key: key::Cache,
    notices: notices::Sent,
    sessions: serving::Sessions,
    /// By the secondary's model.
    quirks: Mutex<HashMap<(Secondary, String), ProviderQuirks>>,
    /// By conversation and the secondary's model. Each lives as long as a call that uses it.
    clients: Mutex<HashMap<(ConversationId, String), Weak<SecondaryClient>>>,
    last_error: failure::LastError,
}

impl Overflow {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            core,
            this: this.clone(),
            key: Default::default(),
            notices: Default::default(),
            sessions: Default::default(),
            quirks: Default::default(),
            clients: Default::default(),
            last_error: Default::default(),
        })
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
        self.notify_destination(origin, diverted);
    }

    fn failed(&self, origin: &Origin, diverted: &Diverted, cause: Cause) {
        if let Cause::TooLong(Some(excess)) = cause {
            self.notify_too_long(origin, &diverted.call, excess.window);
        }
    }
}
