//! The machine on a virtual clock, with histories that have no bytes.

mod client_limit;
mod idle;
mod job_order;
mod properties;
mod runaway;
mod size;
mod stored;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use config::Settings;
use config::compaction::{Threshold, Trigger};
use config::models::Models;
use config::units::Tokens;
use conversation::view::InsertedMessages;
use conversation::{Cause, Class, Excess, Unusable};

use super::*;
use crate::catalog::Catalog;
use crate::cost::{Lifetime, Usage};
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::policy::Rules;
use crate::quirks::Quirks;
use crate::request::{Limits, RequestFacts};
use crate::synthetic::{SyntheticHistory, SyntheticRequest};
use crate::time::elapsed;

/// All that lies outside a machine.
struct Environment {
    now: Timestamp,
    rules: Rules,
    session: SessionFacts,
    catalog: Catalog,
    quirks: Quirks,
}

impl Environment {
    fn new() -> Self {
        Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            rules: Rules::from(&Settings::default()),
            session: SessionFacts::default(),
            catalog: Catalog::default(),
            quirks: Quirks::default(),
        }
    }

    fn cx(&mut self) -> Context<'_> {
        let Self { now, rules, session, catalog, quirks } = self;
        Context { now: *now, rules: *rules, session: *session, catalog, quirks }
    }
}

/// What a test looks for among the effects.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Summarise(Trigger),
    Warn { context: u64, threshold: u64 },
    KeepWarm,
}

/// One conversation, driven as the gateway drives it, with each step done at once.
struct Session {
    machine: Machine<SyntheticRequest>,
    env: Environment,
    /// The next request, but for its history.
    facts: RequestFacts,
    history: SyntheticHistory,
    /// The size of the last request, as it was sent.
    context: u64,
    /// The size in tokens of what a swap inserts.
    inserted: u64,
    views: HashMap<Digest, Arc<InsertedMessages>>,
    /// The jobs that have started and not ended, oldest first.
    jobs: Vec<JobId>,
    events: Vec<EventKind>,
    spent_today: Option<f64>,
}

impl Session {
    fn new() -> Self {
        let model = Models::default().get("claude-opus-5-5", false);
        Self {
            machine: Machine::new(Persisted::default()),
            env: Environment::new(),
            facts: SyntheticRequest::facts_of(LIMITS, model, Some(Lifetime::Hour), false),
            history: SyntheticHistory::new(0),
            context: 0,
            inserted: 1_000,
            views: HashMap::new(),
            jobs: Vec::new(),
            events: Vec::new(),
            spent_today: Some(0.0),
        }
    }

    fn with_threshold(tokens: u64) -> Self {
        let mut session = Self::new();
        session.env.rules.threshold = Threshold::Fixed(Tokens(tokens));
        session
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.env.now += Duration::from_secs(seconds);
        self
    }

    /// Begins a request for the present history, and takes it up to its first wait or send.
    fn begin(&mut self) -> (RequestId, Next) {
        let request = SyntheticRequest { history: self.history.clone(), facts: self.facts };
        let (id, next) = self.machine.handle_request(request, &mut self.env.cx());
        (id, self.prepare(id, next))
    }

    fn prepare(&mut self, id: RequestId, mut next: Next) -> Next {
        loop {
            let inserted = match &next {
                Next::Load(key) => self.views[key].clone(),
                Next::Build(plan) => {
                    let tokens = plan.located.base.as_ref().map_or(0, |_| self.inserted);
                    let inserted = SyntheticRequest::inserted(tokens, plan.signed);
                    self.views.insert(plan.located.view.key, inserted.clone());
                    inserted
                }
                Next::Omit { checkpoint, .. } => {
                    next = self.machine.handle_omission(
                        id,
                        Some(checkpoint.clone()),
                        &mut self.env.cx(),
                    );
                    continue;
                }
                _ => return next,
            };
            next = self.machine.handle_view(id, Some(inserted), &mut self.env.cx());
        }
    }

    fn answer(&mut self, id: RequestId, context: u64, ending: Ending) -> Option<Action> {
        for event in [ReplyEvent::Accepted(None), ReplyEvent::Usage(context)] {
            self.machine.handle_reply(id, event, &mut self.env.cx());
        }
        self.machine.handle_end(id, ending, &mut self.env.cx());
        self.facts.class = Class::Step { after_tool: matches!(ending, Ending::ToolCall(_)) };
        self.context = context;
        self.action()
    }

    /// One more step, whose prompt the upstream counts as `context` tokens.
    fn request(&mut self, context: u64, ending: Ending) -> Option<Action> {
        self.history.push(REPLY, context.saturating_sub(self.context).min(1 << 32));
        let (id, next) = self.begin();
        assert!(matches!(next, Next::Send { .. }), "{next:?}");
        self.answer(id, context, ending)
    }

