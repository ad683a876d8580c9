//! The upstream's window, and its limits on bytes and media.

use serde_json::Value;
use sim::{AgentConfig, Aim, ApiError, Config, Fault, Kind, Script};
use testkit::World;

fn without_bodies() -> Config {
    Config { keep_bodies: false, ..Config::default() }
}

#[tokio::test]
async fn a_model_that_the_table_lacks_has_1m_until_an_error_says_less() {
    let mut world = World::start(without_bodies(), &[("compaction.threshold", "900k")]);
    world.sim.on("work", Script::new().bash_loop(25, 24_000).answer("done"));
    // The simulator takes any id that goes on with a date.
    let config = AgentConfig { model: "claude-opus-5-6-20next".into(), ..AgentConfig::default() };
    world.run(&mut world.agent(config.clone()), "work a").await;
    assert!(world.last().usage.prompt() > 150_000 && world.summaries().is_empty());

    world.sim.configure(|config| config.window = Some(120_000));
    world.run(&mut world.agent(config.clone()), "work b").await;
    assert_eq!(world.sim.violations().len(), 1);

    world.gateway().tick().await;
    world.restart();
    world.run(&mut world.agent(config), "work c").await;
    assert!(world.last().holds_summary() && world.sim.violations().len() == 1);
}

#[tokio::test]
async fn a_request_is_made_to_fit_in_whatever_words_it_is_too_long() {
    for (status, message) in [
        (400, "this request exceeded model token limit: 45000 (requested: 52000)"),
        (400, "This model's maximum context length is 45000 tokens"),
        (403, "This model's maximum context length is 45000 tokens"),
    ] {
        let world = World::start(without_bodies(), &[]);
        world.sim.on("work", Script::new().bash_loop(8, 24_000).answer("done"));
        let mut agent = world.agent(AgentConfig::default());
        world.run(&mut agent, "work").await;
        world.sim.inject(Aim::Ordinary, Fault::Error(ApiError::new(status, message)));
        world.run(&mut agent, "hello").await;
        assert!(agent.errors.is_empty() && agent.pauses == 0, "{message}: {:?}", agent.errors);
        assert!(world.last().holds_summary() && world.last().usage.prompt() < 45_000);
    }
}

#[tokio::test]
async fn what_cannot_be_made_to_fit_is_passed_on_in_words_that_the_client_knows() {
    let world = World::start(without_bodies(), &[("compaction.enabled", "false")]);
    let message = "this request exceeded model token limit: 45000 (requested: 52000)";
    world.sim.inject(Aim::Ordinary, Fault::Error(ApiError::new(403, message)));
    let mut agent = world.agent(AgentConfig::default());
    agent.prompt("hello");
    let response = testkit::net::post_as(&agent, agent.next_body()).await;
    assert_eq!(response.status(), 400);
    let error: Value = response.json().await.unwrap();
    assert_eq!(error["error"]["message"], "prompt is too long: 52000 tokens > 45000 maximum");
}

#[tokio::test]
async fn images_and_bytes_far_below_the_apis_limits_start_no_summary() {
    let world = World::start(without_bodies(), &[("compaction.threshold", "900k")]);
    let mut agent = world.agent(AgentConfig::default());
    for (images, bytes_each) in [(80, 500), (4, 4_000_000), (1, 500)] {
        agent.prompt_with_images("look", images, bytes_each);
        world.finish(&mut agent).await;
    }
    assert!(world.last().body_bytes > 16_000_000 && world.summaries().is_empty());
}

#[tokio::test]
async fn an_upstream_that_refuses_a_size_is_then_kept_below_it() {
    let world = World::start(Config { max_body_bytes: 2_000_000, ..without_bodies() }, &[]);
    testkit::net::take_for_anthropic(&world.home, &world.sim.url());
    world.gateway().tick().await;
    let mut agent = world.agent(AgentConfig::default());
    for _ in 0..30 {
        agent.prompt_with_images("look", 1, 200_000);
        world.finish(&mut agent).await;
    }
    assert_eq!(world.sim.records_where(|record| record.status == 413).len(), 1);
    assert!(agent.errors.is_empty() && world.pauses() == 1 && world.swaps() >= 3);
    assert!(world.served(Kind::ClientCompaction).is_empty());
}
