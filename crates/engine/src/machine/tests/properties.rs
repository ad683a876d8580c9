//! Random interleavings of steps, side requests, the client's compactions, diversions, jobs, hooks,
//! commands, rewinds, crashes and jumps of the clock. All runs on one thread, so a seed reproduces:
//! `SEEDS=7..8 cargo test --lib machine::tests::properties`.

use std::collections::HashSet;

use config::models::Model;
use fastrand::Rng;

use super::*;
use crate::request::ProviderKind;
use crate::server::ServedModel;

const WINDOW: u64 = 60_000;
const SUMMARY_TOKENS: u64 = 2_000;
/// Another terminal's request was taken for a repeat of this one's.
const ONCE_FAILED: [u64; 1] = [1007];

#[test]
fn the_promises_hold_in_any_interleaving() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range, such as 0..300");
    let (mut swaps, mut waits) = (0, 0);
    for seed in (first.parse().unwrap()..end.parse().unwrap()).chain(ONCE_FAILED) {
        let played = std::panic::catch_unwind(|| World::new(seed).play());
        let (seed_swaps, seed_waits) = played.unwrap_or_else(|_| panic!("seed {seed} failed"));
        swaps += seed_swaps;
        waits += seed_waits;
    }
    assert!(first != "0" || (swaps > 1_000 && waits > 100), "{swaps} swaps, {waits} waits");
}

struct World {
    rng: Rng,
    env: Environment,
    conversations: Vec<Conversation>,
    terminals: Vec<Terminal>,
    /// The stored views.
    views: HashMap<Digest, Arc<InsertedMessages>>,
    /// For each checkpoint, the dialogue that was summarised.
    sources: HashMap<Digest, Digest>,
    /// How often a terminal rewrites its whole history, in percent of its requests.
    rewrite_percent: u8,
    waits: u32,
    /// The upstream is the vendor's own API. Any other may leave its errors and its usage unexplained.
    is_vendor: bool,
    explains_errors: bool,
    reports_usage: bool,
    has_passed_probe: bool,
    /// The servers and models that have returned a signed summary.
    signers: HashSet<ServedModel>,
}

struct Conversation {
    machine: Machine<SyntheticRequest>,
    is_subagent: bool,
    jobs: Vec<RunningJob>,
    /// The most by which summaries exceed half of the client's tokens in a stretch that ends now.
    excess: u64,
    largest_request: u64,
    /// The hook has put the client's compaction off, so a step may wait for room for its reply.
    has_deferred: bool,
}

struct RunningJob {
    id: JobId,
    step: JobStep<SyntheticRequest>,
    source: Digest,
}

struct Terminal {
    conversation: usize,
    history: SyntheticHistory,
    earlier: Vec<SyntheticHistory>,
    request: Option<(RequestId, Progress)>,
    /// The facts of that request, and how many probes it has had at its present provider.
    facts: RequestFacts,
    probes: u32,
    /// The view that its last reply was made under, unless the gateway cannot know that.
    last_view: Option<u64>,
}

