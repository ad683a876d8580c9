//! What follows when a destination has failed a request.

use std::collections::HashMap;

use conversation::{ApiError, Cause, Class, ConversationId, Digest};
use engine::overflow::{self, Reason};
use engine::time::elapsed;
use host::blocking;
use jiff::Timestamp;
use parking_lot::Mutex;
use wire::sse::PING_INTERVAL;

use super::Overflow;
use super::routing::Blocked;
use crate::state::{Diverted, Origin, Recourse, Tries};

/// What is remembered of failures, by conversation, each with its time.
#[derive(Default)]
pub struct Setbacks {
    /// The secondary failed after the client's stream was opened, so the plan's error lost its
    /// status and headers. The client's retry gets them. Steps and side requests count apart.
    late: Mutex<HashMap<(ConversationId, bool), (Timestamp, String)>>,
    /// The plan cannot read an item that was made on the secondary.
    sealed: Mutex<HashMap<ConversationId, Timestamp>>,
}

impl Overflow {
    pub(super) fn recourse(
        &self,
        origin: &Origin,
        diverted: &Diverted,
        error: &ApiError,
        tries: Tries,
    ) -> Recourse {
        let Some(diversion) = &diverted.call.diversion else { return Recourse::PassError };
        let (setback, is_too_long) =
            (diversion.setback(), matches!(error.cause, Cause::TooLong(_)));
        // Without one, the request was accepted, and then rejected in its stream.
        let is_late = setback.is_none() || tries.elapsed >= PING_INTERVAL;
        let text = match &setback {
            Some(setback) => setback.text.clone(),
            None if is_too_long => format!("the request is too long for {}", diversion.provider()),
            None => format!("{} has failed with a {}", diversion.provider(), error.status.as_u16()),
        };
        // The client makes its own compaction smaller on this error.
        let shrinks = is_too_long && matches!(origin.call.info.class, Class::Compaction { .. });
        let Some(limit) =
            diverted.reason.limit().cloned().or_else(|| self.limit_on(origin)).filter(|_| !shrinks)
        else {
            if is_too_long {
                self.notify_too_long(origin, &text);
            }
            return Recourse::PassError;
        };
        let passing = setback.filter(|setback| setback.is_transient);
        let wait =
            passing.and_then(|it| overflow::retry_wait(it.retry_after, tries.count, tries.elapsed));
        if let Some(wait) = wait {
            return Recourse::Retry(wait);
        }
        if is_late {
            let (mut late, now) = (self.setbacks.late.lock(), self.core.now());
            late.retain(|_, (time, _)| elapsed(*time, now) < overflow::REST_AFTER_FAILURE);
            late.insert(late_key(origin), (now, text.clone()));
        }
        self.notify_blocked(origin, &Blocked::Failed(text), &Reason::Limit(limit));
        Recourse::Plan
    }

    pub(super) fn check_rested(&self, origin: &Origin) -> Result<(), Blocked> {
        let failed = self.setbacks.late.lock().get(&late_key(origin)).cloned();
        let is_recent = |time| elapsed(time, self.core.now()) < overflow::REST_AFTER_FAILURE;
        failed
            .filter(|(time, _)| is_recent(*time))
            .map_or(Ok(()), |(_, text)| Err(Blocked::Failed(text)))
    }

    /// The plan has rejected the history's ciphertext in every view. Only a session that has been
    /// on the secondary can have got it there.
    pub(super) async fn on_unreadable_history(&self, origin: &Origin) {
        if !self.app(origin).overflow().is_ok_and(|it| it.has_sealed_items(&origin.call.history)) {
            return;
        }
        let (storage, id) = (self.core.storage.clone(), &origin.conversation.id);
        let key = visit_key(&id.session);
        if blocking(move || storage.originals.get(key)).await.is_some() {
            let (mut sealed, now) = (self.setbacks.sealed.lock(), self.core.now());
            sealed.retain(|_, time| elapsed(*time, now) < overflow::RECHECK);
            sealed.insert(id.clone(), now);
        }
    }

    /// A summary or a rewind can remove the item, so the plan is tried again now and then.
    pub(super) fn is_sealed(&self, origin: &Origin) -> bool {
        let since = self.setbacks.sealed.lock().get(&origin.conversation.id).copied();
        since.is_some_and(|since| elapsed(since, self.core.now()) < overflow::RECHECK)
    }

    /// Stores that the session goes to the secondary, for [`Self::on_unreadable_history`].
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

fn late_key(origin: &Origin) -> (ConversationId, bool) {
    (origin.conversation.id.clone(), matches!(origin.call.info.class, Class::Step { .. }))
}

fn visit_key(session: &str) -> Digest {
    Digest::of(&[b"visit", session.as_bytes()])
}
