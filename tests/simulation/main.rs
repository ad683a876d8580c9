//! The whole system under random sessions and faults, with its promises checked on every request.
//!
//! `REQUESTS=1000000 cargo test --release --test simulation` runs longer, from `FIRST_SEED` on. It
//! plays on after a failure, and names each seed that failed.

mod promises;

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use control::Answer;
use control::hook::{self, ClientFacts, HookEvent};
use control::session::{Command, SessionCommand};
use fastrand::Rng;
use futures_util::FutureExt;
use sim::{
    AgentConfig, Aim, Attribution, Config, Credential, Fault, Profile, Script, Sim, Stop, Unknowns,
};
use testkit::World;

use promises::{KEY, RULE, Session, Tally};

const WINDOW: u64 = 60_000;
const MODELS: [&str; 3] = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-sonnet-4-6"];

#[tokio::test]
async fn the_promises_hold_on_every_request() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (mut tally, mut failed, first) = (Tally::default(), Vec::new(), number("FIRST_SEED", 0));
    for seed in first.. {
        if AssertUnwindSafe(play(seed as u64, &mut tally)).catch_unwind().await.is_err() {
            println!("seed {seed} failed");
            failed.push(seed);
        }
        let done = tally.requests >= number("REQUESTS", 1_000) || failed.len() == 20;
        if done || seed % 100 == 99 {
            println!("seeds {first} to {seed}: {tally:?}");
        }
        if done {
            break;
        }
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
    assert!(tally.with_summary > 0 && (tally.overflowed > 0 || first > 0));
}

async fn play(seed: u64, tally: &mut Tally) {
    let rng = &mut Rng::with_seed(seed);
    // With the likely answers, the gateway has no excuse for a request that the API rejects.
    let strict = seed.is_multiple_of(2);
    let mut world = start(rng, strict);
    let secondary = seed.is_multiple_of(3).then(|| add_secondary(&world, rng));
    let mut sessions = vec![open(&world, rng)];
    let mut held = false;
    for _ in 0..200 {
        let (index, room) = (rng.usize(..sessions.len()), sessions.len() < 4);
        let session = &mut sessions[index];
        let idle = !session.agent.is_busy();
        match rng.u8(..100) {
            0..3 => _ = session.disturb().rewind(),
            3..5 if room => {
                let other = match rng.u8(..3) {
                    0 => session.fork(),
                    1 => Session::new(session.agent.subagent()),
                    _ => open(&world, rng),
                };
                sessions.push(other);
            }
            5..7 => world.restart(),
            7..9 if idle => session.disturb().switch_model(rng.choice(MODELS).unwrap()),
            9..13 => inject(&world.sim, rng),
            13..19 => held = !held,
            19..22 => {
                // To just after a keep-warm read is due, or far past it.
                for _ in 0..rng.u8(1..4) {
                    world
                        .sim
                        .clock()
                        .advance(Duration::from_secs(rng.choice([245, 3_245, 9_000]).unwrap()));
                    world.sim.release_summaries();
                    world.gateway().tick().await;
                    world.settle().await;
                }
            }
            22 => _ = world.skew.fetch_add(rng.i64(-7_200..7_200), Relaxed),
            23..26 => {
                let order = rng
                    .choice([
                        SessionCommand::Restore,
                        SessionCommand::Compact { focus: None },
                        SessionCommand::Decline,
                    ])
                    .unwrap();
                let command = Command { session: session.agent.session().into(), order };
                // A session with no summary refuses to restore.
                _ = world.home.client().post::<Answer>("/command", &command);
            }
            26..28 => session.agent.add_context("Plan mode has changed."),
            28..30 if idle && session.agent.history_tokens() > 0 => {
                _ = session.agent.aside("why?").await;
            }
            30..33 if let Some(secondary) = &secondary => match rng.u8(..3) {
                0 => inject(secondary, rng),
                _ => {
                    let resets_in = Duration::from_secs(rng.u64(10..3_000));
                    world.sim.inject(Aim::Any, Fault::PlanLimit { claim: "five_hour", resets_in });
                }
            },
            _ => {
                if idle {
                    let first = session.agent.history_tokens() == 0;
                    let prompt = format!(
                        "Now, {} {}",
                        rng.choice(["loop", "fan", "hello"]).unwrap(),
                        if first { RULE } else { "" }
                    );
                    match rng.u8(..6) {
                        // The first image in a history makes the API drop its cached messages.
                        0 => session.disturb().prompt_with_images(&prompt, 1, 200),
                        _ => session.agent.prompt(&prompt),
                    }
                }
                // A request that does not fit would wait for a held summary for ever.
                if held && session.agent.history_tokens() < WINDOW / 10 * 8 {
                    world.sim.hold_summaries();
                } else {
                    world.sim.release_summaries();
                    world.settle().await;
                }
                session.step(&world, secondary.as_ref(), tally).await;
            }
        }
    }
    world.sim.release_summaries();
    promises::check_at_end(&world, secondary.as_ref(), &sessions, strict).await;
}

