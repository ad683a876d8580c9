//! Sending a request until the upstream takes it, or says no for a reason that is not ours.

use std::sync::Arc;

use control::EventKind;
use conversation::{ApiError, BYTES_PER_TOKEN, Cause, Class};
use engine::catalog::{Reason, State as Standing};
use engine::ladder::{Choice, Step, step_down};
use engine::lessons::Lesson;
use engine::policy::Outcome;

use super::flight::Flight;
use super::{Call, Rejection, Rewrite};
use crate::net::{self, Response};
use crate::state::Destinations;

impl Flight {
    /// Sends to the primary upstream; on a quota error, tries the overflow destinations.
    pub(super) async fn forward(mut self) -> Response {
        let diverter = self.gateway.overflow.clone();
        let mut destinations =
            Destinations::new(&self.gateway, diverter, &self.conversation, &self.call);
        if let Some(destinations) = &mut destinations {
            self.take(destinations.first().await);
        }
        if let Some(error) = self.shrink_clients_copy() {
            return net::refuse(self.call.dialect(), &error);
        }
        if let Some(response) = self.answer_compaction().await {
            return response;
        }
        loop {
            let rejection = match self.try_views().await {
                Ok((rewrite, response)) => {
                    destinations.inspect(Destinations::served);
                    return self.watch(rewrite, response);
                }
                Err(rejection) => rejection,
            };
            let Some(destinations) = &mut destinations else { return rejection.response };
            let Some(call) = destinations.after_rejection(&rejection.error).await else {
                return rejection.response;
            };
            self.take(call);
        }
    }

    /// Goes on with `call` in place of the present one.
    fn take(&mut self, call: Arc<Call>) {
        if Arc::ptr_eq(&call, &self.call) {
            return;
        }
        if call.diversion.is_some() {
            self.pause.expect_silence();
        }
        let mut state = self.conversation.lock();
        if let Some(latest) = state.latest.as_mut().filter(|it| Arc::ptr_eq(it, &self.call)) {
            *latest = call.clone();
        }
        self.call = call;
    }

    async fn try_views(&mut self) -> Result<(Rewrite, Response), Box<Rejection>> {
        let (in_force, chosen) = self.gateway.choose_view(&self.conversation, &self.call).await;
        let mut attempt = Attempt { first: chosen.clone(), now: chosen, in_force, cause: None };
        let mut tries = 0;
        loop {
            let rejection = match self.send(&attempt.now).await {
                Ok(response) => {
                    self.learn(&attempt).await;
                    return Ok((attempt.now, response));
                }
                Err(rejection) => rejection,
            };
            tries += 1;
            let next = match tries < MAX_TRIES {
                true => self.next_view(&mut attempt, &rejection.error).await,
                false => Ok(None),
            };
            match next {
                Ok(Some(next)) => attempt.now = next,
                Ok(None) => return Err(self.give_up(&attempt, rejection).await),
                Err(own) => return Err(self.give_up(&attempt, own).await),
            }
        }
    }

    async fn send(&mut self, rewrite: &Rewrite) -> Result<Response, Box<Rejection>> {
        let call = &self.call;
        let (mut headers, body) = match rewrite.placed {
            None => (call.headers.clone(), call.original.clone()),
            Some(_) => {
                let view = rewrite.of(call, call.history.message_count());
                let request = call.dialect().forward_request(view);
                (request.headers, request.body)
            }
        };
        if self.pause.may_ping() {
            // The reply may have to follow our pings in a stream that is not compressed.
            headers
                .insert(http::header::ACCEPT_ENCODING, http::HeaderValue::from_static("identity"));
        }
        self.gateway.send(call, headers, &body).await
    }

