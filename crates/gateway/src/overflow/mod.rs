//! Overflow: while a limit of the plan is reached, its requests go to another model or provider.
//!
//! - `book` notes what the upstream says of each credential's limits.
//! - `routing` picks a request's way, and makes a [`Call`] for it. The rest of the gateway treats
//!   that like any other, so views, summaries and the ledger work there unchanged.
//! - `link` sends to the secondary with its `key`, and `relay` brings back the reply, or a `failure`.
//! - `notices` tells the user, and `api` and `trial` serve the commands.

mod api;
mod book;
mod failure;
mod key;
mod link;
mod notices;
mod relay;
mod routing;
mod trial;

use std::collections::HashMap;
use std::sync::Arc;

use config::overflow::Secondary;
use engine::overflow::Limit;
use http::HeaderMap;
use parking_lot::Mutex;
use wire::Pieces;
use wire::secondary::ProviderQuirks;

pub(crate) use api::routes;
pub use link::Link;

use crate::Gateway;
use crate::messages::{Call, Rejection};
use crate::net::Response;

#[derive(Default)]
pub struct Overflow {
    book: Arc<book::Book>,
    key: key::Cache,
    told: notices::Told,
    /// By the secondary's model.
    manners: Mutex<HashMap<(Secondary, String), ProviderQuirks>>,
    trouble: failure::Trouble,
}

/// Why a call is not the one that the client made, and where it goes.
pub struct Detour {
    /// `None` if the user has forced it.
    limit: Option<Limit>,
    /// `None` for another model of the plan.
    pub link: Option<Arc<Link>>,
}

impl Gateway {
    /// Sends a body on the call's way. Every Messages request leaves through here.
    pub(crate) async fn send(
        &self,
        call: &Call,
        headers: HeaderMap,
        body: &Pieces,
    ) -> Result<Response, Box<Rejection>> {
        let Some(Detour { limit, link: Some(link) }) = &call.detour else {
            let sent = self.now();
            let outcome = call.post(headers, body).await;
            self.enter_in_book(call, sent, &outcome);
            return outcome;
        };
        let outlook = notices::outlook(limit.as_ref());
        // A summary may be asked for long after its call was routed.
        match self.objection_to(&link.secondary) {
            Some(objection) => Err(failure::Failure::lasting(objection).explain(&outlook)),
            None => link.exchange(self, &headers, body, outlook).await,
        }
    }
}
