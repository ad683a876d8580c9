//! One seed: a world, its clients, and a random run of what can happen to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use control::Answer;
use control::hook::HookEvent;
use control::session::{Command, SessionCommand};
use fastrand::Rng;
use sim::{
    Aim, Chain, Config, Fault, Kind, OpenAiUnknowns, Outcome, Personality, Profile, Script,
    Scripted, Sim, Stop, TooLong, Unknowns,
};
use testkit::{PATIENCE, Ran, World};

use crate::bounds::Bounds;
use crate::client::{CLAUDE_MODELS, CODEX_MODELS, Client, Setup};
use crate::promises::{self, Conversation, KEY, RULE, SECRET, Session, Tries};
use crate::rejections::Rejections;
use crate::timeliness::Timeliness;
use crate::trace::{Trace, describe};
use crate::{Tally, personality, undo};

pub const WINDOW: u64 = 60_000;
const ACTIONS: usize = 300;
const MAX_SESSIONS: usize = 5;

pub async fn play(seed: u64) -> Tally {
    let mut play = Play::new(seed);
    let mut before = None;
    if matches!(seed % 200, 0 | 2) {
        let enable = if play.codex_share > 0.0 { undo::enable_codex } else { undo::enable_claude };
        play.world.restart_after(|home| before = Some(enable(home, &mut play.rng)));
    }
    play.open();
    for _ in 0..if play.is_large { ACTIONS / 3 } else { ACTIONS } {
        play.act().await;
        play.audit();
    }
    play.check_at_end().await;
    if let Some(before) = before {
        play.world.restart_after(|home| undo::check_disable(home, &before));
        play.tally.add("undone");
    }
    play.tally.max_share_of_bound = play.bounds.max_share;
    play.tally
}

struct Play {
    rng: Rng,
    world: World,
    personality: Personality,
    secondary: Option<Sim>,
    /// Its histories pass the window, so requests have to wait. The other seeds are much cheaper.
    is_large: bool,
    /// The chance that a new session is Codex's.
    codex_share: f32,
    sessions: Vec<Session>,
    /// Summaries stay unfinished across requests.
    holds_summaries: bool,
    /// Who last sent each history. A secondary is not told.
    senders: HashMap<Chain, Conversation>,
    /// Which of `sessions` made each conversation's last request. `recall` goes by that request.
    last_speakers: HashMap<Conversation, usize>,
    /// How many records of the primary and of the secondary have been audited.
    audited: (usize, usize),
    bounds: Bounds,
    rejections: Rejections,
    timeliness: Timeliness,
    tally: Tally,
    trace: Trace,
}

