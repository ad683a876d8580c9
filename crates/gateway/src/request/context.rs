//! The state of one client request while it is under way, and the work of each of its phases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use conversation::{ApiError, Cause, Class, Digest, Excess, Outbound, Reply};
use engine::catalog::{Checkpoint, Match};
use engine::machine::{Context, Ending, LocalError, Next, ReplyEvent, RequestId, RequestReport};
use engine::problem::{Problem, ProblemKind};
use engine::time::elapsed;
use engine::view::{ResolvedView, ViewPlan};
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use store::ledger::{Entry, Kind, PlanEntry};
use tokio::sync::OwnedRwLockReadGuard;
use wire::Pieces;

use super::failure::FailedRequest;
use super::keep_alive::KeepAlive;
use super::{full_context, opening};
use crate::effects::{self, describe_server, probe, views};
use crate::net::{self, Response};
use crate::state::{
    ClientRequest, Conversation, Core, Diverter, Failover, Machine, Rejection, events, problems,
};

pub(super) struct RequestContext {
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    pub request: Arc<ClientRequest>,
    id: RequestId,
    started: Timestamp,
    /// The places that overflow may send the request to. `None` if overflow is off.
    failover: Option<Failover>,
    keep_alive: KeepAlive,
    /// The request's share of a serial [server's lock](crate::state::ServerLocks), which it holds
    /// while that server works on it.
    server_share: Option<OwnedRwLockReadGuard<()>>,
    /// The body that was last sent, if the gateway rewrote it.
    rewritten: Option<Pieces>,
    /// The error that the client gets if nothing else is left to try.
    rejection: Option<Box<Rejection>>,
    /// The plan's levels from the reply's headers, for the ledger.
    plan: Option<PlanEntry>,
    /// The client's compaction was answered from a summary.
    answered_locally: bool,
    finished: bool,
}

impl RequestContext {
    /// Chooses the request's first destination, and hands the request to the state machine.
    pub async fn route(
        core: &Arc<Core>,
        diverter: Arc<dyn Diverter>,
        conversation: Arc<Conversation>,
        mut request: Arc<ClientRequest>,
    ) -> (Self, Next) {
        let started = core.now();
        let mut failover = Failover::new(core, diverter, &conversation, &request);
        if let Some(failover) = &mut failover {
            request = failover.first().await;
        }
        describe_server::start(core, &conversation, &request);
        let (id, next) = effects::drive(core, &conversation, |machine, cx| {
            machine.handle_request(request.clone(), cx)
        });
        let context = Self {
            core: core.clone(),
            conversation,
            keep_alive: KeepAlive::new(request.api(), request.info.streams),
            request,
            id,
            started,
            failover,
            server_share: None,
            rewritten: None,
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

    pub async fn copy_checkpoint(&mut self, from: Digest, copy: Arc<Checkpoint>) -> Next {
        let copy = views::copy(&self.core, &self.conversation, from, copy).await;
        self.drive(|machine, cx| machine.handle_copy(self.id, from, copy, cx))
    }

    pub async fn omit(&mut self, base: Option<Digest>, checkpoint: Arc<Checkpoint>) -> Next {
        let stored = views::omit(&self.core, &self.conversation, base, checkpoint).await;
        self.drive(|machine, cx| machine.handle_omission(self.id, stored, cx))
    }

    /// Takes a share of a serial server's lock. Returns false if a summary holds that lock, or is
    /// waiting for it.
    pub fn try_enter_server(&mut self) -> bool {
        let lock = self.core.server_locks.of(self.request.served_model());
        let is_exempt = self.server_share.is_some() || self.request.counts_tokens();
        let Some(lock) = lock.filter(|_| !is_exempt) else { return true };
        self.server_share = lock.try_read_owned().ok();
        self.server_share.is_some()
    }

    pub async fn wait_for_server(&mut self) -> Next {
        self.keep_alive.arm();
        if let Some(lock) = self.core.server_locks.of(self.request.served_model()) {
            self.server_share = Some(lock.read_owned().await);
        }
        self.drive(|machine, cx| machine.handle_server_wait(self.id, cx))
    }

    pub async fn probe(&mut self, cut: usize) -> Next {
        let result = probe::run(&self.core, &self.conversation, &self.request, cut).await;
        self.drive(|machine, cx| machine.handle_probe(self.id, result, cx))
    }

    pub async fn wait_for_summary(&mut self) -> Next {
        self.keep_alive.arm();
        self.server_share = None;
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
                request.api().forward_request(request.in_view(view, count))
            }
        };
        self.rewritten = view.located.as_ref().map(|_| body.clone());
        if request.diversion.is_some() {
            self.keep_alive.arm();
        }
        let reports_full = self.conversation.lock().machine.reports_full_context(self.id);
        if self.keep_alive.is_armed() || reports_full {
            // The gateway may put pings before this reply or change its events, so the reply must
            // not be compressed.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let mut response = request.send(&self.core, headers, &body).await?;
        let spec = request.dialect().spec();
        for (name, value) in spec.swapped_reply_headers.iter().filter(|_| view.base().is_some()) {
            response.headers_mut().insert(*name, HeaderValue::from_static(value));
        }
        if !request.info.streams {
            return Ok(response);
        }
        if reports_full {
            response = full_context::report(request.dialect(), response);
        }
        let opened = opening::read(request.dialect(), response, &self.keep_alive).await;
        opened.map_err(|rejection| request.track_late_rejection(&self.core, rejection))
    }

    pub fn on_rejection(&mut self, rejection: Box<Rejection>) -> Next {
        self.server_share = None;
        let facts = rejection.facts(self.request.api());
        self.rejection = Some(rejection);
        self.drive(|machine, cx| machine.handle_rejection(self.id, facts, cx))
    }

    /// The request needed a summary in order to fit, and the upstream rejected that summary. The
    /// client gets the summary's error in place of the request's own.
    pub fn on_summary_rejection(&mut self, rejection: engine::request::Rejection) -> Next {
        // A spending cap comes as a 400, which the client would take for a fault in its request.
        let status = match rejection.cause {
            Cause::Limit => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::from_u16(rejection.status).unwrap_or(StatusCode::BAD_GATEWAY),
        };
        let text =
            format!("this request needs a summary to fit, and that drew a {}", rejection.status);
        let mut passed = Rejection::new(self.request.api(), ApiError::new(status, text));
        if let Some(wait) = rejection.retry_after {
            let seconds = wait.as_millis().div_ceil(1_000) as u64;
            passed.response.headers_mut().insert(http::header::RETRY_AFTER, seconds.into());
        }
        self.rejection = Some(passed);
        Next::PassError
    }

    pub fn refuse(&self, error: LocalError) -> Response {
        let api = self.request.api();
        let error = match error {
            LocalError::TooLong { window } => api.too_long(Excess { tokens: window + 1, window }),
            LocalError::Stopping => {
                ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "pauseless is restarting")
            }
        };
        net::refuse(api, &error)
    }

