//! The simulator, and a gateway on its clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use client::Clients;
use control::EventKind;
use gateway::Embedded;
use jiff::{SignedDuration, Timestamp};
use sim::{
    Agent, AgentConfig, CodexAgent, CodexConfig, Config, Kind, Outcome, Record, Scripted, Sim, Step,
};

use crate::{Home, PATIENCE};

pub struct World {
    // Declared first, so that it ends before its files go.
    gateway: Option<Embedded>,
    pub sim: Sim,
    pub home: Home,
    /// The clients that the gateway serves from its next start.
    pub clients: Clients,
    /// Seconds by which the gateway's clock is ahead of the simulator's.
    pub skew: Arc<AtomicI64>,
    /// Counts down with each reading of the gateway's clock. The reading that finds it at 1 panics.
    pub readings_to_panic: Arc<AtomicI64>,
}

impl World {
    /// The clock stands still until it is moved. A window in `config` is set in the gateway too.
    pub fn start(config: Config, settings: &[(&str, &str)]) -> Self {
        let window = config.window.map(|window| window.to_string());
        let sim = Sim::start(config).unwrap();
        sim.clock().freeze();
        let home = Home::new(&sim.url());
        if let Some(window) = &window {
            home.set(&[
                ("models.claude-opus-5-6.window", window),
                ("models.gpt-6-3-astra.window", window),
            ]);
        }
        home.set(settings);
        let (skew, readings_to_panic) = Default::default();
        let mut world =
            Self { gateway: None, sim, home, clients: CLIENTS, skew, readings_to_panic };
        world.restart();
        world
    }

    /// A crash, and a new start.
    pub fn restart(&mut self) {
        self.restart_after(|_| {});
    }

    pub fn restart_after(&mut self, while_down: impl FnOnce(&Home)) {
        self.gateway = None;
        while_down(&self.home);
        let (clock, skew) = (self.sim.clock().clone(), self.skew.clone());
        let readings_to_panic = self.readings_to_panic.clone();
        let clock: gateway::Clock = Arc::new(move || {
            if readings_to_panic.fetch_sub(1, Relaxed) == 1 {
                std::panic::resume_unwind(Box::new("a planted panic"));
            }
            Timestamp::try_from(clock.now()).unwrap()
                + SignedDuration::from_secs(skew.load(Relaxed))
        });
        // A process that another test has just forked holds our port for a moment.
        crate::eventually("the port", || {
            self.gateway =
                Embedded::start(&self.home.paths, self.home.address, clock.clone(), self.clients)
                    .ok();
            self.gateway.is_some()
        });
    }

    pub fn gateway(&self) -> &Embedded {
        self.gateway.as_ref().unwrap()
    }

    pub fn agent(&self, config: AgentConfig) -> Agent {
        Agent::new(self.home.url(), config)
    }

    /// It believes in the window that the gateway was given, unless `config` has one.
    pub fn codex(&self, mut config: CodexConfig) -> CodexAgent {
        self.sim.configure(|sim| config.window = config.window.or(sim.window));
        CodexAgent::new(format!("{}/v1", self.home.url()), config)
    }

    /// One request, a second later, which must have reached the model as the client's own history.
    /// It does not wait for the gateway's background work.
    pub async fn step_now(&self, agent: &mut impl Scripted) -> Step {
        self.sim.clock().advance(Duration::from_secs(1));
        let step = tokio::time::timeout(PATIENCE, agent.step()).await.expect("the request hung");
        let answered = matches!(step.outcome, Outcome::CalledTools | Outcome::Answered(_));
        if let Some(record) =
            step.request_id.as_ref().and_then(|id| self.sim.record(id)).filter(|_| answered)
        {
            assert_eq!(record.chain, step.chain, "{} stands for another history", record.id);
            assert_eq!(record.unloaded_calls, [""; 0], "{} lost a tool", record.id);
        }
        step
    }

    /// One request, and whatever it sets off in the background.
    pub async fn step(&self, agent: &mut impl Scripted) -> Step {
        let step = self.step_now(agent).await;
        self.settle().await;
        step
    }

    /// A prompt, to the end of its turn.
    pub async fn run(&self, agent: &mut impl Scripted, prompt: &str) -> Vec<Step> {
        agent.prompt(prompt);
        self.finish(agent).await
    }

    pub async fn finish(&self, agent: &mut impl Scripted) -> Vec<Step> {
        let mut steps = Vec::new();
        while agent.is_busy() {
            steps.push(self.step(agent).await);
        }
        steps
    }

    pub async fn settle(&self) {
        let settled = tokio::time::timeout(PATIENCE, self.gateway().settled()).await;
        settled.expect("the gateway's background work hung");
    }

    /// Lets time pass, with the gateway awake.
    pub async fn wait(&self, time: Duration) {
        let stride = Duration::from_secs(30);
        for _ in 0..time.as_secs().div_ceil(stride.as_secs()) {
            self.sim.clock().advance(stride);
            self.gateway().tick().await;
            self.settle().await;
        }
    }

    /// The requests of this kind that were served.
    pub fn served(&self, kind: Kind) -> Vec<Arc<Record>> {
        self.sim.records_where(|record| record.kind == kind && record.status == 200)
    }

    /// The last step of a conversation, as the upstream got it.
    pub fn last(&self) -> Arc<Record> {
        self.served(Kind::Ordinary).pop().unwrap()
    }

    /// The gateway's requests for a summary, served or not.
    pub fn summaries(&self) -> Vec<Arc<Record>> {
        self.sim.records_where(|record| record.kind.is_summary())
    }

    pub fn event_kinds(&self) -> Vec<EventKind> {
        self.home.status().events.into_iter().map(|event| event.kind).collect()
    }

    /// Whether a notice has had this text in it.
    pub fn said(&self, text: &str) -> bool {
        self.event_kinds().iter().any(|kind| kind.to_string().contains(text))
    }

    pub fn swaps(&self) -> u32 {
        self.home.status().conversations.iter().map(|conversation| conversation.swaps).sum()
    }

    pub fn pauses(&self) -> u32 {
        self.home.status().conversations.iter().map(|conversation| conversation.pauses).sum()
    }
}

const CLIENTS: Clients =
    Clients { all: &[&claude::ClaudeCode, &codex::Codex], default: &claude::ClaudeCode };