fn start(rng: &mut Rng, strict: bool) -> World {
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
    let form = rng.choice(["auto", "auto", "text"]).unwrap();
    let world = World::start(
        config,
        &[
            ("compaction.threshold", &threshold),
            ("compaction.form", form),
            ("idle.floor", "5k"),
            ("idle.keep_warm", "1"),
        ],
    );
    teach(&world.sim);
    world
}

fn add_secondary(world: &World, rng: &mut Rng) -> Sim {
    let (profile, api) =
        rng.choice([(Profile::Chat, "chat"), (Profile::Messages, "messages")]).unwrap();
    let (window, noisy_streams) = (Some(WINDOW), rng.bool());
    let config =
        Config { profile, window, summary_tokens: 200, noisy_streams, ..Config::default() };
    let secondary = Sim::start(config).unwrap();
    world.home.set(&[
        ("overflow.url", &format!("{}/v1", secondary.url())),
        ("overflow.api", api),
        ("overflow.model", "other/model"),
    ]);
    host::secrets::set(&world.home.paths, &format!("overflow {}", secondary.url()), KEY).unwrap();
    teach(&secondary);
    secondary
}

fn teach(sim: &Sim) {
    sim.on("loop", Script::new().bash_loop(9, 4_000).answer("looped"));
    let fan = Script::new().tool_search("WebFetch").parallel_loop(4, 3, 3_000).skill("release");
    sim.on("fan", fan.answer("fanned"));
}

fn open(world: &World, rng: &mut Rng) -> Session {
    let secret = format!("{}-{}", promises::SECRET, rng.u32(..));
    let agent = world.agent(AgentConfig {
        credential: if rng.bool() {
            Credential::Subscription(secret)
        } else {
            Credential::ApiKey(secret)
        },
        hints: rng.bool(),
        gzip: rng.u8(..10) == 0,
        stream: rng.u8(..5) > 0,
        attribution: rng.choice([Attribution::Steady, Attribution::Changing]).unwrap(),
        auto_compact: false,
        ..AgentConfig::default()
    });
    let client = ClientFacts { pid: Some(std::process::id()), ..ClientFacts::default() };
    let call = hook::Call::new(agent.session().into(), HookEvent::Prompt, client);
    world.home.client().post::<hook::Reply>("/hook", &call).unwrap();
    Session::new(agent)
}

fn inject(sim: &Sim, rng: &mut Rng) {
    let resets_in = Duration::from_secs(rng.u64(..600));
    let faults = [
        (Aim::Summary, Fault::Overloaded),
        (Aim::Summary, Fault::NoContent(rng.choice(Stop::WITHOUT_SUMMARY).unwrap())),
        (Aim::Summary, Fault::Cut { after_events: 2 }),
        (Aim::Summary, Fault::CompactionUnavailable),
        (Aim::Ordinary, Fault::Overloaded),
        (Aim::Ordinary, Fault::Cut { after_events: rng.usize(..5) }),
        (Aim::Ordinary, Fault::StreamError { after_events: 2 }),
        (Aim::Ordinary, Fault::Throttled { retry_after: Duration::from_secs(1) }),
        (Aim::Ordinary, Fault::PlanLimit { claim: "five_hour", resets_in }),
        (Aim::KeepWarm, Fault::Overloaded),
    ];
    let (aim, fault) = rng.choice(faults).unwrap();
    sim.inject(aim, fault);
}
