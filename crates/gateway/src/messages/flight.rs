//! One request of the client's while it is under way, and what its reply tells us.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use config::compaction::Trigger;
use conversation::{Class, Digest, Reply, Tap};
use engine::cost::RequestMetrics;
use engine::policy::Ending;
use http_body::{Frame, SizeHint};
use jiff::Timestamp;
use store::ledger::{Entry, Kind};
use tokio::sync::watch;

use super::pause::Pause;
use super::{Call, Rewrite};
use crate::Gateway;
use crate::net::Response;
use crate::state::{Answered, Conversation};

/// However a request ends, dropping this tells the policy and the ledger.
pub(super) struct Flight {
    pub gateway: Arc<Gateway>,
    pub conversation: Arc<Conversation>,
    pub call: Arc<Call>,
    pub pause: Pause,
    pub started: Timestamp,
    number: u64,
    rewrite: Rewrite,
    tap: Option<Tap>,
    /// Present once the reply has begun.
    print: Option<watch::Sender<Option<Digest>>>,
}

impl Flight {
    pub fn begin(gateway: Arc<Gateway>, conversation: Arc<Conversation>, call: Arc<Call>) -> Self {
        let mut state = conversation.lock();
        state.requests_begun += 1;
        state.in_flight += 1;
        if matches!(call.info.class, Class::Step { .. }) {
            state.record.policy.handle_request();
            state.latest = Some(call.clone());
        }
        let number = state.requests_begun;
        drop(state);
        let (pause, rewrite, started) = (Pause::default(), Rewrite::default(), gateway.now());
        Self {
            gateway,
            conversation,
            call,
            pause,
            started,
            number,
            rewrite,
            tap: None,
            print: None,
        }
    }

    /// The response, with its body passing through this flight on its way.
    pub fn watch(mut self, rewrite: Rewrite, response: Response) -> Response {
        if let Some(allowance) = self.call.dialect().read_allowance(response.headers()) {
            self.conversation.lock().allowance = allowance;
        }
        (self.rewrite, self.tap) =
            (rewrite, Some(Tap::new(self.call.dialect(), response.headers())));
        response.map(|body| {
            Body::new(Watched { body, flight: Some(self), unseen: None, flushed: false })
        })
    }

    /// Returns whether the reply is whole.
    fn see(&mut self, chunk: &[u8]) -> bool {
        let Some(tap) = &mut self.tap else { return false };
        tap.push(chunk);
        let (usage, complete) = (tap.reply().usage, tap.reply().complete);
        self.reply_began(usage.map_or(0, |usage| usage.context));
        complete
    }

    fn reply_began(&mut self, tokens: u64) {
        if tokens == 0
            || self.print.is_some()
            || !matches!(self.call.info.class, Class::Step { .. })
        {
            return;
        }
        let (sender, reply) = watch::channel(None);
        self.print = Some(sender);
        let (call, rewrite) = (self.call.clone(), self.rewrite.clone());
        let answered = Answered { number: self.number, call, rewrite, tokens, reply };
        self.gateway.follow(&self.conversation, answered, self.started + self.pause.length());
    }

    fn enter_in_ledger(&self, reply: &Reply) -> Option<()> {
        let Self { gateway, conversation, call, rewrite, .. } = self;
        let (history, count) = (&call.history, call.history.message_count());
        let entry = Entry {
            started: self.started,
            usage: call.usage(reply.usage?),
            pause: self.pause.length(),
            ..Entry::default()
        };
        let entry = match call.info.class {
            _ if gateway.storage.is_writer(&conversation.id.session) => {
                Entry { kind: Kind::Handoff, ..entry }
            }
            Class::Side => Entry { kind: Kind::Auxiliary, ..entry },
            Class::Compaction { .. } => {
                let pause = crate::elapsed(self.started, gateway.now());
                Entry { kind: Kind::Compaction, trigger: Some(Trigger::Client), pause, ..entry }
            }
            Class::Step { .. } => {
                let shape = RequestMetrics {
                    lifetime: call.lifetime(),
                    client_limit: gateway.limit(conversation, &conversation.lock(), call),
                    view: rewrite.placed.as_ref().map(|placed| placed.view.serial),
                    head: history.prefix_hash(),
                    client_bytes: Rewrite::default().weight(history, count),
                    sent_bytes: rewrite.weight(history, count),
                };
                Entry { kind: Kind::Turn, shape: Some(shape), ..entry }
            }
        };
        gateway.account_for(conversation, call, entry);
        Some(())
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let reply = self.tap.take().map(Tap::finish).unwrap_or_default();
        // A reply that is not streamed begins and ends at once.
        self.reply_began(reply.usage.map_or(0, |usage| usage.context));
        if let Some(print) = self.print.as_ref().filter(|_| reply.complete) {
            print.send_replace(reply.fingerprint);
        }
        self.enter_in_ledger(&reply);
        let mut state = self.conversation.lock();
        state.in_flight -= 1;
        state.seen = self.gateway.now();
        if matches!(self.call.info.class, Class::Step { .. }) {
            state.record.policy.handle_ending(match reply.tool_ids.is_empty() {
                _ if !reply.complete => Ending::Failed,
                true => Ending::TurnOver,
                false => Ending::ToolCall,
            });
            state.tool_ids = reply.tool_ids;
        }
    }
}

/// Yields the upstream's frames as they come, and reads each only after it has left.
struct Watched {
    body: Body,
    flight: Option<Flight>,
    unseen: Option<Bytes>,
    /// The connection has had its chance to send `unseen`.
    flushed: bool,
}

impl Watched {
    fn catch_up(&mut self) {
        if let Some(chunk) = self.unseen.take() {
            self.flight.take_if(|flight| flight.see(&chunk));
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.catch_up();
    }
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // A connection writes what it has gathered only when its body has nothing more.
        if self.unseen.is_some() && !std::mem::replace(&mut self.flushed, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.catch_up();
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => (self.unseen, self.flushed) = (frame.data_ref().cloned(), false),
            _ => self.flight = None,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
