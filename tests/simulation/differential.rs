//! One script, played without the gateway and with it under the same faults. Each turn that the
//! client finishes alone, it must finish with the gateway.

use std::time::Duration;

use control::hook::HookEvent;
use fastrand::Rng;
use sim::{
    Aim, ApiError, Config, Fault, Kind, OpenAiUnknowns, Outcome, Personality, Script, Scripted,
    Sim, Step, Stop, TooLong, Unknowns, UsageReport,
};
use testkit::{PATIENCE, World};

use crate::client::{Client, Setup};
use crate::trace::Trace;
use crate::{Tally, personality};

/// Claude Code compacts at 47k of it, and Codex at 72k.
const WINDOW: u64 = 80_000;
const TURNS: usize = 6;
/// A turn that takes more requests than this is going round in circles.
const MAX_REQUESTS: usize = 150;
/// Each task's name, its replies, the calls in each reply, and the bytes that each call prints.
const TASKS: [(&str, usize, usize, usize); 4] =
    [("chat", 0, 0, 0), ("edit", 8, 1, 6_000), ("read", 5, 2, 24_000), ("dump", 3, 8, 24_000)];
const ANSWER: &str = "The task is finished.";

#[derive(Debug)]
struct Turn {
    task: &'static str,
    /// How long the user is away before the prompt.
    absence: Duration,
    /// What happens once the model has called tools so many times in this turn.
    incident: Option<(usize, Incident)>,
    /// A fault of every summary in these forms, for the whole turn. Only the gateway asks for them.
    outage: Option<(&'static [Kind], Fault)>,
}

#[derive(Clone, Debug)]
enum Incident {
    /// The fault strikes the next requests of this kind, so many times.
    Fault(Kind, Fault, usize),
    Crash,
}

/// What the client talks to.
enum Upstream {
    Alone(Sim),
    Gateway {
        world: Box<World>,
        /// The client calls our hooks, by which the gateway can put off its compaction.
        has_hooks: bool,
    },
}

pub async fn play(seed: u64) -> Tally {
    let mut rng = Rng::with_seed(seed);
    let is_codex = seed % 2 == 1;
    // Some servers have a smaller window than the client and the gateway believe.
    let windows = [(WINDOW, WINDOW), (WINDOW, WINDOW * 3 / 4), (200_000, WINDOW)];
    let (window, real_window) = rng.choice(windows).unwrap();
    let config = Config {
        personality: personality::draw(seed, is_codex),
        unknowns: rng.choice(Unknowns::each_way()).unwrap(),
        openai: rng.choice(OpenAiUnknowns::each_way()).unwrap(),
        too_long: rng.choice(TooLong::ALL).unwrap(),
        window: Some(window),
        summary_tokens: 100,
        ..Config::default()
    };
    let threshold = rng.choice(["auto", "20k", "45k", "75k"]).unwrap();
    // A client that cannot compact in time finishes only the turns that happen to stay below the
    // window, and those are other turns once a summary has been swapped in. So every form of
    // summary fails only where the client's own compaction is a way out.
    let Personality { usage, lenient, unlisted_too_long, is_llama_cpp, .. } = config.personality;
    let compacts_in_time =
        usage == UsageReport::Exact && real_window == window && !(is_codex && lenient);
    let compacts_on_error = !is_codex && unlisted_too_long.is_none() && !is_llama_cpp;
    let has_way_out = compacts_in_time || compacts_on_error;
    let script: Vec<_> = (0..TURNS).map(|_| Turn::draw(&mut rng, has_way_out)).collect();
    let has_hooks = rng.u8(..4) > 0;
    let settings =
        format_args!("threshold {threshold}, window {real_window} of {window}, hooks {has_hooks}");
    let mut trace = Trace::new(seed, &config, settings);

    let sim = Sim::start(config.clone()).unwrap();
    sim.clock().freeze();
    let world = World::start(config, &[("compaction.threshold", threshold)]);
    let mut runs = [Upstream::Alone(sim), Upstream::Gateway { world: world.into(), has_hooks }]
        .map(|upstream| {
            upstream.sim().configure(|config| config.window = Some(real_window));
            for (task, replies, calls, bytes) in TASKS {
                upstream
                    .sim()
                    .on(task, Script::new().parallel_loop(replies, calls, bytes).answer(ANSWER));
            }
            let setup = Setup { url: upstream.url(), window, auto_compact: true };
            let new = if is_codex { Client::codex } else { Client::claude };
            (new(&setup, &mut rng.clone()), upstream)
        });

    let (mut tally, mut failures_alone) = (Tally::default(), 0);
    for (number, turn) in script.iter().enumerate() {
        let [(plain, alone), (served, gateway)] = &mut runs;
        let without = turn.play(plain, alone, &mut trace).await;
        let with = turn.play(served, gateway, &mut trace).await;
        with.iter().for_each(|_| tally.add("requests"));
        tally.add(match (is_finished(&without), is_finished(&with)) {
            (true, true) => "turns finished both ways",
            (false, true) => "turns finished only with the gateway",
            (false, false) => "turns finished neither way",
            (true, false) => {
                let outcomes: Vec<_> = with.iter().map(|step| &step.outcome).collect();
                panic!("turn {number} finishes only without the gateway: {turn:?} had {outcomes:?}")
            }
        });
        // A client that is stuck for good leaves nothing to compare with.
        failures_alone = if is_finished(&without) { 0 } else { failures_alone + 1 };
        if failures_alone == 2 {
            break;
        }
    }
    tally
}

fn is_finished(steps: &[Step]) -> bool {
    matches!(steps.last(), Some(Step { outcome: Outcome::Answered(text), .. }) if text == ANSWER)
}

impl Turn {
    fn draw(rng: &mut Rng, all_summaries_may_fail: bool) -> Self {
        let passing = [
            Fault::Overloaded,
            Fault::Cut { after_events: rng.usize(..6) },
            Fault::StreamError { after_events: 2 },
            Fault::Throttled { retry_after: Duration::from_secs(1) },
        ];
        let passing = rng.choice(passing).unwrap();
        let limit = Fault::PlanLimit { claim: "five_hour", resets_in: Duration::from_mins(2) };
        let incidents = [
            Incident::Fault(Kind::Ordinary, passing.clone(), rng.usize(1..4)),
            Incident::Fault(Kind::ClientCompaction, passing.clone(), rng.usize(1..3)),
            Incident::Fault(Kind::Ordinary, limit, 1),
            Incident::Crash,
        ];
        let lasting = [
            passing,
            Fault::Overloaded,
            Fault::CompactionUnavailable,
            Fault::NoContent(rng.choice(Stop::WITHOUT_SUMMARY).unwrap()),
            Fault::Refusal,
            Fault::CallsTool,
            Fault::CutOff,
            Fault::Bare429,
            Fault::Error(ApiError::new(rng.choice([400, 403, 500]).unwrap(), "No.")),
        ];
        let forms: &[Kind] = match all_summaries_may_fail && rng.u8(..3) > 0 {
            true => &[Kind::SignedSummary, Kind::TextSummary],
            false => &[Kind::SignedSummary],
        };
        Self {
            task: rng.choice(TASKS).unwrap().0,
            absence: Duration::from_secs(rng.choice([5, 5, 280, 4_000]).unwrap()),
            incident: Some(rng.usize(..4)).zip(rng.choice(incidents)).filter(|_| rng.bool()),
            outage: Some(forms).zip(rng.choice(lasting)).filter(|_| rng.bool()),
        }
    }

