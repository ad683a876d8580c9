//! The state machine of one conversation. It reads no clock and does no I/O.

mod backoff;
mod body_limit;
mod branch;
mod client_compaction;
mod client_limit;
mod clock;
mod command;
mod cut;
mod fallback;
mod gauge;
mod idle;
mod input;
mod job;
mod omission;
mod output;
mod overlap;
mod probe;
mod reattach;
mod reply;
mod request;
mod rescue;
mod schedule;
mod stall;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use config::compaction::Trigger;
use conversation::Digest;
use conversation::quota::Allowance;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use input::{
    Command, Context, Destination, Draft, Ending, Hook, Limits, Rejection, ReplyEvent, Request,
    RequestFacts, SessionFacts, SummaryFailure, Warming,
};
pub use output::{
    CommandResult, Effect, HookResult, JobId, JobStep, LocalError, Next, Refused, RequestId,
    RequestReport, RestoreTarget, Status, SummaryPlan, SummaryView, WarmPlan,
};

use crate::catalog::RecentViews;
use crate::event::{EventKind, Notice};
use crate::policy::{ReturnModel, RiskBudget};
use crate::view::ResolvedView;

/// Makes every decision on a conversation's views, summaries and idle work.
///
/// `R` is the caller's handle on a request of the client's. The machine keeps the handles that it
/// may need again, and gives them back in its outputs.
///
/// For each request of the client's:
///
/// 1. [`handle_request`](Self::handle_request) returns the [`Next`] step. Each step names the
///    method that takes its result, and that method returns the step after it.
/// 2. [`handle_reply`](Self::handle_reply) takes the events of the reply that is relayed.
/// 3. [`handle_end`](Self::handle_end) comes last, however the request ended.
///
/// A summary job starts with [`Effect::StartSummary`] and goes through [`JobStep`]s in the same way.
/// [`handle_hook`](Self::handle_hook), [`handle_command`](Self::handle_command) and
/// [`handle_timeout`](Self::handle_timeout) may come at any time.
///
/// After every input, call [`poll_effect`](Self::poll_effect) until it returns `None`.
pub struct Machine<R> {
    state: Persisted,
    /// The requests of the client's that are under way.
    exchanges: Vec<request::Exchange<R>>,
    jobs: Vec<job::Job<R>>,
    /// The newest step of the conversation.
    latest: Option<R>,
    /// The newest step whose reply has begun. It belongs to the first branch.
    answered: Option<Answered<R>>,
    /// The client's own compaction request, until the hook that follows it.
    compacting: Option<R>,
    effects: VecDeque<Effect<R>>,
    last_id: u64,
    /// What the user wants the next summary to dwell on.
    focus: Option<String>,
    /// The last request for a signed summary gave none, so the next asks for text.
    prefers_text: bool,
    rescues: Option<rescue::RescueCount>,
    /// How often in a row the client has been told to retry because a summary had a passing error.
    rescue_outages: u32,
    /// The key of the account that has refused a probe since a step was last taken. The client's
    /// retries buy no other probe there.
    failed_probe: Option<u64>,
    /// The checkpoints of jobs that the user dropped while they were being stored. Storing puts
    /// them in the catalog all the same.
    dropped_while_storing: Vec<(JobId, Digest)>,
    prompt_budget: omission::PromptBudget,
    stall: stall::Stall,
    /// The last step's size was estimated from its bytes.
    is_uncounted: bool,
    /// What the last reply said of a subscription's limits.
    allowance: Allowance,
    /// The session has ended, and has sent nothing since.
    closed: bool,
    near_body_limit: bool,
    /// The held summary that the user was asked about.
    offered: Option<Digest>,
}

/// What a machine keeps across a restart. Work that was under way is not part of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Persisted {
    /// The one that was answered last comes first.
    branches: Vec<branch::Branch>,
    recent_views: RecentViews,
    clock: clock::Clock,
    /// The user wants the history from before every checkpoint with a lower serial than this.
    restore: Option<u64>,
    /// The user has asked for a summary that has not started yet.
    summary_wanted: bool,
    /// The user has asked for a summary that leaves nothing out, and none is in force yet.
    whole_summary_wanted: bool,
    client: client_limit::ClientConduct,
    backoff: backoff::Backoff,
    budget: backoff::TokenBudget,
    idle: idle::IdlePeriod,
    returns: ReturnModel,
    risk: RiskBudget,
    last_used: Timestamp,
    /// The estimated size of the client's own history.
    client_tokens: u64,
    outgrown: bool,
    /// Why the newest summary was made.
    trigger: Option<Trigger>,
    swaps: u32,
    pauses: u32,
}

