//! Having a client compact whose turn would fail on "too long".

use super::request::Exchange;
use super::{Machine, Request, RequestId};
use crate::event::Notice;

impl<R: Request + Clone> Machine<R> {
    /// Whether the reply to this request is to report a full context, on which the client compacts
    /// before its next step. It never compacts while it sees small contexts, so its own history
    /// would grow past the gateway's limit on bodies.
    pub fn reports_full_context(&self, id: RequestId) -> bool {
        self.exchanges.iter().any(|exchange| exchange.id == id && needs_compaction(exchange))
    }

    pub(super) fn announce_full_context(&mut self, exchange: &Exchange<R>) {
        let was_near = std::mem::replace(&mut self.near_body_limit, needs_compaction(exchange));
        if self.near_body_limit && !was_near {
            let percent = (exchange.request.facts().body_fill * 100.0) as u8;
            self.notify(Notice::NearBodyLimit { percent, compacts: true });
        }
    }
}

/// With no summary in force the body goes upstream whole, and the client sees its true size.
fn needs_compaction<R: Request + Clone>(exchange: &Exchange<R>) -> bool {
    let facts = exchange.request.facts();
    exchange.is_step()
        && !facts.limits.compacts_when_too_long
        && facts.body_fill > MAX_BODY_FILL
        && exchange.attempt.sent.base().is_some()
}

const MAX_BODY_FILL: f64 = 0.75;