    /// `Ok(None)` if no other view can help.
    async fn next_view(
        &mut self,
        attempt: &mut Attempt,
        error: &ApiError,
    ) -> Result<Option<Rewrite>, Box<Rejection>> {
        let cause = error.cause;
        if matches!(cause, Cause::TooLong(_) | Cause::TooLarge) {
            let smaller = self.rescue(&attempt.now, cause).await?;
            if let Some(smaller) = &smaller {
                (attempt.first, attempt.cause) = (smaller.clone(), None);
            }
            return Ok(smaller);
        }
        if self.call.is_translated() {
            return Ok(None);
        }
        let Some(sent) = &attempt.now.placed else {
            return Ok(self.without_orphaned_thinking(cause).await);
        };
        let step = step_down(&self.call.history, sent, attempt.now.script.signed, cause);
        if step != Step::PassOn {
            tracing::info!(
                "{}: a rewritten request drew a {}: {cause:?}",
                self.conversation.id,
                error.status.as_u16()
            );
            attempt.cause = Some((cause, error.status.is_server_error()));
        }
        let (gateway, conversation, call) = (&self.gateway, &self.conversation, &self.call);
        Ok(match (step, &sent.base) {
            (Step::Reform(choice), _) => gateway.adopt(conversation, call, choice).await,
            // The view from before the swap is still cached, and its thinking is valid.
            (Step::GoBack, Some(base)) if attempt.in_force.layout().cut < base.cut => {
                if matches!(call.info.class, Class::Step { .. }) {
                    gateway.put_view(conversation, call, &attempt.in_force).await;
                }
                Some(attempt.in_force.clone())
            }
            (Step::GoBack, Some(base)) => {
                let window = gateway.model(call).window;
                let earlier = gateway.earlier_views(&conversation.lock(), call, base).next();
                match earlier.filter(|(_, tokens)| *tokens < window) {
                    Some((base, _)) => {
                        gateway
                            .adopt(conversation, call, Choice::text(base, Reason::StepBack))
                            .await
                    }
                    None => None,
                }
            }
            _ => None,
        })
    }

    /// In a history that is long enough to have had a summary, thinking that does not belong was
    /// made under a view that has since been deleted. In a short one it is the client's affair.
    async fn without_orphaned_thinking(&self, cause: Cause) -> Option<Rewrite> {
        let history = &self.call.history;
        let tokens = history.weight(0..history.message_count()) / BYTES_PER_TOKEN;
        if cause != Cause::Thinking
            || tokens < LONG_HISTORY.min(self.gateway.model(&self.call).window / 2)
        {
            return None;
        }
        self.gateway.note(
            &self.conversation,
            "earlier thinking no longer fits the history, and is left out",
        );
        self.gateway
            .adopt(&self.conversation, &self.call, Choice::text(None, Reason::StepBack))
            .await
    }

    /// Nothing helped, so the fault was not in the view, and the one first chosen stays.
    async fn give_up(&self, attempt: &Attempt, rejection: Box<Rejection>) -> Box<Rejection> {
        if attempt.now.serial() != attempt.first.serial()
            && matches!(self.call.info.class, Class::Step { .. })
        {
            self.gateway.put_view(&self.conversation, &self.call, &attempt.first).await;
        }
        rejection
    }

    /// Remembers what a step down showed, and says so.
    async fn learn(&self, attempt: &Attempt) {
        let (Some((cause, passing)), Class::Step { .. }) = (attempt.cause, self.call.info.class)
        else {
            return;
        };
        let (gateway, conversation) = (&self.gateway, &self.conversation);
        let Attempt { first, now, .. } = attempt;
        if let Some(base) = first.base().filter(|base| now.layout().cut < base.cut) {
            gateway.set_standing(base.checkpoint.key, Standing::Declined).await;
            let mut state = conversation.lock();
            state.record.waiting = None;
            state.record.policy.handle_summary(gateway.now(), Outcome::Rejected);
            let reason = "the upstream rejected it in every form".into();
            let failed = EventKind::Failed { trigger: base.checkpoint.trigger, reason };
            return gateway.announce(conversation, &mut state, failed);
        }
        let fresh = first.layout().place == self.call.history.message_count();
        let (lesson, text) = match (first.script.signed, now.script.signed) {
            (true, false) => (
                Lesson::SignedRejected,
                "the upstream rejected the signed summary, so it goes as text",
            ),
            (true, true) if fresh => (
                Lesson::TailThinkingRejected,
                "the upstream rejected thinking from before the swap, so that is left out",
            ),
            _ => {
                return tracing::info!(
                    "{}: left out earlier thinking after {cause:?}",
                    conversation.id
                );
            }
        };
        // A block that was accepted before says nothing of new ones: the account may have changed.
        if passing
            || !fresh
            || gateway.accounts.lessons(self.call.account).learn(lesson, gateway.now())
        {
            gateway.note(conversation, text);
        }
    }
}

struct Attempt {
    /// The view in force when the request came.
    in_force: Rewrite,
    /// The best view that was tried, and the latest.
    first: Rewrite,
    now: Rewrite,
    /// Why the last step down was taken, and whether that was a passing fault of the service.
    cause: Option<(Cause, bool)>,
}

const MAX_TRIES: usize = 8;
const LONG_HISTORY: u64 = 100_000;
