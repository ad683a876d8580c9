//! All that the request path knows of overflow: where to send a request, and where next.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use conversation::{ApiError, Cause};
use engine::overflow::{Reason, Retries, RetryDecision};
use futures_util::future::BoxFuture;

use super::{ClientRequest, Conversation, Core};

/// Chooses another model or provider for a request.
pub trait Diverter: Send + Sync {
    /// `None` sends the request as the client made it. `skipped` names the models that have
    /// rejected the request for another reason than a limit.
    fn pick<'a>(
        &'a self,
        origin: &'a Origin,
        skipped: &'a [String],
    ) -> BoxFuture<'a, Option<Diverted>>;

    /// The request has been served, as `diverted` or as the client made it.
    fn served(&self, origin: &Origin, diverted: Option<&Diverted>);

    /// Another provider has rejected the request in every view, `elapsed` after the request came.
    /// Returns what `retries` decides, and tells the user of that.
    fn failed(
        &self,
        origin: &Origin,
        diverted: &Diverted,
        error: &ApiError,
        retries: &mut Retries,
        elapsed: Duration,
    ) -> RetryDecision;

    /// The client's own upstream has rejected the history's ciphertext in every view.
    fn found_unreadable<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, ()>;
}

/// A request as the client made it, and what is known of where it came from.
pub struct Origin {
    pub conversation: Arc<Conversation>,
    pub call: Arc<ClientRequest>,
    /// The session's folder, if a hook has named it.
    pub folder: Option<PathBuf>,
    /// The conversation's newest step, which names the folder when a side request does not.
    pub latest_step: Option<Arc<ClientRequest>>,
}

/// A request to send in place of the client's.
pub struct Diverted {
    /// The request has a [`Diversion`](super::Diversion) unless it goes to another model of the same plan.
    pub call: Arc<ClientRequest>,
    pub reason: Reason,
}

/// The models and providers that one request tries in turn: [`first`](Self::first), then
/// [`after_rejection`](Self::after_rejection) until that gives none, or [`served`](Self::served).
pub struct Failover {
    diverter: Arc<dyn Diverter>,
    origin: Origin,
    current: Option<Diverted>,
    retries: Retries,
    started: Instant,
}

impl Failover {
    /// Returns `None` with overflow off, when the request can only go where the client sent it. The
    /// step after a diverted one is an exception, so that the session is told that it is back.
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
        let (retries, started) = (Retries::default(), Instant::now());
        Some(Self { diverter, origin, current: None, retries, started })
    }

    pub async fn first(&mut self) -> Arc<ClientRequest> {
        self.current = self.diverter.pick(&self.origin, self.retries.skipped()).await;
        self.call()
    }

    /// The request to send next, or `None` if the client gets this error.
    pub async fn after_rejection(&mut self, error: &ApiError) -> Option<Arc<ClientRequest>> {
        let rejected = self.call();
        if let Some(diverted) = &self.current
            && rejected.diversion.is_some()
        {
            let (retries, elapsed) = (&mut self.retries, self.started.elapsed());
            match self.diverter.failed(&self.origin, diverted, error, retries, elapsed) {
                RetryDecision::Retry(wait) => tokio::time::sleep(wait).await,
                RetryDecision::ReturnToPlan { .. } => self.current = None,
                RetryDecision::PassError => return None,
            }
            return Some(self.call());
        }
        let (account, model) = (rejected.account.id(), rejected.history.model());
        if !self.retries.handle_plan_rejection(account, &model, error.status.as_u16(), error.cause)
        {
            return None;
        }
        if error.cause == Cause::Thinking && self.current.is_none() {
            self.diverter.found_unreadable(&self.origin).await;
        }
        let next = self.first().await;
        self.retries.is_untried(next.account.id()).then_some(next)
    }

    pub fn served(&self) {
        self.diverter.served(&self.origin, self.current.as_ref());
    }

    fn call(&self) -> Arc<ClientRequest> {
        self.current.as_ref().map_or(&self.origin.call, |diverted| &diverted.call).clone()
    }
}