impl Persisted {
    /// This state without the time of its last input, which changes when nothing else does.
    pub fn without_clock(&self) -> Self {
        Self { clock: self.clock.without_time(), ..self.clone() }
    }
}

/// A step whose reply has begun. Our own requests are made from it.
struct Answered<R> {
    id: RequestId,
    request: R,
    view: ResolvedView,
    /// `None` while the reply is arriving.
    ending: Option<Ending>,
}

impl<R: Request + Clone> Machine<R> {
    pub fn new(state: Persisted) -> Self {
        Self {
            state,
            exchanges: Vec::new(),
            jobs: Vec::new(),
            latest: None,
            answered: None,
            compacting: None,
            effects: VecDeque::new(),
            last_id: 0,
            focus: None,
            prefers_text: false,
            rescues: None,
            rescue_outages: 0,
            failed_probe: None,
            dropped_while_storing: Vec::new(),
            prompt_budget: omission::PromptBudget::default(),
            stall: stall::Stall::default(),
            is_uncounted: false,
            allowance: Allowance::default(),
            closed: false,
            near_body_limit: false,
            offered: None,
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect<R>> {
        self.effects.pop_front()
    }

    /// Call it every second or so while the machine [is busy](Self::is_busy), and at
    /// [`poll_timeout`](Self::poll_timeout). `spent_today` is the cost in dollars of all sessions'
    /// idle work, or `None` if that is unknown.
    pub fn handle_timeout(&mut self, spent_today: Option<f64>, cx: &mut Context) {
        self.state.clock.advance(cx.now);
        self.give_up_silent_jobs(cx);
        self.start_idle_work(spent_today, cx);
    }

    /// When idle work is next due, by the wall clock.
    pub fn poll_timeout(&self, cx: &Context) -> Option<Timestamp> {
        self.idle_deadline(&self.rules(cx)).map(|due| self.state.clock.to_wall(due))
    }

    pub fn persisted(&self) -> &Persisted {
        &self.state
    }

    /// Takes a stored state that could not be read when the machine was made.
    pub fn replace_persisted(&mut self, state: Persisted) {
        self.state = state;
        self.answered = None;
    }

    /// Whether the last reply ended its turn, and called no tool.
    pub fn turn_is_over(&self) -> bool {
        self.answered.as_ref().is_some_and(|last| matches!(last.ending, Some(Ending::TurnOver(_))))
    }

    /// Whether the last step of some branch went with a summary.
    pub fn has_summary_in_force(&self) -> bool {
        self.state.branches.iter().any(|branch| branch.view.checkpoint.is_some())
    }

    pub fn requests_in_flight(&self) -> usize {
        self.exchanges.len()
    }

    /// Whether a request or a summary is under way.
    pub fn is_busy(&self) -> bool {
        !self.exchanges.is_empty() || !self.jobs.is_empty()
    }

    /// The newest step of the conversation.
    pub fn latest_request(&self) -> Option<&R> {
        self.latest.as_ref()
    }

    /// The request that keeps a history in memory: the newest step, or else the client's compaction.
    pub fn held_request(&self) -> Option<&R> {
        self.latest.as_ref().or(self.compacting.as_ref())
    }

    /// The newest step whose reply has begun, and the view that it went in.
    pub fn answered_request(&self) -> Option<(&R, &ResolvedView)> {
        self.answered.as_ref().map(|answered| (&answered.request, &answered.view))
    }

    /// Lets go of the requests that are not in use, and so of their bodies and credentials.
    pub fn release_requests(&mut self) {
        self.latest = None;
        self.answered = None;
        self.compacting = None;
    }

    /// Whether one of the conversation's recent requests had this dialogue.
    pub fn has_sent(&self, dialogue: Digest) -> bool {
        self.state.recent_views.contains(dialogue)
    }

    /// The time of the latest input. It never goes back.
    fn now(&self) -> Timestamp {
        self.state.clock.now()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn emit(&mut self, event: EventKind) {
        self.effects.push_back(Effect::Emit(event));
    }

    fn notify(&mut self, notice: Notice) {
        self.emit(notice.into());
    }
}
