//! Making the client compact before its own history outgrows the gateway's limit on bodies.
//!
//! The client never compacts while replies report small contexts, so its history would grow without
//! end. A client that compacts on "too long" gets that error once. Any other client is told in a
//! reply that its context is full.

use super::state::Exchange;
use crate::event::Notice;
use crate::history::HistoryIndex;
use crate::machine::context::Context;
use crate::machine::effects::Effects;
use crate::machine::output::LocalError;
use crate::request::Request;

#[derive(Default)]
pub struct BodyLimit {
    /// The last step was near the limit.
    is_near: bool,
}

impl BodyLimit {
    /// The error for a step that has just come, if that error is to make the client compact.
    pub fn check_step<R: Request>(
        &mut self,
        request: &R,
        effects: &mut Effects<R>,
        cx: &Context,
    ) -> Option<LocalError> {
        let facts = request.facts();
        if !facts.limits.compacts_when_too_long || request.history().turn_count() < 2 {
            return None;
        }
        let compacts = cx.session.client_compacts;
        let is_news = self.update(facts.body_fill > MAX_BODY_FILL, request, compacts, effects);
        (is_news && compacts).then(|| LocalError::TooLong { window: cx.window(facts) })
    }

    /// Tells the user if the reply to this step is the first to report a full context.
    pub fn handle_step_accepted<R: Request>(
        &mut self,
        exchange: &Exchange<R>,
        effects: &mut Effects<R>,
    ) {
        if !exchange.request.facts().limits.compacts_when_too_long {
            self.update(reports_full_context(exchange), &exchange.request, true, effects);
        }
    }

    /// Returns true, and tells the user, if the history has only now come near the limit.
    fn update<R: Request>(
        &mut self,
        is_near: bool,
        request: &R,
        compacts: bool,
        effects: &mut Effects<R>,
    ) -> bool {
        let is_news = !std::mem::replace(&mut self.is_near, is_near) && is_near;
        if is_news {
            let percent = (request.facts().body_fill * 100.0) as u8;
            effects.notify(Notice::NearBodyLimit { percent, compacts });
        }
        is_news
    }
}

/// Whether the reply to this request is to report a full context. With no summary in force the
/// body goes upstream whole, so the client sees its true size anyway.
pub fn reports_full_context<R: Request>(exchange: &Exchange<R>) -> bool {
    let facts = exchange.request.facts();
    exchange.is_step()
        && !facts.limits.compacts_when_too_long
        && facts.body_fill > MAX_BODY_FILL
        && exchange.attempt.sent.base().is_some()
}

const MAX_BODY_FILL: f64 = 0.75;