    fn turn(&mut self, context: u64) -> Option<Action> {
        self.request(context, TURN_OVER)
    }

    fn summarises_at(&mut self, context: u64) -> bool {
        matches!(self.turn(context), Some(Action::Summarise(_)))
    }

    /// Takes the effects, and returns the last that is an action.
    fn action(&mut self) -> Option<Action> {
        let mut action = None;
        while let Some(effect) = self.machine.poll_effect() {
            match effect {
                Effect::StartSummary(job) => {
                    self.jobs.push(job);
                    action = self.machine.jobs.origin(job).map(|(why, _)| Action::Summarise(why));
                }
                Effect::KeepWarm(_) => action = Some(Action::KeepWarm),
                Effect::Emit(EventKind::Approaching { context, threshold }) => {
                    action = Some(Action::Warn { context, threshold });
                }
                Effect::Emit(event) => self.events.push(event),
                _ => {}
            }
        }
        action
    }

    /// Gives the oldest job a slot, and sends its request.
    fn ask(&mut self) -> JobStep<SyntheticRequest> {
        self.machine.handle_job_event(self.jobs[0], JobEvent::SlotAcquired, &mut self.env.cx());
        self.poll_job()
    }

    fn poll_job(&mut self) -> JobStep<SyntheticRequest> {
        self.machine.poll_job(self.jobs[0], &mut self.env.cx())
    }

    /// Gives the oldest job this result for each of its requests, until it ends.
    fn finish(&mut self, result: Result<Draft, SummaryFailure>) {
        self.ask();
        let (job, cx) = (self.jobs.remove(0), &mut self.env.cx());
        loop {
            match self.machine.handle_summary(job, result.clone(), cx) {
                JobStep::Ask(_) => {}
                JobStep::Store(checkpoint) => {
                    break self.machine.handle_stored(job, Ok(checkpoint), cx);
                }
                _ => break,
            }
        }
        self.action();
    }

    fn write(&mut self) {
        self.finish(Ok(draft(self.inserted, true)));
    }

    /// Finishes the summary, and sends the first request that carries it.
    fn swap_to(&mut self, context: u64) -> Option<Action> {
        self.write();
        let swaps = self.status().swaps;
        let action = self.wait(1).turn(context);
        assert_eq!(self.status().swaps, swaps + 1);
        action
    }

    fn command(&mut self, command: Command) -> Result<CommandResult, Refused> {
        let result = self.machine.handle_command(command, &mut self.env.cx());
        self.action();
        result
    }

    fn restart(&mut self) {
        let stored = serde_json::to_string(&self.machine.persisted()).unwrap();
        self.machine = Machine::new(serde_json::from_str(&stored).unwrap());
        self.jobs.clear();
    }

    fn status(&mut self) -> Status {
        self.machine.status(&self.env.cx())
    }

    fn threshold(&mut self) -> u64 {
        self.status().threshold.unwrap()
    }
}

fn draft(tokens: u64, read_cache: bool) -> Draft {
    let usage = Usage::of_summary(1_000, if read_cache { 1_000 } else { 0 });
    Draft { signed: true, inserted_bytes: tokens * conversation::BYTES_PER_TOKEN, usage }
}

fn rejection(status: u16, cause: Cause) -> Rejection {
    let is_transient = status == 429 || status > 501;
    Rejection {
        status,
        is_status_unknown: false,
        cause,
        is_transient,
        retry_after: None,
        reports_quota: true,
    }
}

fn rejected(rejection: Rejection) -> Result<Draft, SummaryFailure> {
    Err(SummaryFailure::Rejected(rejection, String::new()))
}

const LIMITS: Limits = Limits {
    reserve_tokens: 33_000,
    client_cap: None,
    max_fill: 1.0,
    idle_floor_tokens: None,
    idle_compaction_silence: Some(Duration::from_mins(50)),
    reports_compaction_late: false,
    signs_summaries: true,
    takes_our_summary: true,
    compacts_when_too_long: true,
    ignores_stale_thinking: false,
    long_window: Some(1_000_000),
    max_bytes: u64::MAX,
    max_media: 100,
};
const REPLY: Digest = Digest([1; 16]);
const TURN_OVER: Ending = Ending::TurnOver(REPLY);
const TOOL_CALL: Ending = Ending::ToolCall(REPLY);
const FAILED: Result<Draft, SummaryFailure> = Err(SummaryFailure::Unusable(Unusable::Refused));
const COMPACTING: Hook = Hook::Compacting { idle_silence: LIMITS.idle_compaction_silence };
const COMPACT: Command = Command::Compact { focus: None };
const BY_SIZE: Action = Action::Summarise(Trigger::Size);
const MANUAL: Action = Action::Summarise(Trigger::Manual);
const IDLE: Action = Action::Summarise(Trigger::Idle);
