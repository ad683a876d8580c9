//! The notice for one cache miss that cost much.

use std::time::Duration;

use serde_json::json;
use sim::{Agent, AgentConfig, Config};
use testkit::World;

use crate::usage::plan::{an_hours_work, on_plan};
use crate::usage::{session, world};

/// The notices of misses that the agent's next hook shows.
fn shown(world: &World, agent: &Agent) -> Vec<String> {
    let output = world.home.hook("Stop", agent.session(), json!({}));
    let lines = output["systemMessage"].as_str().unwrap_or_default().lines();
    lines.filter(|line| line.contains("cache miss")).map(Into::into).collect()
}

#[tokio::test]
async fn on_a_key_a_miss_of_over_a_dollar_gets_one_notice_even_after_a_restart() {
    let mut world = world(Config::default(), &[]);
    let mut agent = session(&world, AgentConfig::default(), "parser", 1).await;
    world.sim.clock().advance(Duration::from_mins(10));
    for _ in 0..4 {
        world.run(&mut agent, "work").await;
    }
    assert_eq!(shown(&world, &agent), [""; 0]);

    world.home.run(&["usage"]).ok();
    world.restart();
    world.sim.clock().advance(Duration::from_mins(10));
    world.run(&mut agent, "hello").await;
    let [notice] = &shown(&world, &agent)[..] else { panic!("there is not one notice") };
    assert!(notice.contains("cost about $1.") && notice.contains("had expired at"), "{notice}");
    world.run(&mut agent, "hello").await;
    assert_eq!(shown(&world, &agent), [""; 0]);

    world.home.set(&[("compaction.notices", "false")]);
    world.wait(Duration::from_mins(10)).await;
    world.run(&mut agent, "hello").await;
    assert_eq!(shown(&world, &agent), [""; 0]);
}

#[tokio::test]
async fn on_a_plan_the_notice_has_the_share_of_the_limit() {
    let (world, ..) = on_plan(4.0);
    let mut agent = an_hours_work(&world).await;
    assert_eq!(shown(&world, &agent), [""; 0]);
    agent.switch_model("claude-sonnet-5-6");
    world.run(&mut agent, "hello").await;
    let [notice] = &shown(&world, &agent)[..] else { panic!("there is not one notice") };
    assert!(notice.contains("% of the five-hour limit: the model changed at"), "{notice}");
    let screen = world.home.run(&["usage"]).ok();
    assert!(
        screen.contains("parser  the model changed at") && screen.contains("/model"),
        "{screen}"
    );
    // The manual's example is this screen.
    println!("{screen}");
}
