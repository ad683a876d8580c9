//! A limit of the client's that no hook reports.

use std::time::Duration;

use serde_json::json;
use sim::{Agent, AgentConfig, Config, Script};
use testkit::World;

/// Its client compacts at 87k.
fn session(world: &World, folder: &str) -> Agent {
    let agent = world.agent(AgentConfig { window: Some(120_000), ..AgentConfig::default() });
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup", "cwd": folder }));
    agent
}

/// Adds 120k tokens, and returns how often the client has compacted.
async fn work(world: &World, agent: &mut Agent, prompt: &str) -> usize {
    world.run(agent, prompt).await;
    agent.pauses
}

#[tokio::test]
async fn the_first_automatic_compaction_teaches_the_limit_to_that_folder_for_a_week() {
    let mut world = World::start(Config { keep_bodies: false, ..Config::default() }, &[]);
    world.sim.on("work", Script::new().bash_loop(20, 24_000).answer("done"));
    let mut first = session(&world, "/one");
    assert_eq!(work(&world, &mut first, "work a").await, 1);
    assert_eq!(work(&world, &mut first, "work b").await, 1);

    world.gateway().tick().await;
    world.restart();
    assert_eq!(work(&world, &mut session(&world, "/one"), "work c").await, 0);
    assert_eq!(work(&world, &mut session(&world, "/two"), "work d").await, 1);
    world.sim.clock().advance(Duration::from_hours(8 * 24));
    assert_eq!(work(&world, &mut session(&world, "/one"), "work e").await, 1);
}
