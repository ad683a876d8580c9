//! The state of the client's requests that are under way.

use std::time::Duration;

use config::compaction::Trigger;
use conversation::{Class, Digest, Excess};
use jiff::Timestamp;
use tracing::debug;

use crate::catalog::LocatedView;
use crate::cost::RequestMetrics;
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::learned::RequestSize;
use crate::machine::branch::BranchId;
use crate::machine::capacity::Capacity;
use crate::machine::common::Common;
use crate::machine::input::SummaryFailure;
use crate::machine::output::{Effect, JobId, Next, RequestId, RequestReport};
use crate::request::{Rejection, Request};
use crate::time::elapsed;
use crate::view::{ResolvedView, ViewPlan};

pub struct Exchanges<R> {
    list: Vec<Exchange<R>>,
    last_id: u64,
}

impl<R: Request> Exchanges<R> {
    pub fn new() -> Self {
        Self { list: Vec::new(), last_id: 0 }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn has_step(&self) -> bool {
        self.list.iter().any(Exchange::is_step)
    }

    /// Whether no request that came after this one is under way.
    pub fn is_newest(&self, id: RequestId) -> bool {
        self.list.iter().all(|exchange| exchange.id <= id)
    }

    pub fn awaits(&self, job: JobId) -> bool {
        self.list.iter().any(|exchange| exchange.awaited_job() == Some(job))
    }

    pub fn awaits_any_job(&self) -> bool {
        self.list.iter().any(|exchange| exchange.awaited_job().is_some())
    }

    pub fn get(&self, id: RequestId) -> Option<&Exchange<R>> {
        self.list.iter().find(|exchange| exchange.id == id)
    }

    pub fn get_mut(&mut self, id: RequestId) -> Option<&mut Exchange<R>> {
        self.list.iter_mut().find(|exchange| exchange.id == id)
    }

    /// Adds a request that has just come, and that extends `branch`.
    pub fn begin(&mut self, request: R, branch: Option<BranchId>, now: Timestamp) -> RequestId {
        self.last_id += 1;
        let id = RequestId(self.last_id);
        let (class, history) = (request.facts().class, request.history());
        let (messages, end) = (history.message_count(), history.content_end());
        debug!(request = id.0, ?class, messages, ?end, ?branch, "request");
        let exchange = Exchange {
            id,
            request,
            started: now,
            branch,
            stage: Stage::Sending,
            attempt: Attempt::default(),
            waited: None,
            was_rescued: false,
            overlap: Overlap::default(),
            // A step whose reply is ending may still be in the list when the next request comes.
            ran_beside_step: self.list.iter().any(|it| it.is_step() && !it.is_accepted()),
        };
        if exchange.is_step() {
            self.list.iter_mut().for_each(|other| other.ran_beside_step = true);
        }
        self.list.push(exchange);
        id
    }

    pub fn remove(&mut self, id: RequestId) -> Option<Exchange<R>> {
        let position = self.list.iter().position(|exchange| exchange.id == id)?;
        Some(self.list.swap_remove(position))
    }

    /// The job's request is about to be sent. Returns whether a client's request is at the upstream.
    pub fn handle_job_sent(&mut self, job: JobId) -> bool {
        let is_at_upstream =
            |it: &&mut Exchange<R>| it.is_accepted() || matches!(it.stage, Stage::Sending);
        let mut at_upstream = self.list.iter_mut().filter(is_at_upstream).peekable();
        let overlaps = at_upstream.peek().is_some();
        at_upstream.for_each(|exchange| exchange.overlap.job = Some(job));
        overlaps
    }

    /// Notes how long each request that was sent behind this job has gone without a reply.
    pub fn handle_job_ended(&mut self, job: JobId, now: Timestamp) {
        for exchange in self.list.iter_mut().filter(|it| matches!(it.stage, Stage::Sending)) {
            let overlap = &mut exchange.overlap;
            if let Some(sent) = overlap.sent_behind
                && overlap.job == Some(job)
            {
                overlap.queued_for = elapsed(sent, now);
            }
        }
    }
}

/// One request of the client's that is under way.
pub struct Exchange<R> {
    pub id: RequestId,
    pub request: R,
    pub started: Timestamp,
    /// The branch that the request extended when it came.
    pub branch: Option<BranchId>,
    pub stage: Stage,
    pub attempt: Attempt,
    /// How long the request has waited for summaries. `None` if it has never waited.
    pub waited: Option<Duration>,
    /// A summary or an omission was made for this request alone.
    pub was_rescued: bool,
    pub overlap: Overlap,
    /// A step of the conversation has been under way beside this request.
    pub ran_beside_step: bool,
}

pub enum Stage {
    Loading(LocatedView),
    Building(ViewPlan),
    /// The request is with the upstream, or about to end.
    Sending,
    /// The request is the client's compaction, and waits for this job's summary.
    Joining(JobId),
    /// The request did not fit, and waits for this job's summary.
    Rescuing(JobId, Rescue),
    /// The request failed beside this job, or has too little room for its reply. Its view is chosen
    /// anew when the job has ended.
    Yielding(JobId),
    /// The request did not fit, and an omission is being stored for it.
    Omitting(Rescue),
    /// The request is the client's compaction, and is being answered from a summary.
    Answering,
    /// The upstream has taken the request, and has not reported its usage yet.
    Accepted,
    Replying,
}

/// The views in which a request was tried with one model and provider.
#[derive(Default)]
pub struct Attempt {
    /// The view that was in force when the request came.
    pub in_force: ResolvedView,
    /// The first view that was sent. This view stays in force if no other is accepted.
    pub best: Option<ResolvedView>,
    /// The last view that was sent.
    pub sent: ResolvedView,
    pub step_down: StepDown,
    pub probe: Probe,
    /// The size of the last view that was sent and the window, if that view has proved too long.
    pub excess: Option<Excess>,
    /// The keys of the views that were stored for this attempt.
    pub stored: Vec<Digest>,
}

#[derive(Default)]
pub struct StepDown {
    pub rejections: u32,
    /// The rejection that led to the present view, if the best view did not get through.
    pub cause: Option<Rejection>,
    /// The request has been sent again unchanged.
    pub resent: bool,
}

/// Where a request stands with its probe.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Probe {
    #[default]
    None,
    Sent,
    Passed,
    /// The request's size is the cause of its error. Later errors like it, also those of the
    /// request's summaries, are taken to mean the same.
    Confirmed,
}

