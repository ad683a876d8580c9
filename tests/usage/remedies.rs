//! Each remedy's estimated gain, against the bill of the same work with that remedy applied.

use std::time::Duration;

use serde_json::Value;
use sim::{AgentConfig, Config};
use testkit::World;

use crate::usage::{assert_near, list, number, recent, session, world};

fn remedy(world: &World, name: &str) -> Option<Value> {
    let report = recent(&world.home);
    assert!(list(&report["remedies"]).len() <= 3);
    list(&report["remedies"]).iter().find(|it| it["remedy"] == name).cloned()
}

/// 100k tokens of work, and then four prompts that each follow a break of seven minutes.
async fn work_with_breaks(world: &World) {
    let mut agent = session(world, AgentConfig::default(), "parser", 2).await;
    for _ in 0..4 {
        world.wait(Duration::from_mins(7)).await;
        world.run(&mut agent, "hello").await;
    }
    world.wait(Duration::from_mins(30)).await;
}

#[tokio::test]
async fn steady_work_gets_no_remedy() {
    let world = world(Config::default(), &[]);
    session(&world, AgentConfig::default(), "parser", 2).await;
    assert_eq!(recent(&world.home)["remedies"], serde_json::json!([]));
}

#[tokio::test]
async fn the_command_for_keeping_warm_saves_about_what_was_promised() {
    let (before, after) = (world(Config::default(), &[]), world(Config::default(), &[]));
    work_with_breaks(&before).await;
    let advice = remedy(&before, "keep-warm").unwrap();
    let command: Vec<_> = advice["command"].as_str().unwrap().split(' ').skip(1).collect();
    after.home.run(&command).ok();
    work_with_breaks(&after).await;

    let saved = before.sim.dollars() - after.sim.dollars();
    assert_near(number(&advice["gain"]["dollars"]), saved, 0.15);
    assert!(remedy(&before, "long-cache").is_some());
    assert_eq!([remedy(&after, "keep-warm"), remedy(&after, "long-cache")], [None, None]);
}

#[tokio::test]
async fn a_cheaper_model_for_subagents_saves_what_was_promised() {
    let delegate = async |model: &str| {
        let world = world(Config::default(), &[]);
        let config = AgentConfig { model: model.into(), ..AgentConfig::default() };
        let mut subagent = session(&world, config, "parser", 0).await.subagent();
        world.run(&mut subagent, "work").await;
        (remedy(&world, "cheaper-subagents"), world.sim.dollars())
    };
    let (advice, before) = delegate("claude-opus-5-6").await;
    let advice = advice.unwrap();
    let (_, model) = advice["command"].as_str().unwrap().split_once('=').unwrap();
    let (left, after) = delegate(model).await;
    assert_near(number(&advice["gain"]["dollars"]), before - after, 0.05);
    assert_eq!(left, None);
}
