//! All that the request path knows of overflow: where to send a request, and a handle to send it by.

use std::path::PathBuf;
use std::sync::Arc;

use conversation::{ApiError, Cause};
use engine::overflow::Limit;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use wire::Pieces;

use super::{ClientRequest, Conversation, Core, Rejection};
use crate::net::Response;

/// Chooses another model or provider for a request.
pub trait Diverter: Send + Sync {
    /// `None` sends the request as the client made it. `skipped` names the models that have
    /// rejected it for another reason than a limit.
    fn pick<'a>(
        &'a self,
        origin: &'a Origin,
        skipped: &'a [String],
    ) -> BoxFuture<'a, Option<Diverted>>;

    /// The request has been served, as `diverted` or as the client made it.
    fn served(&self, origin: &Origin, diverted: Option<&Diverted>);

    /// A diverted request has been rejected, and the client gets the error.
    fn failed(&self, origin: &Origin, diverted: &Diverted, cause: Cause);
}

/// Another provider, as one request reaches it. Our own requests made from that one go there too.
pub trait Diversion: Send + Sync {
    fn provider(&self) -> &str;

    /// True if requests are translated. Those have no signed summaries and no fallback.
    fn is_translated(&self) -> bool;

    /// The last prompt's estimated size, for a reply that reports no usage.
    fn estimated_tokens(&self) -> u64;

    /// `headers` are the client's. The provider gets none of its credentials.
    fn send<'a>(
        &'a self,
        headers: &'a HeaderMap,
        body: &'a Pieces,
    ) -> BoxFuture<'a, Result<Response, Box<Rejection>>>;
}

/// A request as the client made it, and what is known of where it came from.
pub struct Origin {
    pub conversation: Arc<Conversation>,
    pub call: Arc<ClientRequest>,
    /// The session's folder, if a hook has named it.
    pub folder: Option<PathBuf>,
    /// The conversation's newest step. It names the folder when a side request does not.
    pub latest_step: Option<Arc<ClientRequest>>,
}

/// A request to send in place of the client's.
pub struct Diverted {
    /// It has a [`Diversion`] unless it goes to another model of the same plan.
    pub call: Arc<ClientRequest>,
    /// The limit that caused it. `None` if the user has forced overflow.
    pub limit: Option<Limit>,
}

/// The destinations that one request tries in turn: [`first`](Self::first), then
/// [`after_rejection`](Self::after_rejection) until that gives none, or [`served`](Self::served).
pub struct Destinations {
    diverter: Arc<dyn Diverter>,
    origin: Origin,
    current: Option<Diverted>,
    tried: Vec<Arc<ClientRequest>>,
    skipped: Vec<String>,
}

impl Destinations {
    /// `None` with overflow off, when the request has only the client's own destination. The one
    /// exception follows a diverted request, so that the session is told that it is back.
    pub fn new(
        core: &Core,
        diverter: Arc<dyn Diverter>,
        conversation: &Arc<Conversation>,
        call: &Arc<ClientRequest>,
    ) -> Option<Self> {
        let is_on = core.settings.get().overflow.is_on();
        let was_diverted =
            conversation.lock().machine.answered_request().is_some_and(|(last, _)| last.diverted);
        if !(is_on || was_diverted) || call.counts_tokens() {
            return None;
        }
        let origin = Origin {
            conversation: conversation.clone(),
            call: call.clone(),
            folder: conversation.session.folder(),
            latest_step: conversation.latest_request(),
        };
        Some(Self { diverter, origin, current: None, tried: Vec::new(), skipped: Vec::new() })
    }

    pub async fn first(&mut self) -> Arc<ClientRequest> {
        self.current = self.diverter.pick(&self.origin, &self.skipped).await;
        self.call()
    }

    /// The request to send next, or `None` if the client gets this error.
    pub async fn after_rejection(&mut self, error: &ApiError) -> Option<Arc<ClientRequest>> {
        let (rejected, cause) = (self.call(), error.cause);
        if let Some(diverted) = &self.current
            && rejected.diversion.is_some()
        {
            self.diverter.failed(&self.origin, diverted, cause);
            return None;
        }
        if error.status.is_client_error() && cause != Cause::Limit {
            self.skipped.push(rejected.history.model().into_owned());
        }
        self.tried.push(rejected);
        let next = self.first().await;
        let is_new = self.tried.iter().all(|tried| tried.account != next.account);
        is_new.then_some(next)
    }

    pub fn served(&self) {
        self.diverter.served(&self.origin, self.current.as_ref());
    }

    fn call(&self) -> Arc<ClientRequest> {
        self.current.as_ref().map_or(&self.origin.call, |diverted| &diverted.call).clone()
    }
}
