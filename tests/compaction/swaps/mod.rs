//! A swap does what the client's own compaction does beside the summary.

mod commands;
mod differential;
mod hooks;
mod tool_loops;
mod workspace;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Script};
use testkit::World;

/// A summary starts only when it is asked for.
fn world() -> World {
    let world = World::start(Config::default(), &[("idle.mode", "off")]);
    world.sim.on("work", Script::new().bash_loop(4, 8_000).answer("done"));
    world
}

/// A session whose client has called our hook, and that has enough to summarise.
async fn session(world: &World) -> Agent {
    let mut agent = world.agent(AgentConfig::default());
    call_hook(world, &agent, "SessionStart", json!({ "source": "startup" }));
    world.run(&mut agent, "work").await;
    agent
}

async fn summarise(world: &World) {
    world.home.run(&["compact"]).ok();
    world.settle().await;
}

async fn swap(world: &World, agent: &mut Agent) {
    let swaps = world.swaps();
    summarise(world).await;
    world.run(agent, "hello").await;
    assert_eq!(world.swaps(), swaps + 1);
}

fn call_hook(world: &World, agent: &Agent, event: &str, mut fields: Value) -> Value {
    fields["transcript_path"] = json!(world.home.root.join("transcript.jsonl"));
    world.home.hook_with(event, agent.session(), fields, &[("OWN_VARIABLE", "the session's")])
}