enum Progress {
    Preparing { next: Next, was_too_long: bool },
    Replying,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rng, mut env) = (Rng::with_seed(seed), Environment::new());
        env.rules.threshold = Threshold::Fixed(Tokens(rng.u64(8_000..70_000)));
        env.rules.min_interval = Duration::from_secs(rng.choice([0, 60]).unwrap());
        env.rules.idle.floor = Tokens(8_000);
        env.session.client_defers = rng.bool();
        env.session.can_run_hooks = seed.is_multiple_of(3);
        let is_vendor = rng.bool();
        let mut world = Self {
            is_vendor,
            explains_errors: is_vendor || rng.bool(),
            reports_usage: is_vendor || rng.u8(..4) > 0,
            has_passed_probe: false,
            signers: HashSet::new(),
            rewrite_percent: rng.choice([0, 0, 5, 50, 100]).unwrap(),
            rng,
            env,
            conversations: Vec::new(),
            terminals: Vec::new(),
            views: HashMap::new(),
            sources: HashMap::new(),
            waits: 0,
        };
        let conversation = world.add_conversation();
        let history = world.fresh_history();
        world.add_terminal(conversation, history);
        world
    }

    /// Returns how many swaps and waits there were.
    fn play(mut self) -> (u32, u32) {
        for _ in 0..1_500 {
            let terminal = self.rng.usize(..self.terminals.len());
            let index = self.terminals[terminal].conversation;
            self.env.session.is_subagent = self.conversations[index].is_subagent;
            self.env.now += Duration::from_secs(self.rng.u64(..5));
            match self.rng.u16(..1_000) {
                0..5 if self.terminals.len() < 4 => self.branch(terminal),
                5..10 => self.rewind(terminal),
                10..13 => self.restart(index),
                13..20 => {
                    self.env.now += jiff::SignedDuration::from_secs(self.rng.i64(-600..3_300))
                }
                20..30 => self.command(index),
                30..40 => self.end(terminal, Ending::Failed),
                40..80 => {
                    let machine = &mut self.conversations[index].machine;
                    let read = Warming::Served(Usage { cache_read: 9_000, ..Usage::default() });
                    let warming = self.rng.choice([read, read, Warming::Ignored, Warming::Failed]);
                    machine.handle_warming(warming.unwrap(), &mut self.env.cx());
                    machine.handle_timeout(Some(0.0), &mut self.env.cx());
                }
                80..100 => self.hook(index),
                100..250 => self.advance_job(index),
                _ => self.advance_request(terminal),
            }
            self.take_effects(index);
        }
        self.drain();
        let swaps = self.conversations.iter().map(|it| it.machine.common.stats.swaps).sum();
        (swaps, self.waits)
    }

    /// Nothing hangs: with no new request, all that is under way comes to an end.
    fn drain(&mut self) {
        for _ in 0..500 {
            for terminal in 0..self.terminals.len() {
                let index = self.terminals[terminal].conversation;
                if self.terminals[terminal].request.is_some() {
                    self.advance_request(terminal);
                }
                self.advance_job(index);
                self.take_effects(index);
            }
        }
        assert!(self.conversations.iter().all(|it| !it.machine.is_busy()));
    }

    fn advance_request(&mut self, terminal: usize) {
        let index = self.terminals[terminal].conversation;
        let (id, next, mut was_too_long) = match self.terminals[terminal].request.take() {
            None => return self.begin(terminal),
            Some((id, Progress::Replying)) => return self.finish_reply(terminal, id),
            Some((id, Progress::Preparing { next, was_too_long })) => (id, next, was_too_long),
        };
        let elsewhere =
            self.rng.choice([ProviderKind::Secondary, ProviderKind::Translated]).unwrap();
        let elsewhere = self.facts(elsewhere);
        let (own, cx) = (&mut self.terminals[terminal], &mut self.env.cx());
        let Conversation { machine, has_deferred, .. } = &mut self.conversations[index];
        let is_step = matches!(own.facts.class, Class::Step { .. });
        let next = match next {
            // A view that the catalog has is never deleted under a request that is loading it.
            Next::Load(key) => machine.handle_view(id, Some(self.views[&key].clone()), cx),
            Next::Build(plan) => {
                let tokens = plan.located.base.as_ref().map_or(0, |_| SUMMARY_TOKENS);
                let inserted = SyntheticRequest::inserted(tokens, plan.signed);
                self.views.insert(plan.located.view.key, inserted.clone());
                machine.handle_view(id, Some(inserted), cx)
            }
            Next::Send { view, .. } => {
                // A summary replaces only the history that it was made from.
                if let Some(base) = view.base() {
                    assert_eq!(self.sources[&base.checkpoint.key], own.history.digest(base.cut));
                }
                // A signed summary goes only where it is known to be read.
                let RequestFacts { served, provider, .. } = own.facts;
                let is_read = served.is_vendor
                    || provider == ProviderKind::Translated
                    || self.signers.contains(&served);
                assert!(is_read || !view.inserted.signed);
                // A view changes only at the request that makes the new one, and is stored.
                let is_new = view.layout().start_index == own.history.message_count();
                assert!(
                    is_new || !is_step || own.last_view.is_none_or(|last| last == view.serial())
                );
                assert!(view.key().is_none_or(|key| self.views.contains_key(&key)));

                let tokens = view.full_weight(&own.history) / conversation::BYTES_PER_TOKEN;
                let error = match self.rng.u8(..40) {
                    _ if tokens > WINDOW && !self.explains_errors => rejection(422, Cause::Invalid),
                    _ if tokens > WINDOW => {
                        was_too_long = true;
                        rejection(400, Cause::TooLong(Some(Excess { tokens, window: WINDOW })))
                    }
                    0 => rejection(400, Cause::Invalid),
                    1 => rejection(400, Cause::Thinking),
                    2 => rejection(529, Cause::Service),
                    3 => rejection(529, Cause::Compaction),
                    _ => {
                        machine.handle_reply(id, ReplyEvent::Accepted(None), cx);
                        let size = match self.reports_usage {
                            true => ReplyEvent::Usage(tokens),
                            false => ReplyEvent::Uncounted(None),
                        };
                        machine.handle_reply(id, size, cx);
                        own.last_view = if is_step { Some(view.serial()) } else { own.last_view };
                        own.request = Some((id, Progress::Replying));
                        return;
                    }
                };
                // Once a probe has passed, the same error is taken for "too long".
                was_too_long |= error.cause == Cause::Invalid && self.has_passed_probe;
                machine.handle_rejection(id, error, cx)
            }
            Next::Probe { cut } => {
                own.probes += 1;
                assert!(own.probes == 1 && cut > 0 && cut < own.history.message_count());
                let refused = Err(rejection(400, Cause::Invalid));
                let results = [Ok(()), Ok(()), refused, Err(rejection(529, Cause::Service))];
                let result = self.rng.choice(results).unwrap();
                self.has_passed_probe |= result.is_ok();
                machine.handle_probe(id, result, cx)
            }
            Next::Omit { checkpoint, .. } => {
                let turn =
                    own.history.content_turns().find(|it| it.key == checkpoint.source.anchor);
                self.sources.insert(checkpoint.key, own.history.digest(turn.unwrap().start));
                machine.handle_omission(id, Some(checkpoint), cx)
            }
            Next::Answer(found) => {
                assert_eq!(self.sources[&found.checkpoint.key], own.history.digest(found.cut));
                let Some(next) = machine.handle_answer(id, self.rng.u8(..4) > 0, cx) else {
                    own.request = Some((id, Progress::Replying));
                    return;
                };
                next
            }
            Next::PassError
                if own.facts.provider == ProviderKind::Primary && self.rng.u8(..4) == 0 =>
            {
                (own.facts, own.probes) = (RequestFacts { class: own.facts.class, ..elsewhere }, 0);
                let request = SyntheticRequest { history: own.history.clone(), facts: own.facts };
                machine.handle_diversion(id, request, cx)
            }
            Next::Wait => {
                // No request waits while it could still be sent.
                let is_compaction = matches!(own.facts.class, Class::Compaction { .. });
                assert!(was_too_long || is_compaction || (is_step && *has_deferred));
                self.waits += 1;
                machine.poll_request(id, cx)
            }
            _ => {
                machine.handle_end(id, Ending::Failed, cx);
                if was_too_long && self.rng.u8(..4) == 0 {
                    self.replace_history(terminal);
                }
                return;
            }
        };
        own.request = Some((id, Progress::Preparing { next, was_too_long }));
    }

    fn facts(&mut self, provider: ProviderKind) -> RequestFacts {
        let model = Model { window: WINDOW, ..Models::default().get("claude-opus-5-5", false) };
        let mut facts =
            SyntheticRequest::facts_of(LIMITS, model, Some(Lifetime::Hour), self.rng.bool());
        let (server, is_primary) = (provider as u64, provider == ProviderKind::Primary);
        facts.served = ServedModel { server, model: 0, is_vendor: self.is_vendor && is_primary };
        (facts.account.key, facts.provider) = (server, provider);
        facts
    }

    fn hook(&mut self, index: usize) {
        let hooks = [
            Hook::Started,
            COMPACTING,
            Hook::Compacted,
            Hook::Prompt,
            Hook::UserAction,
            Hook::Closed,
        ];
        let conversation = &mut self.conversations[index];
        let result =
            conversation.machine.handle_hook(self.rng.choice(hooks).unwrap(), &mut self.env.cx());
        conversation.has_deferred |= matches!(result, HookResult::Defer);
    }

    fn begin(&mut self, terminal: usize) {
        let mut facts = self.facts(ProviderKind::Primary);
        match self.rng.u8(..40) {
            0..4 => facts.class = Class::Side,
            4 => {
                facts.class = Class::Compaction { instructed: self.rng.u8(..4) == 0 };
                facts.is_auto_compaction = self.rng.bool();
            }
            _ => {}
        }
        let own = &mut self.terminals[terminal];
        let conversation = &mut self.conversations[own.conversation];
        let tokens = own.history.full_weight() / conversation::BYTES_PER_TOKEN;
        conversation.excess = conversation.excess.saturating_sub(tokens / 2);
        conversation.largest_request = conversation.largest_request.max(tokens);

        (own.facts, own.probes) = (facts, 0);
        let request = SyntheticRequest { history: own.history.clone(), facts };
        let (id, next) = conversation.machine.handle_request(request, &mut self.env.cx());
        own.request = Some((id, Progress::Preparing { next, was_too_long: false }));
    }

    fn finish_reply(&mut self, terminal: usize, id: RequestId) {
        // Branches often get the same reply, and then send the same prompt.
        let reply = Digest([self.rng.u8(..2); 16]);
        let ending = self.rng.choice([Ending::ToolCall(reply), Ending::TurnOver(reply)]).unwrap();
        let own = &mut self.terminals[terminal];
        self.conversations[own.conversation].machine.handle_end(id, ending, &mut self.env.cx());
        match own.facts.class {
            Class::Side => return,
            Class::Compaction { .. } => return self.replace_history(terminal),
            Class::Step { .. } => {}
        }
        own.earlier.push(own.history.clone());
        // Two terminals of one session that send the very same requests cannot be told apart.
        let conversation = own.conversation;
        let sharing = self.terminals.iter().filter(|it| it.conversation == conversation).count();
        let own_words = if sharing > 1 { terminal as u64 + 1 } else { 0 };
        let tokens = self.rng.choice([500, 500, 3_000, 3_000, 25_000]).unwrap();
        self.terminals[terminal].history.push(reply, tokens + own_words);
        if self.rng.u8(..100) < self.rewrite_percent {
            self.replace_history(terminal);
        }
    }

    fn advance_job(&mut self, index: usize) {
        let Conversation { machine, jobs, excess, largest_request, .. } =
            &mut self.conversations[index];
        let Some(position) = self.rng.choice(0..jobs.len()) else { return };
        let (job, cx) = (&mut jobs[position], &mut self.env.cx());
        job.step = match job.step.clone() {
            JobStep::Ask(plan) if machine.jobs.is_asking(job.id) => {
                job.source = plan.request.history.digest(plan.count);
                let result = match self.rng.u8(..20) {
                    0 => FAILED,
                    1 => Err(Unusable::CalledTool.into()),
                    2 => Err(SummaryFailure::NotSigned),
                    3 => rejected(rejection(529, Cause::Compaction)),
                    4 => rejected(rejection(500, Cause::Service)),
                    _ => Ok(Draft { signed: plan.signed, ..draft(SUMMARY_TOKENS, true) }),
                };
                if result.as_ref().is_ok_and(|draft| draft.signed) {
                    self.signers.insert(plan.request.facts.served);
                }
                machine.handle_summary(job.id, result, cx)
            }
            JobStep::Store(checkpoint) => {
                self.sources.insert(checkpoint.key, job.source);
                machine.handle_stored(job.id, Ok(checkpoint), cx);
                JobStep::Done
            }
            JobStep::AcquireSlot => {
                machine.handle_job_event(job.id, JobEvent::SlotAcquired, cx);
                machine.poll_job(job.id, cx)
            }
            JobStep::RunHooks { .. } => {
                let output = HookOutput { blocks: self.rng.u8(..20) == 0, ..HookOutput::default() };
                machine.handle_job_event(job.id, JobEvent::HooksEnded(output), cx);
                machine.poll_job(job.id, cx)
            }
            _ => machine.poll_job(job.id, cx),
        };
        match &job.step {
            JobStep::Ask(plan) if plan.trigger != Trigger::Manual => {
                // Our own requests are bounded. The budget is spent when a job starts, so the jobs
                // that were waiting at the start of a stretch come on top.
                *excess += plan.tokens;
                assert!(*excess <= 6 * WINDOW + 2 * *largest_request, "{excess}");
            }
            JobStep::Done => _ = jobs.remove(position),
            _ => {}
        }
    }

    fn take_effects(&mut self, index: usize) {
        let conversation = &mut self.conversations[index];
        while let Some(effect) = conversation.machine.poll_effect() {
            match effect {
                Effect::StartSummary(id) => {
                    let source = Digest::default();
                    conversation.jobs.push(RunningJob { id, step: JobStep::Wait, source });
                }
                Effect::SyncCatalog(key) => _ = self.views.remove(&key),
                _ => {}
            }
        }
    }

    fn command(&mut self, index: usize) {
        let command =
            [COMPACT, Command::CompactAll, Command::Restore, Command::Decline, Command::Withdraw];
        let command = self.rng.choice(command).unwrap();
        _ = self.conversations[index].machine.handle_command(command, &mut self.env.cx());
    }

    fn end(&mut self, terminal: usize, ending: Ending) {
        let own = &mut self.terminals[terminal];
        if let Some((id, _)) = own.request.take() {
            self.conversations[own.conversation].machine.handle_end(id, ending, &mut self.env.cx());
            own.last_view = None;
        }
    }

    /// A fork, or a second terminal on the same session.
    fn branch(&mut self, terminal: usize) {
        let mut history = self.terminals[terminal].history.clone();
        if self.rng.bool() {
            let fork = self.add_conversation();
            return self.add_terminal(fork, history);
        }
        history.push(Digest([self.terminals.len() as u8 + 10; 16]), 10);
        self.add_terminal(self.terminals[terminal].conversation, history);
    }

    fn rewind(&mut self, terminal: usize) {
        self.end(terminal, Ending::Failed);
        let own = &mut self.terminals[terminal];
        own.earlier.truncate(own.earlier.len().saturating_sub(self.rng.usize(..10)));
        if let Some(mut history) = own.earlier.pop() {
            history.push(Digest(self.rng.u128(..).to_le_bytes()), 500);
            own.history = history;
            own.last_view = None;
        }
    }

    fn restart(&mut self, index: usize) {
        for own in self.terminals.iter_mut().filter(|own| own.conversation == index) {
            own.last_view.take_if(|_| own.request.is_some());
            own.request = None;
        }
        let conversation = &mut self.conversations[index];
        let stored = serde_json::to_string(&conversation.machine.persisted()).unwrap();
        conversation.machine = Machine::new(serde_json::from_str(&stored).unwrap());
        conversation.jobs.clear();
    }

    fn replace_history(&mut self, terminal: usize) {
        let history = self.fresh_history();
        let own = &mut self.terminals[terminal];
        own.history = history;
        own.earlier.clear();
        own.last_view = None;
    }

    /// Up to four windows long.
    fn fresh_history(&mut self) -> SyntheticHistory {
        let mut history = SyntheticHistory::new(2_000);
        for _ in 0..self.rng.choice([1, 1, 4, 10, 40]).unwrap() {
            history.push(REPLY, self.rng.u64(1_000..11_000));
        }
        history
    }

    fn add_conversation(&mut self) -> usize {
        self.conversations.push(Conversation {
            machine: Machine::new(Persisted::default()),
            is_subagent: self.rng.u8(..4) == 0,
            jobs: Vec::new(),
            excess: 0,
            largest_request: 0,
            has_deferred: false,
        });
        self.conversations.len() - 1
    }

    fn add_terminal(&mut self, conversation: usize, history: SyntheticHistory) {
        let (earlier, facts) = (Vec::new(), self.facts(ProviderKind::Primary));
        self.terminals.push(Terminal {
            conversation,
            history,
            earlier,
            request: None,
            facts,
            probes: 0,
            last_view: None,
        });
    }
}