impl Play {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Even seeds have the likely answers to what the API's documentation leaves open.
        let (unknowns, openai) = if seed.is_multiple_of(2) {
            Default::default()
        } else {
            rng.choice(Unknowns::each_way()).zip(rng.choice(OpenAiUnknowns::each_way())).unwrap()
        };
        let codex_share = [0.0, 1.0, 0.5, 1.0, 0.0][(seed / 2 % 5) as usize];
        let is_large = seed % 23 == 1;
        let personality = personality::draw(seed, codex_share > 0.0);
        let config = Config {
            personality,
            unknowns,
            openai,
            too_long: rng.choice(TooLong::ALL).unwrap(),
            window: Some(WINDOW),
            summary_tokens: 100,
            noisy_streams: rng.u8(..10) == 0,
            ..Config::default()
        };
        let threshold = if is_large { rng.u64(6_000..16_000) } else { rng.u64(2_000..3_200) };
        let trace = Trace::new(seed, &config, format_args!("threshold {threshold}"));
        let timeliness = Timeliness::new(threshold);
        let (threshold, window) = (threshold.to_string(), WINDOW.to_string());
        let models = CLAUDE_MODELS.iter().chain(&CODEX_MODELS);
        let windows: Vec<_> =
            models.map(|it| format!("models.{}.window", it.replace('.', "-"))).collect();
        let mut settings = vec![
            ("compaction.threshold", &*threshold),
            ("compaction.form", rng.choice(["auto", "auto", "text"]).unwrap()),
            ("idle.floor", "1k"),
            ("idle.keep_warm", rng.choice(["1", "1", "auto", "24"]).unwrap()),
        ];
        settings.extend(windows.iter().map(|name| (name.as_str(), &*window)));
        let world = World::start(config.clone(), &settings);
        if std::env::var_os(config::env::LOG).is_some() {
            // A process has one log, so this is for a run of one seed.
            gateway::log::start(&world.home.paths, true);
        }
        teach(&world.sim, is_large);
        let secondary = seed.is_multiple_of(3).then(|| add_secondary(&world, config, &mut rng));
        let codex_overflows = seed.is_multiple_of(3) && codex_share > 0.0;
        if codex_overflows {
            let mut setup =
                world.home.command(&["overflow", "setup", "--agent=codex", "--key-stdin"]);
            Ran::of(&mut setup, &format!("sk-proj-{KEY}")).ok();
        }
        let audited = (world.sim.records().len(), 0);
        secondary.iter().for_each(|secondary| teach(secondary, is_large));
        Self {
            rng,
            world,
            personality,
            secondary,
            is_large,
            codex_share,
            sessions: Vec::new(),
            holds_summaries: is_large,
            senders: HashMap::new(),
            last_speakers: HashMap::new(),
            audited,
            bounds: Bounds::default(),
            rejections: Rejections::new(personality, unknowns, openai),
            timeliness,
            tally: Tally::default(),
            trace,
        }
    }

    async fn act(&mut self) {
        let index = self.rng.usize(..self.sessions.len());
        let has_room = self.sessions.len() < MAX_SESSIONS;
        let (rng, session) = (&mut self.rng, &mut self.sessions[index]);
        let is_idle = !session.agent.is_busy();
        let roll = rng.u16(..200);
        self.trace.note(format!("client {index} {:?}, action {roll}", session.conversation()));
        match roll {
            0..5 => {
                session.disturb().rewind();
                self.rejections.on_new_branch(&session.conversation());
                self.timeliness.excuse(session.agent.session());
            }
            5..9 if has_room => self.add_session(index),
            9..11 => self.restart(),
            11..15 if is_idle => session.disturb().switch_model(rng),
            15..21 => inject(&self.world.sim, rng),
            21..31 => self.holds_summaries = !self.holds_summaries,
            31..35 => self.stay_away().await,
            35..37 => {
                let seconds = rng.choice([-86_400, -7_200, -300, -5, 300, 7_200]).unwrap();
                self.world.skew.fetch_add(seconds, Relaxed);
                self.rejections.on_findings_lost();
                self.tally.add("clock jumps");
            }
            37..41 => {
                let compact = SessionCommand::Compact { focus: None };
                let order = rng.choice([SessionCommand::Restore, compact, SessionCommand::Decline]);
                if matches!(order, Some(SessionCommand::Compact { .. })) {
                    self.rejections.on_compact();
                }
                let command = Command::new(session.agent.session(), order.unwrap());
                // A session with no summary refuses to restore.
                _ = self.world.home.client().post::<Answer>("/command", &command);
                self.rejections.on_command(&session.conversation());
                self.timeliness.excuse(session.agent.session());
            }
            41..44 => session.agent.change_state(rng),
            44..48 if is_idle && session.agent.history_tokens() > 0 => {
                self.count_request(index);
                self.sessions[index].agent.aside("why?").await;
            }
            48..50 => self.run_brief_subagents(index).await,
            50..55 if let Some(secondary) = &self.secondary => {
                if rng.u8(..3) == 0 {
                    inject(secondary, rng);
                } else {
                    let resets_in = Duration::from_secs(rng.u64(10..300));
                    let limit = Fault::PlanLimit { claim: "five_hour", resets_in };
                    self.world.sim.inject(Aim::Any, limit);
                }
            }
            55..58
                if let Client::Codex(agent) = &mut session.agent
                    && !is_idle =>
            {
                agent.interrupt()
            }
            58..60
                if session.agent.is_codex()
                    && session.has_been_served()
                    && !self.personality.lenient =>
            {
                self.compact(index).await
            }
            _ => {
                self.prepare(index);
                self.step(index).await;
            }
        }
    }

    fn open(&mut self) {
        let rng = &mut self.rng;
        let new = if rng.f32() < self.codex_share { Client::codex } else { Client::claude };
        let mut agent =
            new(&Setup { url: self.world.home.url(), window: WINDOW, auto_compact: false }, rng);
        if self.is_large && rng.u8(..3) == 0 {
            let lines = rng.u64(WINDOW / 2..WINDOW * 7 / 10) as usize / 7;
            agent.open_with(&"Every line of it is needed.\n".repeat(lines));
            self.tally.add("huge openings");
        }
        agent.hook(&self.world, HookEvent::Prompt);
        let mut session = Session::new(agent);
        session.is_refused = session.agent.is_on_chatgpt()
            && !self.rejections.openai.own_requests
            && !self.personality.lenient;
        session.overflows_to_key = session.agent.is_codex() && self.secondary.is_some();
        session.rewrites = rng.u8(..if self.is_large { 3 } else { 12 }) == 0;
        self.sessions.push(session);
    }

    fn add_session(&mut self, index: usize) {
        let from = &self.sessions[index];
        let session = match self.rng.u8(..4) {
            0 => {
                let fork = from.with_agent(from.agent.fork());
                self.rejections.on_fork(&fork.conversation());
                self.timeliness.on_fork(from.agent.session(), fork.agent.session());
                fork
            }
            1 => {
                self.rejections.on_second_terminal(&from.conversation());
                self.timeliness.excuse(from.agent.session());
                self.tally.add("second terminals");
                from.with_agent(from.agent.clone())
            }
            2 => from.subagent("loop"),
            _ => return self.open(),
        };
        self.sessions.push(session);
    }

    /// Subagents that pass the threshold with their first request, and end there.
    async fn run_brief_subagents(&mut self, parent: usize) {
        let index = self.sessions.len();
        for _ in 0..self.rng.u8(1..4) {
            // Beside a huge opening, which one of Codex's inherits, a long task fits no window.
            let is_long = self.is_large && !self.sessions[parent].agent.is_codex();
            let filler = "Look at this. ".repeat(if is_long { 5_000 } else { 700 });
            let session = self.sessions[parent].subagent(&format!("hello. {filler}"));
            // One of Codex's starts with its parent's history, and may need a summary to fit.
            let (id, may_be_rescued) = (session.conversation().1, session.may_have_to_wait());
            self.sessions.push(session);
            self.step(index).await;
            // A subagent whose reply broke off has not ended.
            let will_retry = self.sessions.pop().is_some_and(|session| session.agent.is_busy());
            self.release_summaries().await;
            let own = self.world.sim.records_from(self.audited.0).into_iter();
            let mut own = own.filter(|record| record.agent() == id.as_deref());
            assert!(
                may_be_rescued || will_retry || !own.any(|record| record.kind.is_summary()),
                "an ended subagent was summarised"
            );
            self.audit();
            self.tally.add("brief subagents");
        }
    }

    /// Codex's own compaction, which only the API can answer.
    async fn compact(&mut self, index: usize) {
        self.release_summaries().await;
        self.count_request(index);
        self.timeliness.excuse(self.sessions[index].agent.session());
        let Client::Codex(agent) = self.sessions[index].disturb() else { return };
        let step = agent.compact().await;
        let tries = self.new_records();
        self.sessions[index].check_compaction(&step, &tries, &mut self.tally);
    }

    fn restart(&mut self) {
        self.world.restart();
        self.sessions.iter_mut().for_each(|session| session.has_stale_connection = true);
        self.rejections.on_findings_lost();
        self.tally.add("crashes");
    }

    /// To just after each of a few keep-warm reads is due, or far past it, or for a day and more.
    async fn stay_away(&mut self) {
        let is_long = self.rng.u8(..12) == 0;
        for _ in 0..if is_long { 28 } else { self.rng.u8(1..4) } {
            let seconds =
                if is_long { 3_245 } else { self.rng.choice([245, 3_245, 9_000]).unwrap() };
            self.release_summaries().await;
            self.world.sim.clock().advance(Duration::from_secs(seconds));
            self.world.gateway().tick().await;
        }
        self.world.settle().await;
    }

    /// Types a prompt if the turn is over, and lets a hostile client do its worst.
    fn prepare(&mut self, index: usize) {
        let (rng, session) = (&mut self.rng, &mut self.sessions[index]);
        if session.rewrites {
            session.disturb().rewrite_history(rng.choice([0.0, 0.0, 0.5]).unwrap());
            self.rejections.on_new_branch(&session.conversation());
            self.timeliness.excuse(session.agent.session());
            self.tally.add("rewritten histories");
        }
        if session.agent.is_busy() {
            return;
        }
        let tasks = ["loop", "fan", "hello", "flood", "flood", "flood"];
        let may_flood = self.is_large && session.client_tokens() < 2 * WINDOW;
        let task = rng.choice(&tasks[..if may_flood { 6 } else { 3 }]).unwrap();
        let rule = if session.agent.history_tokens() == 0 { RULE } else { "" };
        let prompt = format!("Now, {task} {rule}");
        if rng.u8(..12) == 0 {
            // The first image in a history makes the API drop its cached messages.
            session.disturb().prompt_with_images(&prompt, 1);
        } else {
            session.agent.prompt(&prompt);
        }
    }

    /// One request. Promise 1: while it fits, it must get past the summaries that are held.
    async fn step(&mut self, index: usize) {
        let may_wait = self.sessions[index].may_have_to_wait();
        // llama.cpp gets one request at a time, so there a request does wait for a summary.
        self.holds_summaries &= !self.personality.is_llama_cpp;
        if self.holds_summaries {
            self.world.sim.hold_summaries();
        } else {
            self.release_summaries().await;
        }
        self.count_request(index);
        let presses_esc = self.rng.bool();
        let (sim, session) = (&self.world.sim, &mut self.sessions[index]);
        let history_tokens = session.agent.history_tokens();
        sim.clock().advance(Duration::from_secs(1));
        let interruption = async {
            if !(may_wait && self.holds_summaries) {
                return std::future::pending().await;
            }
            let is_waiting = || {
                let tries = sim.records_from(self.audited.0);
                sim.summaries_under_way() > 0 && tries.iter().any(|record| record.is_too_long)
            };
            // A request for the secondary waits without a try, so there is no sign of it.
            let mut patience = 0..50;
            while !is_waiting() && patience.next().is_some() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            if !(presses_esc && is_waiting()) {
                sim.release_summaries();
                std::future::pending().await
            }
        };
        let step = tokio::select! {
            step = session.agent.step() => Some(step),
            () = interruption => None,
            () = tokio::time::sleep(PATIENCE) => panic!("a request that fits waited for a summary"),
        };
        let tries = self.new_records();
        let session = &mut self.sessions[index];
        if tries.primary.iter().any(|record| record.kind == Kind::Ordinary && record.is_too_long)
            && may_wait
        {
            self.tally.add("waited");
        }
        match step {
            None => {
                session.note_tries(&tries);
                self.rejections.on_hang_up(&session.conversation());
                self.tally.add("Esc during a wait");
                // Time for the gateway to see that the client has gone.
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Some(sim::Step {
                outcome: Outcome::WillRetry(error) | Outcome::Failed(error), ..
            }) => {
                session.check_error(&error, &tries, &mut self.tally);
            }
            Some(step) => session.check_served(&step, history_tokens, &tries, &mut self.tally),
        }
    }

    fn count_request(&mut self, index: usize) {
        self.audit();
        let session = &self.sessions[index];
        let conversation = session.conversation();
        self.bounds.on_client_request(&conversation, session.client_tokens());
        self.rejections.on_client_request(&conversation);
        self.last_speakers.insert(conversation.clone(), index);
        self.senders.insert(session.agent.chain(), conversation);
    }

    async fn release_summaries(&mut self) {
        self.world.sim.release_summaries();
        self.world.settle().await;
        self.rejections.on_release();
    }

    fn new_records(&self) -> Tries {
        let secondary = self.secondary.as_ref().map(|sim| sim.records_from(self.audited.1));
        // Codex overflows to the API that the world's simulator is too, on a key of its own.
        let has_key = |record: &Arc<sim::Record>| {
            record.path == "/v1/responses" && record.header("authorization").unwrap().ends_with(KEY)
        };
        let (mut diverted, primary): (Vec<_>, _) =
            self.world.sim.records_from(self.audited.0).into_iter().partition(has_key);
        diverted.extend(secondary.unwrap_or_default());
        Tries { primary, secondary: diverted, ended: self.world.sim.clock().now() }
    }

    /// Checks each request that an upstream has received since the last call, whoever made it.
    fn audit(&mut self) {
        let Tries { primary, secondary, .. } = self.new_records();
        let on_key = secondary.iter().filter(|record| promises::is_openais(record)).count();
        self.audited.0 += primary.len() + on_key;
        self.audited.1 += secondary.len() - on_key;
        primary.iter().chain(&secondary).for_each(|record| self.trace.note_request(record));
        for record in &primary {
            promises::check_free_of(record, KEY);
        }
        for record in &secondary {
            promises::check_free_of(record, SECRET);
        }
        for record in primary.iter().chain(&secondary[..on_key]) {
            if promises::asks_for_the_window(record) {
                self.tally.add("questions for the window");
                continue;
            }
            // 3. The gateway sends no summary in a form that the server drops.
            assert!(!record.dropped_summary, "the model lost its summary: {}", describe(record));
            let conversation = (record.session().unwrap().into(), record.agent().map(String::from));
            self.rejections.check(&conversation, record, &mut self.tally);
            self.bounds.on_upstream_request(&conversation, record);
            self.timeliness.check(&conversation, record, &mut self.tally);
        }
        for record in &secondary[on_key..] {
            assert!(
                record.error.is_none() || record.fault.is_some(),
                "secondary: {:?}",
                record.error
            );
            // A piece of a rewritten history may end where no request did.
            let last =
                || self.sessions.iter().find(|session| session.rewrites).map(Session::conversation);
            if record.kind.is_summary() {
                let sender = self.senders.get(&record.chain).cloned().or_else(last);
                let sender = sender.expect("a summary of no history");
                self.bounds.on_upstream_request(&sender, record);
                self.timeliness.check(&sender, record, &mut self.tally);
            }
        }
        for record in primary.iter().chain(&secondary) {
            match record.kind {
                Kind::KeepWarm => self.tally.add("keep-warm reads"),
                kind if kind.is_summary() => self.tally.add("summaries"),
                _ => {}
            }
        }
    }

    async fn check_at_end(&mut self) {
        self.release_summaries().await;
        self.audit();
        for (index, session) in self.sessions.iter().enumerate() {
            if self.last_speakers.get(&session.conversation()) == Some(&index) {
                session.check_recall(&self.world);
            }
            session.check_credential(&self.world.sim);
        }
        // 5. No credential goes into a file.
        assert!(self.world.home.files_holding(SECRET).is_empty());
    }
}

