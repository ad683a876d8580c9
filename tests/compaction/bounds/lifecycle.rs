//! A gateway that stops, restarts, has its clock set back, or panics.

use std::sync::atomic::Ordering::Relaxed;

use control::session::SummaryState;
use serde_json::json;
use sim::{Agent, AgentConfig, Aim, Config, Fault, Kind, Outcome, Script, Sim};
use testkit::{Home, World};

use crate::compaction::bounds::{MINUTE, MOMENT, SECOND, at_threshold, until, world};

/// A subscriber's open session, whose cache is worth keeping warm.
async fn idle_session(world: &World) -> Agent {
    let mut agent = world.agent(AgentConfig::subscriber());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    world.run(&mut agent, "fill").await;
    agent
}

fn idle_world() -> World {
    world(Config::default(), &[("idle.floor", "10k"), ("idle.keep_warm", "2")])
}

#[tokio::test]
async fn a_gateway_that_is_stopping_starts_no_summary() {
    let sim = Sim::start(Config::default()).unwrap();
    sim.clock().freeze();
    sim.on("work", Script::new().bash_loop(8, 20_000));
    let home = Home::new(&sim.url());
    home.set(&[("compaction.threshold", "20k")]);
    home.serve();
    let mut agent = Agent::new(home.url(), AgentConfig::default());
    agent.prompt("work");
    while agent.context() < 20_000 {
        agent.step().await;
    }
    let served = sim.records().len();

    // Another request keeps the gateway draining after this one's reply.
    sim.inject(Aim::Ordinary, Fault::Unanswered);
    let mut other = Agent::new(home.url(), AgentConfig::default());
    let other = tokio::spawn(async move { other.run("hello").await });
    until("the other request", || sim.records().len() == served + 1).await;
    sim.configure(|config| config.reply_latency = SECOND);
    let step = tokio::spawn(async move { agent.step().await });
    until("the request", || sim.records().len() == served + 2).await;
    home.run(&["stop"]).ok();
    sim.clock().advance(SECOND);

    let step = step.await.unwrap();
    assert!(step.outcome == Outcome::CalledTools && step.usage.prompt() > 20_000);
    tokio::time::sleep(3 * MOMENT).await;
    assert!(!other.is_finished());
    assert_eq!(sim.records_where(|record| record.kind.is_summary()).len(), 0);
}

#[tokio::test]
async fn idle_sessions_are_still_open_after_a_restart() {
    let mut world = idle_world();
    let (first, second) = (idle_session(&world).await, idle_session(&world).await);
    let mut client = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let mut gone = world.agent(AgentConfig::default());
    let pid = [(claude::app::env::CLIENT_PID, &*client.id().to_string())];
    world.home.hook_with("SessionStart", gone.session(), json!({ "source": "startup" }), &pid);
    world.run(&mut gone, "hello").await;
    world.wait(30 * SECOND).await;
    world.restart_after(|_| {
        client.kill().unwrap();
        client.wait().unwrap();
    });

    let open = || {
        let conversations = world.home.status().conversations.into_iter();
        let mut open: Vec<_> = conversations.filter(|c| c.open).map(|c| c.session).collect();
        open.sort();
        open
    };
    let mut expected = [first.session(), second.session()];
    expected.sort();
    world.wait(2 * MINUTE).await;
    assert_eq!(open(), expected);

    // One that has called in since is no more likely to be meant than the other.
    world.home.hook("Stop", first.session(), json!({}));
    let choices = world.home.run(&["compact"]).failed();
    assert!(expected.iter().all(|session| choices.contains(&session[..8])), "{choices}");
}

#[tokio::test]
async fn the_user_is_told_when_a_restart_has_ended_keeping_warm() {
    let mut world = idle_world();
    let agent = idle_session(&world).await;
    world.wait(30 * SECOND).await;
    world.restart();
    world.wait(58 * MINUTE).await;
    // The credential was in the old gateway's memory only.
    assert_eq!(world.served(Kind::KeepWarm).len(), 0);
    let events = world.home.status().events;
    assert_eq!(events.iter().filter(|event| event.session == agent.session()).count(), 1);
}

#[tokio::test]
async fn summaries_go_on_after_the_clock_is_set_back() {
    for seconds in [60, 300, 3_600, 86_400] {
        let world = world(Config::default(), &[]);
        let mut agent = at_threshold(&world).await;
        for _ in 0..2 {
            let swaps = world.swaps();
            world.skew.fetch_sub(seconds, Relaxed);
            world.finish(&mut agent).await;
            assert!(world.swaps() > swaps, "no summary after {seconds} s back");
            agent.prompt("work");
        }
        assert!(agent.errors.is_empty() && world.sim.violations().is_empty());
    }
}

/// Each reading of the clock in turn panics, from a request's arrival to its summary's end, and
/// then through the swap.
#[tokio::test]
async fn a_panic_anywhere_costs_the_feature_once() {
    for steps_before in 0..2 {
        for reading in 1.. {
            let world = world(Config::default(), &[]);
            let mut agent = at_threshold(&world).await;
            for _ in 0..steps_before {
                world.step(&mut agent).await;
            }
            world.readings_to_panic.store(reading, Relaxed);
            world.step(&mut agent).await;
            if world.readings_to_panic.swap(0, Relaxed) > 0 {
                assert!(reading > 2, "the clock is hardly read");
                break;
            }
            let place = format!("reading {reading} after {steps_before} steps");
            assert_eq!(agent.errors, [], "{place}");

            world.wait(6 * MINUTE).await;
            let state = world.home.status().conversations[0].summary;
            assert_ne!(state, SummaryState::Writing, "{place}");
            let swaps = world.swaps();
            world.finish(&mut agent).await;
            assert!(world.swaps() > swaps && agent.errors.is_empty(), "{place}");
        }
    }
}

#[tokio::test]
async fn upkeep_outlives_a_panic() {
    let world = idle_world();
    idle_session(&world).await;
    // At rest only the gateway's own timer reads the clock, so the test never calls `tick`.
    for reading in 1..=3 {
        world.readings_to_panic.store(reading, Relaxed);
        until("upkeep to read the clock", || world.readings_to_panic.load(Relaxed) <= 0).await;
    }
    while world.served(Kind::KeepWarm).is_empty() {
        assert!(world.sim.clock().now() < world.last().at + 60 * MINUTE, "the cache expired");
        let early = world.sim.clock().now() < world.last().at + 53 * MINUTE;
        world.sim.clock().advance(if early { MINUTE } else { 30 * SECOND });
        if !early {
            let readings = world.readings_to_panic.load(Relaxed);
            until("a tick", || world.readings_to_panic.load(Relaxed) < readings).await;
            tokio::time::sleep(MOMENT).await;
        }
    }
}
