//! A request of the client's and a summary at one server at the same time.
//!
//! The vendors' APIs run both. A small server may queue the request behind the summary, which is a
//! pause, or may have no memory for both, and fail one of them.

use std::time::Duration;

use config::compaction::Trigger;
use conversation::Cause;
use jiff::Timestamp;

use super::job::JobStage;
use super::request::{Exchange, Stage};
use super::{Context, JobId, Machine, Next, Request, RequestFacts, RequestId};
use crate::event::{EventKind, Notice};
use crate::policy::elapsed;

/// How a request of the client's has met a summary's request at the upstream.
#[derive(Clone, Copy, Default)]
pub(super) struct Overlap {
    job: Option<JobId>,
    /// When the request was sent, if the summary was at the upstream by then.
    sent_behind: Option<Timestamp>,
    /// How long after that the summary ended, if the request's reply had not begun by then.
    queued_for: Duration,
}

impl<R: Request + Clone> Machine<R> {
    /// After [`Next::Send`]: the request was not sent, because it had to wait for a summary at a
    /// [serial](crate::server::Servers::is_serial) server. That summary may serve it now.
    pub fn handle_server_wait(&mut self, id: RequestId, cx: &mut Context) -> Next {
        self.with_exchange(id, cx, |machine, exchange, cx| {
            machine.begin_wait(exchange);
            machine.after_yielding(exchange, cx)
        })
    }

    /// The request is about to be sent.
    pub(super) fn note_sent(&mut self, exchange: &mut Exchange<R>) {
        let served = exchange.request.facts().served;
        let asking = self.jobs.iter_mut().find(|job| {
            matches!(job.stage, JobStage::Asking(_)) && job.plan.request.facts().served == served
        });
        let job = asking.map(|job| {
            job.is_overlapped = true;
            job.id
        });
        let sent_behind = job.map(|_| self.now());
        exchange.overlap = Overlap { job, sent_behind, queued_for: Duration::ZERO };
    }

    /// The job's request is about to be sent. Returns whether one of the client's is under way.
    pub(super) fn note_asking(&mut self, job: JobId) -> bool {
        let mut at_upstream = self.exchanges.iter_mut().filter(|it| it.is_at_upstream()).peekable();
        let overlaps = at_upstream.peek().is_some();
        at_upstream.for_each(|exchange| exchange.overlap.job = Some(job));
        overlaps
    }

    pub(super) fn note_job_ended(&mut self, job: JobId) {
        let now = self.now();
        for exchange in self.exchanges.iter_mut().filter(|it| matches!(it.stage, Stage::Sending)) {
            let overlap = &mut exchange.overlap;
            if let Some(sent) = overlap.sent_behind.filter(|_| overlap.job == Some(job)) {
                overlap.queued_for = elapsed(sent, now);
            }
        }
    }

    /// The request's reply has begun. If that took until a summary had ended, the server had it wait.
    pub(super) fn count_queueing(&mut self, exchange: &mut Exchange<R>) {
        let queued_for = exchange.overlap.queued_for;
        if queued_for >= MIN_QUEUEING && !exchange.request.facts().served.is_vendor {
            self.begin_wait(exchange);
            exchange.waited = exchange.waited.map(|waited| waited + queued_for);
            self.emit(EventKind::Paused { trigger: Trigger::Size, seconds: queued_for.as_secs() });
        }
    }

    /// If the summary beside it has caused this error, the request waits and is then sent again.
    pub(super) fn yield_after_collision(
        &mut self,
        exchange: &mut Exchange<R>,
        cause: Cause,
        cx: &mut Context,
    ) -> Option<Next> {
        let job = exchange.overlap.job.take()?;
        let tokens = self.sent_tokens(exchange);
        if !self.learn_collision(exchange.request.facts(), cause, tokens, cx) {
            return None;
        }
        Some(match self.job(job) {
            Some(_) => self.wait(exchange, Stage::Yielding(job)),
            None => self.after_yielding(exchange, cx),
        })
    }

    /// An error has ended the request's reply half way.
    pub(super) fn on_broken_reply(
        &mut self,
        exchange: &Exchange<R>,
        cause: Cause,
        cx: &mut Context,
    ) {
        if exchange.overlap.job.is_some() {
            self.learn_collision(exchange.request.facts(), cause, self.sent_tokens(exchange), cx);
        }
    }

    /// For a request that ran beside another. Returns true if it was "too long" although it fits a
    /// window so small that the model is likely to run on one machine.
    pub(super) fn learn_collision(
        &mut self,
        facts: RequestFacts,
        cause: Cause,
        tokens: u64,
        cx: &mut Context,
    ) -> bool {
        let window = cx.model(facts).window;
        let collided = cause == Cause::TooLong(None)
            && !facts.served.is_vendor
            && window < MIN_HOSTED_WINDOW
            && tokens < window - window / 10;
        if collided && !cx.quirks.servers.is_serial(facts.served, cx.now) {
            cx.quirks.servers.handle_collision(facts.served, cx.now);
            self.notify(Notice::Collided);
        }
        collided
    }

    pub(super) fn after_yielding(&mut self, exchange: &mut Exchange<R>, cx: &mut Context) -> Next {
        self.end_wait(exchange, Trigger::Size);
        exchange.attempt.best = None;
        self.locate_view(exchange, cx)
    }
}

/// A server that runs both requests may take nearly this long to begin a reply anyway.
const MIN_QUEUEING: Duration = Duration::from_secs(3);
const MIN_HOSTED_WINDOW: u64 = 128_000;
