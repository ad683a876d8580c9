//! Sending a request of our own, on the route and with the credential of one of the client's.

use std::time::Duration;

use conversation::{ApiError, Outbound, Reply, Tap};
use engine::machine::Rejection as RejectionFacts;
use http::StatusCode;
use http_body_util::BodyExt;
use store::ledger::Entry;

use crate::state::{ClientRequest, Conversation, Core, Rejection};

/// Enters what it used in the ledger when it is dropped, so also if it is given up half way.
pub(super) struct OwnRequest<'a> {
    core: &'a Core,
    conversation: &'a Conversation,
    origin: &'a ClientRequest,
    entry: Entry,
    tap: Option<Tap>,
}

impl<'a> OwnRequest<'a> {
    /// `entry` says what it is, for the ledger.
    pub fn new(
        core: &'a Core,
        conversation: &'a Conversation,
        origin: &'a ClientRequest,
        entry: Entry,
    ) -> Self {
        Self {
            core,
            conversation,
            origin,
            entry: Entry { started: core.now(), ..entry },
            tap: None,
        }
    }

    /// Reads the whole reply, and calls `on_progress` for each part of it.
    pub async fn send(
        mut self,
        Outbound { headers, body }: Outbound,
        on_progress: impl Fn(),
    ) -> Result<Reply, RejectionFacts> {
        let dialect = self.origin.dialect();
        let facts = |error| Rejection::new(dialect, error).facts(dialect);
        let exchange = async {
            let response = self.origin.send(self.core, headers, &body).await;
            let response = response.map_err(|rejection| rejection.facts(dialect))?;
            self.entry.plan = self.origin.plan_entry(response.headers());
            let tap = self.tap.insert(Tap::new(dialect, response.headers()));
            let mut body = response.into_body();
            on_progress();
            while let Some(Ok(frame)) = body.frame().await {
                tap.push(&frame.into_data().unwrap_or_default());
                on_progress();
            }
            Ok(())
        };
        tokio::time::timeout(MAX_DURATION, exchange)
            .await
            .map_err(|_| facts(ApiError::new(StatusCode::GATEWAY_TIMEOUT, "no reply in time")))??;
        let mut reply = self.finish();
        reply.error.take().map_or(Ok(reply), |error| Err(facts(error)))
    }

    fn finish(&mut self) -> Reply {
        let reply = self.tap.take().map(Tap::finish).unwrap_or_default();
        if reply.usage.is_some() {
            self.origin.record_cost(self.core, self.conversation, self.entry.clone(), reply.usage);
        }
        reply
    }
}

impl Drop for OwnRequest<'_> {
    fn drop(&mut self) {
        // A second panic, while the first unwinds, would end the process.
        if !std::thread::panicking() {
            self.finish();
        }
    }
}

/// Ends a reply that goes on for ever. The machine gives up a silent one sooner.
const MAX_DURATION: Duration = Duration::from_mins(15);
