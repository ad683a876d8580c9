//! One request of the client's while it is under way, and the work of each of its phases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::{ApiError, Cause, Class, Digest, Excess, Outbound, Reply};
use engine::catalog::Match;
use engine::machine::{
    self, Context, Ending, LocalError, Next, ReplyEvent, RequestId, RequestReport,
};
use engine::policy::elapsed;
use engine::view::{ResolvedView, ViewPlan};
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use store::ledger::{Entry, Kind, PlanEntry};

use super::keep_alive::KeepAlive;
use super::opening;
use crate::effects::{self, views};
use crate::net::{self, Response};
use crate::state::{
    ClientRequest, Conversation, Core, Destinations, Diverter, Machine, Rejection, events,
};

pub(super) struct RequestContext {
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    pub request: Arc<ClientRequest>,
    id: RequestId,
    started: Timestamp,
    /// `None` with overflow off.
    destinations: Option<Destinations>,
    keep_alive: KeepAlive,
    /// The error that the client gets if nothing else is left to try.
    rejection: Option<Box<Rejection>>,
    /// What the reply has said of the plan that pays for it.
    plan: Option<PlanEntry>,
    /// The client's compaction was answered from a summary.
    answered_locally: bool,
    finished: bool,
}

impl RequestContext {
    /// Chooses the first destination, and gives the request to the machine.
    pub async fn route(
        core: &Arc<Core>,
        diverter: Arc<dyn Diverter>,
        conversation: Arc<Conversation>,
        mut request: Arc<ClientRequest>,
    ) -> (Self, Next) {
        let started = core.now();
        let mut destinations = Destinations::new(core, diverter, &conversation, &request);
        if let Some(destinations) = &mut destinations {
            request = destinations.first().await;
        }
        let (id, next) = effects::drive(core, &conversation, |machine, cx| {
            machine.handle_request(request.clone(), cx)
        });
        let context = Self {
            core: core.clone(),
            conversation,
            keep_alive: KeepAlive::new(request.dialect(), request.info.streams),
            request,
            id,
            started,
            destinations,
            rejection: None,
            plan: None,
            answered_locally: false,
            finished: false,
        };
        (context, next)
    }

    pub fn keep_alive(&self) -> KeepAlive {
        self.keep_alive.clone()
    }

    pub async fn load_view(&mut self, key: Digest) -> Next {
        let inserted = views::load(&self.core, key).await;
        self.drive(|machine, cx| machine.handle_view(self.id, inserted, cx))
    }

    pub async fn build_view(&mut self, plan: ViewPlan) -> Next {
        let inserted = views::build(&self.core, &self.conversation, &self.request, plan).await;
        self.drive(|machine, cx| machine.handle_view(self.id, inserted, cx))
    }

    pub async fn wait_for_summary(&mut self) -> Next {
        self.keep_alive.arm();
        let (core, conversation, id) = (&self.core, &self.conversation, self.id);
        let poll =
            || match effects::drive(core, conversation, |machine, cx| machine.poll_request(id, cx))
            {
                Next::Wait => None,
                next => Some(next),
            };
        conversation.wait_for(poll).await
    }

    pub async fn send(
        &mut self,
        view: &ResolvedView,
        delay: Option<Duration>,
    ) -> Result<Response, Box<Rejection>> {
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let request = &self.request;
        let Outbound { mut headers, body } = match view.located {
            None => Outbound { headers: request.headers.clone(), body: request.original.clone() },
            Some(_) => {
                let count = request.history.message_count();
                request.dialect().forward_request(request.in_view(view, count))
            }
        };
        if request.diversion.is_some() {
            self.keep_alive.arm();
        }
        if self.keep_alive.is_armed() {
            // The reply may have to follow our pings in a stream that is not compressed.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let mut response = request.send(&self.core, headers, &body).await?;
        let spec = request.dialect().spec();
        for (name, value) in spec.swapped_reply_headers.iter().filter(|_| view.base().is_some()) {
            response.headers_mut().insert(*name, HeaderValue::from_static(value));
        }
        match spec.rejects_in_stream && request.info.streams {
            true => opening::read(request.dialect(), response, &self.keep_alive).await,
            false => Ok(response),
        }
    }

    pub fn on_rejection(&mut self, rejection: Box<Rejection>) -> Next {
        let facts = rejection.facts(self.request.dialect());
        self.rejection = Some(rejection);
        self.drive(|machine, cx| machine.handle_rejection(self.id, facts, cx))
    }

    /// The error of a summary that the request needs takes the place of the request's own.
    pub fn on_summary_rejection(&mut self, rejection: machine::Rejection) -> Next {
        // A spending cap comes as a 400, which the client would take for a fault in its request.
        let status = match rejection.cause {
            Cause::Limit => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::from_u16(rejection.status).unwrap_or(StatusCode::BAD_GATEWAY),
        };
        let text =
            format!("this request needs a summary to fit, and that drew a {}", rejection.status);
        let mut passed = Rejection::new(self.request.dialect(), ApiError::new(status, text));
        if let Some(wait) = rejection.retry_after {
            let seconds = wait.as_millis().div_ceil(1_000) as u64;
            passed.response.headers_mut().insert(http::header::RETRY_AFTER, seconds.into());
        }
        self.rejection = Some(passed);
        Next::PassError
    }

    pub fn refuse(&self, error: LocalError) -> Response {
        let dialect = self.request.dialect();
        let error = match error {
            LocalError::TooLong { window } => {
                dialect.too_long(Excess { tokens: window + 1, window })
            }
            LocalError::Stopping => {
                ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "pauseless is restarting")
            }
        };
        net::refuse(dialect, &error)
    }

