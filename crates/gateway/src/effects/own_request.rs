//! Sending one of the gateway's own requests, with the route and credential of a client's request.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use conversation::{ApiError, Outbound, Reply, Tap, Usage};
use engine::request::Rejection as RejectionFacts;
use http::StatusCode;
use http_body_util::BodyExt;
use store::ledger::Entry;

use crate::net::Response;
use crate::state::{ClientRequest, Conversation, Core, Rejection};

/// One of the gateway's own requests. Dropping it enters its usage in the ledger, so a request that
/// is given up half way is counted too.
pub(super) struct OwnRequest<'a> {
    core: &'a Core,
    conversation: &'a Conversation,
    origin: &'a Arc<ClientRequest>,
    /// What the request is, for the ledger.
    pub entry: Entry,
    /// Reads the reply while it arrives.
    tap: Option<Tap>,
    /// The reply's usage, once the reply has ended.
    usage: Option<Usage>,
}

impl<'a> OwnRequest<'a> {
    pub fn new(
        core: &'a Core,
        conversation: &'a Conversation,
        origin: &'a Arc<ClientRequest>,
        entry: Entry,
    ) -> Self {
        let entry = Entry { started: core.now(), ..entry };
        Self { core, conversation, origin, entry, tap: None, usage: None }
    }

    /// Sends the request, and calls `on_progress` at the reply's start and after each part. If that
    /// returns `Break`, the request hangs up. An error comes with an excerpt of the upstream's words.
    pub async fn send(
        &mut self,
        outbound: Outbound,
        on_progress: impl Fn(&Reply) -> ControlFlow<()>,
    ) -> Result<Reply, (RejectionFacts, String)> {
        let (api, body) = (self.origin.api(), outbound.body.clone());
        let outcome =
            tokio::time::timeout(MAX_DURATION, self.exchange(outbound, on_progress)).await;
        let timed_out = || ApiError::new(StatusCode::GATEWAY_TIMEOUT, "no reply in time");
        match outcome.unwrap_or_else(|_| Err(Rejection::new(api, timed_out()))) {
            Ok(reply) => Ok(reply),
            Err(rejection) => {
                Err((rejection.facts(api), self.origin.quote(&rejection.error, body).await))
            }
        }
    }

    async fn exchange(
        &mut self,
        Outbound { headers, body }: Outbound,
        on_progress: impl Fn(&Reply) -> ControlFlow<()>,
    ) -> Result<Reply, Box<Rejection>> {
        let (parts, mut body) = self.origin.send(self.core, headers, &body).await?.into_parts();
        self.entry.plan = self.origin.plan_entry(&parts.headers);
        let tap = self.tap.insert(Tap::new(self.origin.api(), &parts.headers));
        while on_progress(tap.reply()).is_continue()
            && let Some(Ok(frame)) = body.frame().await
        {
            tap.push(&frame.into_data().unwrap_or_default());
        }
        let mut reply = self.finish();
        let Some(error) = reply.error.take() else { return Ok(reply) };
        let response = Response::from_parts(parts, Default::default());
        Err(self.origin.track_late_rejection(self.core, Box::new(Rejection { error, response })))
    }

    fn finish(&mut self) -> Reply {
        let reply = self.tap.take().map(Tap::finish).unwrap_or_default();
        self.usage = self.usage.or(reply.usage);
        reply
    }
}

impl Drop for OwnRequest<'_> {
    fn drop(&mut self) {
        // A second panic, while the first unwinds, would end the process.
        if std::thread::panicking() {
            return;
        }
        self.finish();
        if self.usage.is_some() {
            self.origin.record_cost(self.core, self.conversation, self.entry.clone(), self.usage);
        }
    }
}

/// The time limit for a reply that goes on for ever. The machine gives up a silent reply sooner.
const MAX_DURATION: Duration = Duration::from_mins(15);
