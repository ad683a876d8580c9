//! Random sessions. After every request: it was valid, and it stood for the client's own history.
//!
//! `SEEDS=500 cargo test --release --test properties` runs more, and `FIRST_SEED` picks where.

use std::time::Duration;

use control::Answer;
use control::session::{Command, Order};
use sim::{
    Agent, AgentConfig, Aim, Attribution, Config, Fault, Kind, Outcome, Script, Stop, Unknowns,
};
use testkit::World;

const WINDOW: u64 = 60_000;
const MODELS: [&str; 3] = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-sonnet-4-6"];

#[tokio::test]
async fn every_request_is_valid_and_no_summary_stands_for_another_history() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, mut swaps) = (number("FIRST_SEED", 0), 0);
    for seed in first..first + number("SEEDS", 10) {
        println!("seed {seed}");
        swaps += play(seed).await;
    }
    assert!(swaps > 0);
}

/// Returns how many swaps there were.
async fn play(seed: u64) -> usize {
    let mut rng = fastrand::Rng::with_seed(seed);
    // With the likely answers, the gateway has no excuse for a request that the API rejects.
    let strict = seed.is_multiple_of(2);
    let unknowns =
        if strict { Unknowns::default() } else { rng.choice(Unknowns::each_way()).unwrap() };
    let config = Config {
        unknowns,
        window: Some(WINDOW),
        summary_tokens: 200,
        noisy_streams: rng.bool(),
        ..Config::default()
    };
    let threshold = rng.u64(6_000..16_000).to_string();
    let mut world = World::start(
        config,
        &[
            ("compaction.threshold", &threshold),
            ("compaction.form", rng.choice(["auto", "auto", "text"]).unwrap()),
        ],
    );
    world.sim.on("loop", Script::new().bash_loop(9, 4_000).answer("looped"));
    world.sim.on(
        "fan",
        Script::new()
            .tool_search("WebFetch")
            .parallel_loop(4, 3, 3_000)
            .skill("release")
            .answer("fanned"),
    );

    let config = AgentConfig {
        hints: rng.bool(),
        stream: rng.u8(..5) > 0,
        attribution: rng.choice([Attribution::Steady, Attribution::Changing]).unwrap(),
        auto_compact: false,
        ..if rng.bool() { AgentConfig::subscriber() } else { AgentConfig::default() }
    };
    let mut agents = vec![world.agent(config)];
    let mut held = false;
    for _ in 0..150 {
        let index = rng.usize(..agents.len());
        let room = agents.len() < 4;
        let agent = &mut agents[index];
        match rng.u8(..100) {
            0..3 => _ = agent.rewind(),
            3..5 if room => {
                let other = if rng.bool() { agent.fork() } else { agent.subagent() };
                agents.push(other);
            }
            5..7 => world.restart(),
            7..9 if !agent.is_busy() => agent.switch_model(rng.choice(MODELS).unwrap()),
            9..11 => world.sim.inject(
                Aim::Summary,
                rng.choice([
                    Fault::Overloaded,
                    Fault::NoContent(Stop::WITHOUT_SUMMARY[0]),
                    Fault::Cut { after_events: 2 },
                ])
                .unwrap(),
            ),
            11..13 => world.sim.inject(
                Aim::Ordinary,
                rng.choice([Fault::Overloaded, Fault::Cut { after_events: 2 }]).unwrap(),
            ),
            13..19 => held = !held,
            19..22 => world.sim.clock().advance(Duration::from_secs(rng.u64(..900))),
            22..25 => {
                let order =
                    if rng.bool() { Order::Restore } else { Order::Compact { focus: None } };
                // A session with no summary refuses to restore.
                _ = world.home.client().post::<Answer>(
                    "/command",
                    &Command { session: agent.session().into(), order },
                );
            }
            25..28 => agent.add_context("Plan mode has changed."),
            28..30 if !agent.is_busy() && agent.history_tokens() > 0 => {
                _ = agent.aside("why?").await
            }
            _ => {
                if !agent.is_busy() {
                    agent.prompt_with_images(
                        rng.choice(["loop", "fan", "hello"]).unwrap(),
                        usize::from(rng.u8(..6) == 0),
                        200,
                    );
                }
                // A request that does not fit would wait for a held summary for ever.
                if held && agent.history_tokens() < WINDOW / 10 * 8 {
                    world.sim.hold_summaries();
                } else {
                    world.sim.release_summaries();
                    world.settle().await;
                }
                step(&world, agent).await;
            }
        }
    }
    world.sim.release_summaries();
    let invalid =
        world.sim.violations().into_iter().filter_map(|it| Some((it.kind, it.error.clone()?)));
    let invalid: Vec<_> =
        invalid.filter(|(_, error)| !error.message.starts_with("prompt is too long")).collect();
    assert!(!strict || invalid.is_empty(), "{invalid:#?}");
    world.served(Kind::Ordinary).iter().filter(|it| it.holds_summary()).count()
}

/// The only errors that the client may meet are those that the test ordered.
async fn step(world: &World, agent: &mut Agent) {
    let received = world.sim.records().len();
    if let Outcome::WillRetry(error) | Outcome::Failed(error) = world.step_now(agent).await.outcome
    {
        let records = &world.sim.records()[received..];
        let ordered = records.iter().any(|it| it.fault.is_some()) && error.status != 400;
        let restarted = error.status == 0 && records.iter().all(|it| it.kind.is_summary());
        assert!(ordered || restarted, "{error:?}");
    }
}
