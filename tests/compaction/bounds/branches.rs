//! Histories that share a session or a start: two terminals, forks and subagents.

use std::sync::Arc;

use control::Answer;
use control::session::{Command, SessionCommand};
use sim::{Agent, AgentConfig, Aim, ApiError, Config, Fault, Kind, Record, Script};
use testkit::World;

use crate::compaction::bounds::{MOMENT, SECOND, at_threshold, summaries_started, until, world};

/// A turn of one request, as the upstream served it.
async fn ask(world: &World, agent: &mut Agent, prompt: &str) -> Arc<Record> {
    world.run(agent, prompt).await;
    assert_eq!(agent.errors, []);
    world.last()
}

#[tokio::test]
async fn a_session_in_two_terminals_gets_one_summary_for_each() {
    let world = world(Config::default(), &[]);
    world.sim.on("read", Script::new().bash_loop(4, 20_000).answer("read"));
    let mut first = world.agent(AgentConfig::default());
    world.run(&mut first, "hello").await;
    let mut second = first.clone();
    world.run(&mut first, "read this").await;
    assert!(ask(&world, &mut first, "hello").await.holds_summary());

    second.prompt("read that");
    for round in 0..12 {
        if !second.is_busy() {
            second.prompt(&format!("second {round}"));
        }
        // The first terminal's request falls into each summary of the second's.
        world.sim.hold_summaries();
        world.step_now(&mut second).await;
        first.prompt(&format!("first {round}"));
        world.step_now(&mut first).await;
        assert!(world.last().holds_summary());
        world.sim.release_summaries();
        world.settle().await;
    }
    assert_eq!(summaries_started(&world), 2);
    assert!(ask(&world, &mut second, "hello").await.holds_summary());
    assert_eq!((world.summaries().len(), world.sim.violations().len()), (2, 0));
}

#[tokio::test]
async fn subagents_that_pass_the_threshold_with_their_last_reply_get_no_summary() {
    let world = world(Config::default(), &[]);
    world.sim.on("survey", Script::new().bash_loop(4, 20_000).answer("surveyed"));
    let mut main = world.agent(AgentConfig::default());
    world.run(&mut main, "hello").await;
    let turns = (0..16).map(|number| {
        let mut subagent = main.subagent();
        async move { subagent.run(&format!("survey part {number}")).await }
    });
    for steps in futures_util::future::join_all(turns).await {
        let passed: Vec<_> = steps.iter().map(|step| step.usage.prompt() > 20_000).collect();
        assert_eq!(passed, [false, false, false, false, true]);
    }
    world.wait(30 * SECOND).await;
    assert_eq!(world.summaries().len(), 0);
}

#[tokio::test]
async fn forks_that_get_the_same_reply_and_send_the_same_prompt_keep_their_own_views() {
    let world = world(Config::default(), &[]);
    world.sim.on("again", Script::new().answer("the same"));
    let mut parent = at_threshold(&world).await;
    world.finish(&mut parent).await;
    world.run(&mut parent, "hello").await;
    let mut fork = parent.fork();
    let mut last = ask(&world, &mut parent, "again").await;
    assert!(last.holds_summary() && ask(&world, &mut fork, "again").await.holds_summary());

    let restore = Command::new(fork.session(), SessionCommand::Restore);
    world.home.client().post::<Answer>("/command", &restore).unwrap();
    for _ in 0..3 {
        assert!(!ask(&world, &mut fork, "again").await.holds_summary());
        let next = ask(&world, &mut parent, "again").await;
        assert!(next.holds_summary(), "the parent took the fork's view");
        assert!(next.usage.cache_read >= last.usage.prompt());
        last = next;
    }
    assert_eq!(world.sim.violations().len(), 0);
}

#[tokio::test]
async fn a_rejected_fork_does_not_remove_the_view_that_its_twin_was_served_in() {
    let world = world(Config::default(), &[]);
    let mut served = at_threshold(&world).await;
    world.step(&mut served).await;
    let mut rejected = served.fork();
    let session = rejected.session().to_owned();
    let aim = Aim::when(move |request| {
        request.holds_signed_block()
            && request.header("x-claude-code-session-id") == Some(session.as_str())
    });
    let error = ApiError::new(400, "Invalid block").with_code("compaction_signature_invalid");
    world.sim.inject_times(aim, Fault::Error(error), usize::MAX);

    // The rejection is held back until the twin has been served in the same view.
    world.sim.configure(|config| config.reply_latency = 5 * SECOND);
    let slow = tokio::spawn(async move {
        rejected.step().await;
        rejected
    });
    until("the first try", || world.sim.records().iter().any(|record| record.status == 400)).await;
    world.sim.configure(|config| config.reply_latency = Default::default());
    world.step_now(&mut served).await;
    let last = world.last();
    assert!(last.holds_signed_block);
    tokio::time::sleep(MOMENT).await;
    world.sim.clock().advance(5 * SECOND);
    let mut rejected = slow.await.unwrap();

    let before = world.sim.records().len();
    world.step(&mut served).await;
    let next = world.last();
    assert!(next.holds_signed_block, "the twin lost its view");
    assert!(next.usage.cache_read >= last.usage.prompt() && next.thinking_kept > 0);
    world.step(&mut rejected).await;
    assert!(world.last().holds_text_summary);
    let later = world.sim.records().split_off(before);
    assert!(later.iter().all(|record| record.kind != Kind::Ordinary || record.status == 200));
    assert!(served.errors.is_empty() && rejected.errors.is_empty());
}