    async fn play(
        &self,
        client: &mut Client,
        upstream: &mut Upstream,
        trace: &mut Trace,
    ) -> Vec<Step> {
        let first_record = upstream.sim().records().len();
        let side =
            if matches!(upstream, Upstream::Alone(_)) { "alone" } else { "with the gateway" };
        trace.note(format!("{side}: {self:?}"));
        if let Some((forms, fault)) = &self.outage {
            for kind in *forms {
                upstream.sim().inject_times(Aim::Kind(*kind), fault.clone(), usize::MAX);
            }
        }
        upstream.wait(self.absence).await;
        upstream.hook(client, HookEvent::Prompt);
        client.prompt(&format!("Now, {}", self.task));
        let (mut steps, mut incident) = (Vec::<Step>::new(), self.incident.clone());
        while client.is_busy() && steps.len() < MAX_REQUESTS {
            let progress = steps.iter().filter(|it| it.outcome == Outcome::CalledTools).count();
            match (incident.take_if(|(due, _)| *due == progress), &mut *upstream) {
                (Some((_, Incident::Fault(kind, fault, times))), upstream) => {
                    upstream.sim().inject_times(Aim::Kind(kind), fault, times);
                }
                (Some((_, Incident::Crash)), Upstream::Gateway { world, .. }) => world.restart(),
                _ => {}
            }
            if matches!(client, Client::Claude(agent) if agent.is_compaction_due())
                && upstream.hook(client, HookEvent::Compacting { agent: None })
                && let Client::Claude(agent) = client
            {
                agent.block_compaction();
            }
            steps.push(upstream.step(client).await);
        }
        upstream.hook(client, HookEvent::TurnOver);
        upstream.sim().clear_faults();
        // After a failure the user comes back once any limit has been reset.
        if !is_finished(&steps) {
            upstream.wait(Duration::from_mins(3)).await;
        }
        upstream.sim().records_from(first_record).iter().for_each(|it| trace.note_request(it));
        steps
    }
}

impl Upstream {
    fn sim(&self) -> &Sim {
        match self {
            Self::Alone(sim) => sim,
            Self::Gateway { world, .. } => &world.sim,
        }
    }

    fn url(&self) -> String {
        match self {
            Self::Alone(sim) => sim.url(),
            Self::Gateway { world, .. } => world.home.url(),
        }
    }

    async fn wait(&self, time: Duration) {
        self.sim().clock().advance(time);
        if let Self::Gateway { world, .. } = self {
            world.gateway().tick().await;
            world.settle().await;
        }
    }

    async fn step(&self, client: &mut Client) -> Step {
        self.sim().clock().advance(Duration::from_secs(1));
        let is_outgrown = client.history_tokens() > WINDOW * 2 / 3;
        let step = tokio::time::timeout(PATIENCE, client.step()).await.expect("the request hung");
        if let Self::Gateway { world, .. } = self {
            world.settle().await;
        }
        let is_answered = matches!(step.outcome, Outcome::CalledTools | Outcome::Answered(_));
        let record = step.request_id.as_ref().and_then(|id| self.sim().record(id));
        if let Some(record) = record.filter(|it| is_answered && !(is_outgrown && it.chain.has_gap))
        {
            assert_eq!(record.chain, step.chain, "{} stands for another history", record.id);
        }
        step
    }

    /// Returns whether the hook blocks.
    fn hook(&self, client: &Client, event: HookEvent) -> bool {
        match self {
            Self::Gateway { world, has_hooks: true } => client.hook(world, event).block.is_some(),
            _ => false,
        }
    }
}