    /// Tries the next overflow destination. If none is left, returns the error response for the
    /// client.
    pub async fn divert(&mut self) -> Result<Next, Response> {
        let mut rejection = self.rejection.take().expect("an error comes before it is passed on");
        let (said, api) = (rejection.error.clone(), self.request.api());
        let excess = self.conversation.lock().machine.excess(self.id);
        if let Some(excess) = excess.filter(|_| !said.is_transient()) {
            rejection = rejection.into_too_long(api, excess);
        }
        if let Some(failover) = &mut self.failover
            && let Some(request) = failover.after_rejection(&rejection.error).await
        {
            self.request = request.clone();
            return Ok(self.drive(|machine, cx| machine.handle_diversion(self.id, request, cx)));
        }
        let failed = self.failed_request();
        failed.report(said, rejection.error.cause, rejection.response.headers().clone()).await;
        Err(rejection.response)
    }

    /// Collects what is needed to report an error of this request as a problem.
    fn failed_request(&self) -> FailedRequest {
        let own_body = || self.request.history.request().body().into();
        FailedRequest {
            core: self.core.clone(),
            conversation: self.conversation.clone(),
            request: self.request.clone(),
            sent: self.rewritten.clone().unwrap_or_else(own_body),
            has_overflow: self.failover.is_some(),
        }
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
        if let Some(failover) = &self.failover {
            failover.served();
        }
        if self.request.info.class != Class::Side {
            let (id, account) = (&self.conversation.id, self.request.account.id().key);
            self.core.problems.resolve_for_account(id, ProblemKind::Rejected, account);
            self.core.problems.resolve(id, ProblemKind::UnreadableRequest);
        }
        self.request.note_organisation(headers);
        if let Some(name) = self.request.api().spec().turn_header.filter(|_| self.is_step()) {
            let token = self.request.headers.get(name).or(headers.get(name)).cloned();
            self.conversation.lock().turn_token =
                token.map(|it| (self.request.account.id().key, it));
        }
        let quota = self.request.api().read_allowance(headers);
        self.drive(|machine, cx| machine.handle_reply(self.id, ReplyEvent::Accepted(quota), cx));
    }

