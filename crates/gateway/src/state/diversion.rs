//! All that the request path knows of overflow: where to send a request, and a handle to send it by.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use conversation::{ApiError, Cause};
use engine::overflow::Reason;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use wire::Pieces;

use super::{ClientRequest, Conversation, Core, Rejection};
use crate::net::{Response, Route};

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

    /// Another provider has rejected the request in every view.
    fn failed(
        &self,
        origin: &Origin,
        diverted: &Diverted,
        error: &ApiError,
        tries: Tries,
    ) -> Recourse;

    /// The client's own upstream has rejected the history's ciphertext in every view.
    fn found_unreadable<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, ()>;
}

/// A request's failures at another provider so far.
#[derive(Clone, Copy)]
pub struct Tries {
    pub count: u32,
    /// Since the request came.
    pub elapsed: Duration,
}

pub enum Recourse {
    /// The same provider again, after this wait.
    Retry(Duration),
    /// The client's own upstream, whose answer is final. So a client gets its plan's own error.
    Plan,
    PassError,
}

/// Why another provider has not served a request.
#[derive(Clone)]
pub struct Setback {
    /// It has none of the provider's words, which may quote the conversation, so it can be logged.
    pub text: String,
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

/// Another provider, as one request reaches it. Our own requests made from that one go there too.
pub trait Diversion: Send + Sync {
    fn provider(&self) -> &str;

    /// True if requests are translated. Those have no signed summaries and no fallback.
    fn is_translated(&self) -> bool;

    /// The last prompt's estimated size, for a reply that reports no usage.
    fn estimated_tokens(&self) -> u64;

    /// `None` if the provider has accepted the last body that it was sent.
    fn setback(&self) -> Option<Setback>;

    /// The route to a provider that runs the model itself, which can be asked for its window.
    fn local_route(&self) -> BoxFuture<'_, Option<Arc<Route>>>;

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
    pub reason: Reason,
}

/// The destinations that one request tries in turn: [`first`](Self::first), then
/// [`after_rejection`](Self::after_rejection) until that gives none, or [`served`](Self::served).
pub struct Destinations {
    diverter: Arc<dyn Diverter>,
    origin: Origin,
    current: Option<Diverted>,
    tried: Vec<Arc<ClientRequest>>,
    skipped: Vec<String>,
    started: Instant,
    failures: u32,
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
        let (current, tried, skipped) = Default::default();
        Some(Self {
            diverter,
            origin,
            current,
            tried,
            skipped,
            started: Instant::now(),
            failures: 0,
        })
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
            self.failures += 1;
            let tries = Tries { count: self.failures, elapsed: self.started.elapsed() };
            match self.diverter.failed(&self.origin, diverted, error, tries) {
                Recourse::Retry(wait) => tokio::time::sleep(wait).await,
                Recourse::Plan => self.current = None,
                Recourse::PassError => return None,
            }
            return Some(self.call());
        }
        if self.failures > 0 {
            return None;
        }
        if cause == Cause::Thinking && self.current.is_none() {
            self.diverter.found_unreadable(&self.origin).await;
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
