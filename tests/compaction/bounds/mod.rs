//! No loop, hang or waste, however the client, the upstream and the clock behave.

mod branches;
mod lifecycle;
#[cfg(target_os = "linux")]
mod memory;
mod omission;
mod retries;
mod waits;

use std::time::Duration;

use control::EventKind;
use sim::{Agent, AgentConfig, Config, Script};
use testkit::World;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// Real time in which the gateway would do what it must not. Under load a test only gets weaker.
const MOMENT: Duration = Duration::from_millis(300);

/// A summary starts at 20k. `fill` ends just below that, and each step of `work` adds 5k.
fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let world = World::start(config, &[&[("compaction.threshold", "20k")], settings].concat());
    world.sim.on("fill", Script::new().bash_loop(3, 20_000).answer("filled"));
    world.sim.on("work", Script::new().bash_loop(8, 20_000).answer("worked"));
    world
}

/// A session whose next request passes the threshold.
async fn at_threshold(world: &World) -> Agent {
    let mut agent = world.agent(AgentConfig::default());
    world.run(&mut agent, "fill").await;
    agent.prompt("work");
    world.step(&mut agent).await;
    assert!(world.last().usage.prompt() < 20_000 && agent.context() > 20_000);
    agent
}

fn count(world: &World, test: impl Fn(&EventKind) -> bool) -> usize {
    world.event_kinds().into_iter().filter(test).count()
}

fn summaries_started(world: &World) -> usize {
    count(world, |kind| matches!(kind, EventKind::Started { .. }))
}

fn summaries_failed(world: &World) -> usize {
    count(world, |kind| matches!(kind, EventKind::Failed { .. }))
}

/// Waits for something that is about to happen, while the test's other tasks go on.
async fn until(what: &str, mut check: impl FnMut() -> bool) {
    let waiting = async {
        while !check() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let outcome = tokio::time::timeout(testkit::PATIENCE, waiting).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}
