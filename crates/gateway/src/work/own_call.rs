//! Sending a request of our own, and heeding how the provider takes it.

use std::time::Duration;

use conversation::{ApiError, Cause, Outbound, Reply, Tap};
use engine::lessons::Lesson;
use http::StatusCode;
use http_body_util::BodyExt;
use store::ledger::Entry;

use crate::Gateway;
use crate::messages::{Call, Rejection};
use crate::state::Conversation;

impl Gateway {
    /// Sends a request on the route and with the credential of `call`, and reads the whole reply.
    /// `entry` says what it is, for the ledger.
    pub(super) async fn send_own(
        &self,
        conversation: &Conversation,
        call: &Call,
        Outbound { headers, body }: Outbound,
        entry: Entry,
    ) -> Result<Reply, ApiError> {
        let mut bill = Bill { gateway: self, conversation, call, entry, tap: None };
        bill.entry.started = self.now();
        let exchange = async {
            let response = self.send(call, headers, &body).await.map_err(|rejection| {
                self.heed(conversation, call, &rejection);
                rejection.error
            })?;
            let tap = bill.tap.insert(Tap::new(call.dialect(), response.headers()));
            let mut body = response.into_body();
            while let Some(Ok(frame)) = body.frame().await {
                tap.push(&frame.into_data().unwrap_or_default());
            }
            Ok(())
        };
        let timed_out = ApiError::new(StatusCode::GATEWAY_TIMEOUT, "no reply in time");
        tokio::time::timeout(MAX_WAIT, exchange).await.unwrap_or(Err(timed_out))?;
        self.accounts.lessons(call.account).learn(Lesson::Served, self.now());
        let reply = bill.settle();
        reply.error.clone().map_or(Ok(reply), Err)
    }

    fn heed(&self, conversation: &Conversation, call: &Call, rejection: &Rejection) {
        let headers = rejection.response.headers();
        let wait = conversation::quota::retry_after(headers);
        let lesson = match (rejection.error.cause, wait) {
            (Cause::Unauthorized, _) => {
                Lesson::Unauthorized { credential: call.account.credential.id() }
            }
            (Cause::Limit, Some(wait)) => Lesson::Throttled(wait),
            // A subscription answers programs that it does not know with a bare 429.
            (Cause::Limit, None) if call.dialect().read_allowance(headers).is_none() => {
                Lesson::Refused
            }
            _ => return,
        };
        self.learn_of_refusal(conversation, call, lesson);
    }

    pub(super) fn learn_of_refusal(
        &self,
        conversation: &Conversation,
        call: &Call,
        lesson: Lesson,
    ) {
        if self.accounts.lessons(call.account).learn(lesson, self.now()) {
            self.note(conversation, crate::state::HALTED);
        }
    }
}

/// Enters what a request used in the ledger, also when the request is given up half way.
struct Bill<'a> {
    gateway: &'a Gateway,
    conversation: &'a Conversation,
    call: &'a Call,
    entry: Entry,
    tap: Option<Tap>,
}

impl Bill<'_> {
    fn settle(&mut self) -> Reply {
        let reply = self.tap.take().map(Tap::finish).unwrap_or_default();
        if let Some(usage) = reply.usage {
            let entry = Entry { usage: self.call.usage(usage), ..self.entry.clone() };
            self.gateway.account_for(self.conversation, self.call, entry);
        }
        reply
    }
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}

const MAX_WAIT: Duration = Duration::from_secs(15 * 60);