    /// Passes on the size of the prompt as the reply has reported it. Returns false if that size
    /// cannot be true.
    pub fn on_usage(&self, tokens: u64) -> bool {
        let is_plausible = self.conversation.lock().machine.is_plausible_usage(self.id, tokens);
        if is_plausible {
            self.on_size(ReplyEvent::Usage(tokens));
        }
        is_plausible
    }

    /// Call this when a whole reply has reported no usable size. `tokens` is the size that it did
    /// report, or zero.
    pub fn on_uncounted(&self, tokens: u64) {
        self.on_size(ReplyEvent::Uncounted((tokens > 0).then_some(tokens)));
    }

    fn on_size(&self, event: ReplyEvent) {
        self.drive(|machine, cx| machine.handle_reply(self.id, event, cx));
        if self.is_step() {
            self.conversation.label(&self.core, &self.request);
            events::warn_of_storage_fault(&self.core, &self.conversation);
        }
    }

    pub fn on_readable(&self, reply: &Reply) {
        if self.is_step() {
            let (id, account) = (&self.conversation.id, self.request.account.id().key);
            self.core.problems.resolve_for_account(id, ProblemKind::UnreadableReply, account);
        }
        if reply.filled_window {
            self.drive(|machine, cx| machine.handle_reply(self.id, ReplyEvent::CutByWindow, cx));
        }
        if let Some(error) = &reply.error {
            let rejection = Rejection::new(self.request.api(), error.clone());
            self.request.track_late_rejection(&self.core, rejection);
            let report = self.failed_request().report(error.clone(), error.cause, HeaderMap::new());
            self.core.background.spawn(report);
            let event = ReplyEvent::Broken(error.cause);
            self.drive(|machine, cx| machine.handle_reply(self.id, event, cx));
        }
    }

    /// Raises a problem for a reply that could not be read. `claims` are the values of the headers
    /// that describe its body.
    pub fn on_unreadable(&self, claims: Vec<&str>) {
        if self.is_step() {
            let format = match &claims[..] {
                [] => "with no Content-Type".to_owned(),
                _ => format!("sent as {:.100}", claims.join(", ")),
            };
            let (problem, account) =
                (Problem::UnreadableReply { format }, self.request.account.id().key);
            self.conversation.label(&self.core, &self.request);
            problems::raise(&self.core, &self.conversation, problem, Some(account));
        }
    }

    fn is_step(&self) -> bool {
        matches!(self.request.info.class, Class::Step { .. })
    }

    /// Tells the state machine and the ledger how the request ended. This is the request's last
    /// phase.
    pub fn finish(&mut self, mut reply: Reply) {
        let ending = match reply.fingerprint {
            _ if !reply.complete => Ending::Failed,
            None => Ending::Failed,
            Some(fingerprint) if reply.tool_ids.is_empty() => Ending::TurnOver(fingerprint),
            Some(fingerprint) => Ending::ToolCall(fingerprint),
        };
        if self.is_step() && matches!(ending, Ending::TurnOver(_)) {
            self.conversation.lock().last_reply = std::mem::take(&mut reply.text);
        }
        let report = self.drive(|machine, cx| machine.handle_end(self.id, ending, cx));
        self.finished = true;
        self.server_share = None;
        // A failed request has cost nothing. But a reply that a secondary has begun counts against
        // the spending cap, even with no usage.
        let has_begun = reply.has_output && self.request.diversion.is_some();
        let usage = reply.usage.or(has_begun.then(Default::default));
        if let Some(report) = report
            && (self.answered_locally || usage.is_some())
        {
            let entry = self.ledger_entry(report);
            if let Some(turn) =
                self.request.record_cost(&self.core, &self.conversation, entry, usage)
            {
                turn.announce_miss(&self.core, &self.conversation);
            }
        }
        let (now, mut state) = (self.core.now(), self.conversation.lock());
        state.seen = now;
        if self.is_step() {
            if matches!(ending, Ending::TurnOver(_)) {
                state.turn_token = None;
            }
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
            _ if let Some(kind) = self.core.own_forks.billed_as(&self.conversation.id.session) => {
                Entry { kind, ..entry }
            }
            Class::Side => Entry { kind: Kind::Auxiliary, ..entry },
            Class::Compaction { .. } if report.ran_in_background => compaction,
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

/// Finishes a request that ended early, with an error, a client that hung up, or a panic.
impl Drop for RequestContext {
    fn drop(&mut self) {
        if !self.finished
            && catch_unwind(AssertUnwindSafe(|| self.finish(Reply::default()))).is_err()
        {
            self.conversation.lock().machine.abandon_request(self.id);
        }
    }
}
