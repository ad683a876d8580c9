//! Requests that do not fit, and summaries that do not come.

use std::collections::HashSet;

use sim::{Agent, AgentConfig, Aim, Config, Fault, Outcome, Script};
use testkit::World;

use crate::compaction::bounds::{
    MINUTE, MOMENT, SECOND, at_threshold, summaries_failed, until, world,
};

const WINDOW: u64 = 100_000;
/// Each with the seconds that it is borne for: before the headers, and in a reply that has begun.
const SILENCES: [(Fault, u32); 2] =
    [(Fault::Unanswered, 120), (Fault::Silent { after_events: 1 }, 300)];

fn narrow_world() -> World {
    world(Config { window: Some(WINDOW), ..Config::default() }, &[])
}

/// A session that took these turns without the gateway and under a wider window.
async fn outgrown(world: &World, prepare: impl FnOnce(&mut Agent), prompts: &[String]) -> Agent {
    let config = AgentConfig { auto_compact: false, ..AgentConfig::default() };
    let mut agent = Agent::new(world.sim.url(), config);
    prepare(&mut agent);
    world.sim.configure(|config| config.window = None);
    for prompt in prompts {
        agent.run(prompt).await;
    }
    world.sim.configure(|config| config.window = Some(WINDOW));
    assert!(agent.history_tokens() > WINDOW);
    agent.base_url = world.home.url();
    agent.prompt("go on");
    agent
}

/// A window and a quarter of tool results.
async fn long_session(world: &World) -> Agent {
    world.sim.on("dig", Script::new().bash_loop(20, 25_000).answer("dug"));
    outgrown(world, |_| {}, &["dig".into()]).await
}

/// Moves the clock in short strides, without waiting for the work that is under way.
async fn pass(world: &World, seconds: u32) {
    for _ in 0..seconds / 10 {
        world.sim.clock().advance(10 * SECOND);
        tokio::time::sleep(MOMENT / 10).await;
        world.gateway().tick().await;
    }
}

#[tokio::test]
async fn a_huge_opening_costs_a_waiting_request_two_summaries_at_most() {
    let text = "Every line of it is needed.\n".repeat(11_000);
    let with_files = |agent: &mut Agent| agent.attach_file("/project/spec.md", &text);
    let with_instructions = |agent: &mut Agent| agent.config.claude_md.clone_from(&text);
    let openings: [&dyn Fn(&mut Agent); 2] = [&with_files, &with_instructions];
    for opening in openings {
        let world = narrow_world();
        world.sim.on("turn", Script::new().answer(&"A small answer. ".repeat(120)));
        let prompts: Vec<_> = (0..50).map(|number| format!("turn {number}")).collect();
        let mut agent = outgrown(&world, opening, &prompts).await;
        let step = world.step_now(&mut agent).await;
        let summaries = world.summaries();
        // One more may start in the background, behind the request.
        let waited_for = summaries.iter().filter(|summary| summary.id < world.last().id).count();
        assert!(matches!(step.outcome, Outcome::Answered(_)), "{:?}", step.outcome);
        assert!((1..=2).contains(&waited_for), "it waited for {waited_for} summaries");
    }
}

#[tokio::test]
async fn a_summary_outlasts_the_request_that_stopped_waiting_for_it() {
    let world = narrow_world();
    let mut agent = long_session(&world).await;
    world.sim.hold_summaries();
    for _ in 0..2 {
        let mut interrupted = agent.clone();
        let waiting = tokio::spawn(async move { interrupted.step().await });
        until("the wait", || world.sim.summaries_under_way() == 1).await;
        tokio::time::sleep(MOMENT).await;
        waiting.abort();
        tokio::time::sleep(MOMENT).await;
        assert_eq!(world.sim.summaries_under_way(), 1, "Esc ended the summary");
    }
    world.sim.release_summaries();
    world.settle().await;
    world.step(&mut agent).await;
    assert_eq!(agent.errors, []);
    assert!(world.last().holds_summary());
    let covered: Vec<_> = world.summaries().iter().map(|summary| summary.chain.items).collect();
    assert_eq!(covered.iter().collect::<HashSet<_>>().len(), covered.len(), "{covered:?}");
}

#[tokio::test]
async fn a_summary_that_a_request_waits_for_never_queues() {
    let world = narrow_world();
    let mut agents = Vec::new();
    for _ in 0..4 {
        agents.push(at_threshold(&world).await);
    }
    let mut fifth = long_session(&world).await;
    world.sim.inject_times(Aim::Summary, Fault::Unanswered, 4);
    for agent in &mut agents {
        world.step_now(agent).await;
    }
    until("four summaries", || world.sim.summaries_under_way() == 4).await;
    world.step_now(&mut fifth).await;
    assert!(fifth.errors.is_empty() && world.last().holds_summary());
}

#[tokio::test]
async fn a_silent_summary_is_given_up_and_asked_for_again() {
    for (silence, seconds) in SILENCES {
        let world = world(Config::default(), &[]);
        let mut agent = at_threshold(&world).await;
        world.sim.inject(Aim::Summary, silence.clone());
        world.step_now(&mut agent).await;
        until("the summary", || world.sim.summaries_under_way() == 1).await;
        tokio::time::sleep(MOMENT).await;
        pass(&world, seconds - 10).await;
        assert_eq!((world.summaries().len(), world.sim.summaries_under_way()), (1, 1));
        pass(&world, 60).await;
        until("the silent summary's end", || world.sim.summaries_under_way() == 0).await;

        world.wait(6 * MINUTE).await;
        world.finish(&mut agent).await;
        assert!(world.swaps() > 0 && agent.errors.is_empty(), "{silence:?}");
    }
}

#[tokio::test]
async fn a_request_that_waits_for_a_silent_summary_gets_the_next() {
    for (silence, seconds) in SILENCES {
        let world = narrow_world();
        let mut agent = long_session(&world).await;
        world.sim.inject(Aim::Summary, silence);
        let mut turn = tokio::spawn(async move { agent.finish().await });
        until("the summary", || world.sim.summaries_under_way() == 1).await;
        tokio::time::sleep(MOMENT).await;
        pass(&world, seconds + 50).await;
        let steps = tokio::time::timeout(testkit::PATIENCE, &mut turn).await;
        let last = steps.expect("the request hung").unwrap().pop().unwrap();
        assert!(matches!(last.outcome, Outcome::Answered(_)), "{:?}", last.outcome);
    }
}

#[tokio::test]
async fn a_slow_summary_that_pings_is_waited_for() {
    let world = world(Config { summary_latency: 7 * MINUTE, ..Config::default() }, &[]);
    let mut agent = at_threshold(&world).await;
    world.step_now(&mut agent).await;
    until("the summary", || world.sim.summaries_under_way() == 1).await;
    pass(&world, 430).await;
    world.settle().await;
    world.step_now(&mut agent).await;
    assert!(world.last().holds_summary());
    assert_eq!(summaries_failed(&world), 0);
}