impl Probe {
    pub fn has_passed(self) -> bool {
        matches!(self, Self::Passed | Self::Confirmed)
    }
}

/// Where the rescue of a request stands.
pub struct Rescue {
    pub capacity: Capacity,
    /// How many of the rescue's pieces have failed.
    pub failures: u32,
    /// How the last piece failed, until the rescue has reacted to that.
    pub failure: Option<SummaryFailure>,
}

/// How a client's request has met a summary's request at the upstream.
#[derive(Clone, Copy, Default)]
pub struct Overlap {
    pub job: Option<JobId>,
    /// When the client's request was sent, if the summary's was at the upstream by then.
    pub sent_behind: Option<Timestamp>,
    /// How long after `sent_behind` the job ended, if the client's reply had not begun by then.
    pub queued_for: Duration,
}

impl<R: Request> Exchange<R> {
    /// Whether the request moves the conversation on.
    pub fn is_step(&self) -> bool {
        matches!(self.request.facts().class, Class::Step { .. })
    }

    pub fn is_accepted(&self) -> bool {
        matches!(self.stage, Stage::Accepted | Stage::Replying)
    }

    pub fn awaited_job(&self) -> Option<JobId> {
        match self.stage {
            Stage::Joining(job) | Stage::Rescuing(job, _) | Stage::Yielding(job) => Some(job),
            _ => None,
        }
    }

    /// Returns the request's stage, and leaves [`Stage::Sending`] in its place.
    pub fn take_stage(&mut self) -> Stage {
        std::mem::replace(&mut self.stage, Stage::Sending)
    }

    /// The estimated size of the request in this view.
    pub fn size_in(&self, view: &ResolvedView, common: &Common<R>) -> RequestSize {
        let history = self.request.history();
        let bytes = view.bytes(history, history.message_count());
        RequestSize { tokens: common.tokens_in(view, history), bytes }
    }

    pub fn report(&self, client_limit: u64) -> RequestReport {
        let (history, view) = (self.request.history(), &self.attempt.sent);
        RequestReport {
            waited: self.waited.unwrap_or_default(),
            ran_in_background: self.ran_beside_step,
            metrics: RequestMetrics {
                lifetime: self.request.facts().cache_lifetime,
                client_limit,
                view: view.located.as_ref().map(|located| located.view.serial),
                head: history.prefix_hash(),
                client_bytes: history.full_weight(),
                sent_bytes: view.full_weight(history),
            },
        }
    }

    /// Makes the request wait for the job that `stage` names.
    pub fn wait(&mut self, stage: Stage, common: &mut Common<R>) -> Next {
        self.stage = stage;
        debug!(request = self.id.0, job = ?self.awaited_job(), "waits for a summary");
        self.begin_wait(common);
        // The job no longer waits for hooks or a slot, so its task must poll it.
        common.effects.push(Effect::Wake);
        Next::Wait
    }

    /// Counts the request as one pause, however often it waits.
    pub fn begin_wait(&mut self, common: &mut Common<R>) {
        if self.waited.is_none() {
            common.stats.pauses += 1;
            self.waited = Some(Duration::ZERO);
        }
    }

    /// Reports the request's wait, if there was one.
    pub fn end_wait(&mut self, trigger: Trigger, common: &mut Common<R>) {
        if let Some(waited) = &mut self.waited {
            // The ledger takes a pause of length zero for no pause.
            *waited = elapsed(self.started, common.now()).max(Duration::from_millis(1));
            common.effects.emit(EventKind::Paused { trigger, seconds: waited.as_secs() });
        }
    }
}
