//! A server that ignores what it does not know, and answers 200.

use std::time::Duration;

use serde_json::json;
use sim::{AgentConfig, Kind, Personality};

use crate::servers::{CLIENTS, EARLY_SUMMARIES, total, world};

#[tokio::test(flavor = "multi_thread")]
async fn a_signed_summary_goes_as_text_to_a_model_that_has_not_returned_one() {
    let mut world = world(Personality::default(), EARLY_SUMMARIES);
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "work").await;
    world.gateway().tick().await;
    world.restart();
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_signed_block);

    world.home.set(&[("compaction.threshold", "200k")]);
    world.sim.configure(|config| config.personality = Personality::lenient());
    agent.switch_model("claude-sonnet-5-6");
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_text_summary && !world.last().dropped_summary);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_back_to_an_earlier_signed_summary_goes_as_text_too() {
    let world = world(Personality::default(), &[]);
    let mut agent = world.agent(AgentConfig::default());
    for prompt in ["work", "work on"] {
        world.run(&mut agent, prompt).await;
        world.home.run(&["compact", agent.session()]).ok();
        world.settle().await;
    }
    assert!(world.last().holds_signed_block);
    world.sim.configure(|config| config.personality = Personality::lenient());
    agent.switch_model("claude-sonnet-5-6");
    world.sim.inject(sim::Aim::Ordinary, sim::Fault::Error(sim::ApiError::new(400, "No")));
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_text_summary && world.last().usage.prompt() > 50_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_text_form_applies_to_a_summary_that_is_in_force() {
    let world = world(Personality::default(), EARLY_SUMMARIES);
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "work").await;
    assert!(world.last().holds_signed_block);
    world.home.set(&[("compaction.form", "text")]);
    world.gateway().tick().await;
    world.run(&mut agent, "hello").await;
    assert!(world.last().holds_text_summary && !world.last().holds_signed_block);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ignored_request_for_a_signed_summary_is_hung_up_on_and_not_repeated() {
    let mut world = world(Personality::lenient(), &[]);
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "work").await;
    world.sim.hold_summaries();
    world.home.run(&["compact", agent.session()]).ok();
    // The ignored request's reply never ends, so only a hang-up leads to the next.
    world.sim.wait_for(1, |record| record.kind == Kind::TextSummary).await;
    world.sim.release_summaries();
    world.settle().await;

    world.gateway().tick().await;
    world.restart();
    world.home.set(EARLY_SUMMARIES);
    world.gateway().tick().await;
    world.run(&mut world.agent(AgentConfig::default()), "work b").await;
    assert_eq!(world.sim.records_where(|record| record.is_ignored).len(), 1);
    let written = world.served(Kind::TextSummary).len() as u64;
    assert!(written > 2 && total(&world, "summaries") >= written - 1);
    assert!(total(&world, "summaries") <= written);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ignored_keep_warm_read_is_not_repeated() {
    for client in CLIENTS {
        let world = world(Personality::lenient(), &[("idle.keep_warm", "3")]);
        let mut agent = client(&world);
        world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
        for _ in 0..2 {
            world.run(&mut agent, "hello").await;
            world.wait(Duration::from_mins(40)).await;
        }
        assert_eq!(world.served(Kind::KeepWarm).len(), 1);
        assert!(world.said("none is sent there any more"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_template_whose_roles_must_alternate_gets_a_reply_before_the_instructions() {
    for client in CLIENTS {
        let world = world(Personality::lenient(), &[]);
        let mut agent = client(&world);
        world.run(&mut agent, "work").await;
        let refusal = sim::ApiError::new(400, "Conversation roles must alternate");
        world.sim.inject(sim::Aim::Kind(Kind::TextSummary), sim::Fault::Error(refusal));
        for focus in ["one", "two"] {
            world.home.run(&["compact", agent.session(), "--focus", focus]).ok();
            world.settle().await;
        }
        let asked = world.sim.records_where(|record| record.kind == Kind::TextSummary);
        let outcomes: Vec<_> =
            asked.iter().map(|it| (it.status, it.mentions("[The work pauses here"))).collect();
        assert_eq!(outcomes[1..], [(200, true), (200, true)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_template_whose_roles_must_alternate_costs_a_summary_no_image() {
    for errors_in_stream in [false, true] {
        let lenient = Personality::lenient();
        let world =
            world(Personality { alternating_roles: true, errors_in_stream, ..lenient }, &[]);
        let mut agent = world.agent(AgentConfig::default());
        agent.prompt_with_images("look at this", 1, 2_000);
        world.run(&mut agent, "work").await;
        world.home.run(&["compact", agent.session()]).ok();
        world.settle().await;
        let asked = world.sim.records_where(|record| record.kind == Kind::TextSummary);
        let last = asked.last().unwrap();
        assert!(asked.len() > 1 && last.status == 200 && last.mentions("image/png"));
    }
}
