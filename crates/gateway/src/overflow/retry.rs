//! Carrying out what [`Retries`] decides after a rejection: the notices, and the cooldowns.

use std::time::Duration;

use conversation::{ApiError, Cause, Digest};
use engine::overflow::{Reason, Retries, RetryDecision, SecondaryFailure};
use host::blocking;
use wire::sse::PING_INTERVAL;

use super::Overflow;
use super::blocked::Blocked;
use crate::state::{Diverted, Origin};

impl Overflow {
    pub(super) fn handle_failure(
        &self,
        origin: &Origin,
        diverted: &Diverted,
        rejection: &ApiError,
        retries: &mut Retries,
        elapsed: Duration,
    ) -> RetryDecision {
        let Some(diversion) = &diverted.call.diversion else { return RetryDecision::PassError };
        let (error, class) = (diversion.last_error(), origin.call.info.class);
        let decision = retries.handle_secondary_failure(SecondaryFailure {
            class,
            cause: rejection.cause,
            error: error.as_ref(),
            elapsed,
            has_opened_stream: elapsed >= PING_INTERVAL,
            plan_limit: diverted.reason.limit().cloned().or_else(|| self.limit_on(origin)),
        });
        let (provider, is_too_long) =
            (diversion.provider(), matches!(rejection.cause, Cause::TooLong(_)));
        let text = match error {
            Some(error) => error.text,
            None if is_too_long => format!("the request is too long for {provider}"),
            None => format!("{provider} has failed with a {}", rejection.status.as_u16()),
        };
        match &decision {
            RetryDecision::ReturnToPlan { limit, needs_cooldown } => {
                if *needs_cooldown {
                    let (id, now) = (&origin.conversation.id, self.core.now());
                    self.cooldowns.lock().start_for_secondary(id, class, text.clone(), now);
                }
                self.notify_blocked(origin, &Blocked::Failed(text), &Reason::Limit(limit.clone()));
            }
            RetryDecision::PassError if is_too_long => self.notify_too_long(origin, &text),
            RetryDecision::PassError | RetryDecision::Retry(_) => {}
        }
        decision
    }

    /// The plan has rejected the history's ciphertext in every view. Only a session that has been
    /// on the secondary can have got such ciphertext there.
    pub(super) async fn handle_unreadable_history(&self, origin: &Origin) {
        if !self.app(origin).overflow().is_ok_and(|it| it.has_sealed_items(&origin.call.history)) {
            return;
        }
        let (storage, id) = (self.core.storage.clone(), &origin.conversation.id);
        let key = visit_key(&id.session);
        if blocking(move || storage.originals.get(key)).await.is_some() {
            self.cooldowns.lock().start_for_plan(id, self.core.now());
        }
    }

    /// Stores that the session goes to the secondary, for [`Self::handle_unreadable_history`].
    pub(super) async fn record_visit(&self, origin: &Origin) {
        let (storage, session) =
            (self.core.storage.clone(), origin.conversation.id.session.clone());
        blocking(move || {
            let key = visit_key(&session);
            if storage.originals.get(key).is_none() {
                storage.originals.add(&session, &[(key, String::new())]);
            }
        })
        .await;
    }
}

fn visit_key(session: &str) -> Digest {
    Digest::of(&[b"visit", session.as_bytes()])
}