fn add_secondary(world: &World, primary: Config, rng: &mut Rng) -> Sim {
    let (profile, api) =
        rng.choice([(Profile::Chat, "chat"), (Profile::Messages, "messages")]).unwrap();
    let (unknowns, unlisted_too_long) =
        (Unknowns::default(), primary.personality.unlisted_too_long);
    let personality = Personality { unlisted_too_long, ..Personality::default() };
    let secondary = Sim::start(Config { profile, unknowns, personality, ..primary }).unwrap();
    world.home.set(&[
        ("overflow.url", &format!("{}/v1", secondary.url())),
        ("overflow.api", api),
        ("overflow.model", "other/model"),
        ("overflow.window", &WINDOW.to_string()),
    ]);
    host::secrets::set(&world.home.paths, &format!("overflow {}", secondary.url()), KEY).unwrap();
    secondary
}

fn teach(sim: &Sim, is_large: bool) {
    let bytes = if is_large { 4_000 } else { 200 };
    sim.on("loop", Script::new().bash_loop(9, bytes).answer("looped"));
    let fan = Script::new().tool_search("WebFetch").parallel_loop(4, 3, bytes).skill("release");
    sim.on("fan", fan.answer("fanned"));
    sim.on("flood", Script::new().parallel_loop(6, 2, 24_000).answer("flooded"));
}

fn inject(sim: &Sim, rng: &mut Rng) {
    let resets_in = Duration::from_secs(rng.u64(..600));
    let faults = [
        (Aim::Summary, Fault::Overloaded),
        (Aim::Summary, Fault::NoContent(rng.choice(Stop::WITHOUT_SUMMARY).unwrap())),
        (Aim::Summary, Fault::Says("I am sorry, but I cannot summarise this. ".repeat(8))),
        (Aim::Summary, Fault::CallsTool),
        (Aim::Summary, Fault::Cut { after_events: 2 }),
        (Aim::Summary, Fault::CompactionUnavailable),
        (Aim::Ordinary, Fault::Overloaded),
        (Aim::Ordinary, Fault::Cut { after_events: rng.usize(..10) }),
        (Aim::Ordinary, Fault::StreamError { after_events: 2 }),
        (Aim::Ordinary, Fault::Throttled { retry_after: Duration::from_secs(1) }),
        (Aim::Ordinary, Fault::PlanLimit { claim: "five_hour", resets_in }),
        (Aim::KeepWarm, Fault::Overloaded),
    ];
    let (aim, fault) = rng.choice(faults).unwrap();
    sim.inject(aim, fault);
}