    /// Tries the next overflow destination. With none left, returns the error for the client.
    pub async fn divert(&mut self) -> Result<Next, Response> {
        let rejection = self.rejection.take().expect("an error comes before it is passed on");
        if let Some(destinations) = &mut self.destinations
            && let Some(request) = destinations.after_rejection(&rejection.error).await
        {
            self.request = request.clone();
            return Ok(self.drive(|machine, cx| machine.handle_diversion(self.id, request, cx)));
        }
        Err(rejection.response)
    }

    /// Answers the client's own compaction from a summary. If that fails, returns the next step.
    pub async fn answer_compaction(&mut self, found: Match) -> Result<Response, Next> {
        let answer =
            views::answer_compaction(&self.core, &self.conversation, &self.request, found).await;
        self.answered_locally = answer.is_some();
        let next = self.drive(|machine, cx| machine.handle_answer(self.id, answer.is_some(), cx));
        answer.ok_or(next.unwrap_or(Next::PassError))
    }

    pub fn on_accepted(&mut self, headers: &HeaderMap) {
        self.plan = self.request.plan_entry(headers);
        if let Some(destinations) = &self.destinations {
            destinations.served();
        }
        let quota = self.request.dialect().read_allowance(headers);
        self.drive(|machine, cx| machine.handle_reply(self.id, ReplyEvent::Accepted(quota), cx));
    }

    /// The reply has reported the size of its prompt.
    pub fn on_usage(&self, tokens: u64) {
        self.drive(|machine, cx| machine.handle_reply(self.id, ReplyEvent::Usage(tokens), cx));
        if matches!(self.request.info.class, Class::Step { .. }) {
            self.conversation.label(&self.request);
            events::warn_of_storage_fault(&self.core, &self.conversation);
        }
    }

    /// The last phase. It tells the machine and the ledger how the request ended.
    pub fn finish(&mut self, reply: Reply) {
        let ending = match reply.fingerprint {
            None => Ending::Failed,
            Some(fingerprint) if reply.tool_ids.is_empty() => Ending::TurnOver(fingerprint),
            Some(fingerprint) => Ending::ToolCall(fingerprint),
        };
        let report = self.drive(|machine, cx| machine.handle_end(self.id, ending, cx));
        self.finished = true;
        // A request that failed has cost nothing, but a secondary's cap counts each that has begun.
        let has_begun = reply.has_output && self.request.diversion.is_some();
        let usage = reply.usage.or(has_begun.then(Default::default));
        if let Some(report) = report
            && (self.answered_locally || usage.is_some())
        {
            let entry = self.ledger_entry(report);
            self.request.record_cost(&self.core, &self.conversation, entry, usage);
        }
        let (now, mut state) = (self.core.now(), self.conversation.lock());
        state.seen = now;
        if matches!(self.request.info.class, Class::Step { .. }) {
            state.tool_ids = reply.tool_ids;
        }
    }

    fn ledger_entry(&mut self, report: RequestReport) -> Entry {
        let (started, plan) = (self.started, self.plan.take());
        let entry = Entry { started, plan, pause: report.waited, ..Entry::default() };
        let compaction =
            Entry { kind: Kind::Compaction, trigger: Some(Trigger::Client), ..entry.clone() };
        match self.request.info.class {
            _ if self.answered_locally => {
                Entry { plan: self.request.plan_entry(&HeaderMap::new()), ..compaction }
            }
            _ if self.core.storage.is_writer(&self.conversation.id.session) => {
                Entry { kind: Kind::Handoff, ..entry }
            }
            Class::Side => Entry { kind: Kind::Auxiliary, ..entry },
            Class::Compaction { .. } => {
                Entry { pause: elapsed(self.started, self.core.now()), ..compaction }
            }
            Class::Step { .. } => Entry { kind: Kind::Turn, shape: Some(report.metrics), ..entry },
        }
    }

    fn drive<T>(&self, input: impl FnOnce(&mut Machine, &mut Context) -> T) -> T {
        effects::drive(&self.core, &self.conversation, input)
    }
}

/// A request may also end with an error, with a client that hangs up, or with a panic.
impl Drop for RequestContext {
    fn drop(&mut self) {
        if !self.finished
            && catch_unwind(AssertUnwindSafe(|| self.finish(Reply::default()))).is_err()
        {
            self.conversation.lock().machine.abandon_request(self.id);
        }
    }
}
