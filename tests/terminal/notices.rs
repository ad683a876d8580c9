//! The lines that a client is given to show.

use std::time::Duration;

use serde_json::json;
use sim::{Agent, AgentConfig, Aim, Config, Fault};
use testkit::World;

use crate::terminal::{session, world};

fn shown(world: &World, agent: &Agent, event: &str) -> Vec<String> {
    let output = world.home.hook(event, agent.session(), json!({ "prompt": "go on" }));
    let lines = output["systemMessage"].as_str().unwrap_or_default().lines();
    lines.map(|line| line.strip_prefix("pauseless: ").unwrap().to_owned()).collect()
}

/// The first two words of each line that is shown until a summary has been swapped in.
async fn through_a_swap(level: &str, hook_after_each_step: bool) -> Vec<String> {
    let world = world(Config::default(), &[("compaction.notices", level)]);
    let mut agent = session(&world, &world.home.project, None, "hello").await;
    let mut lines = Vec::new();
    agent.prompt("work");
    while world.swaps() == 0 {
        world.step(&mut agent).await;
        if hook_after_each_step {
            lines.extend(shown(&world, &agent, "PostToolUse"));
        }
    }
    lines.extend(shown(&world, &agent, "Stop"));
    lines.iter().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn by_default_a_swap_is_one_line() {
    assert_eq!(through_a_swap("true", true).await, ["context down"]);
    assert_eq!(through_a_swap("false", true).await, [""; 0]);
}

#[tokio::test]
async fn the_full_level_has_each_step_that_is_still_the_latest() {
    // The summary is ready by the time of each hook, so its start is never shown.
    assert_eq!(through_a_swap("all", true).await, ["context at", "summary ready", "context down"]);
    assert_eq!(through_a_swap("ALL", false).await, ["context down"]);
}

#[tokio::test]
async fn a_failure_is_shown_unless_a_summary_has_succeeded_since() {
    let world = world(Config::default(), &[("compaction.threshold", "500k")]);
    let agent = session(&world, &world.home.project, None, "work").await;
    let compact = async || {
        world.home.run(&["compact"]).ok();
        world.settle().await;
    };
    world.sim.inject_times(Aim::Summary, Fault::Refusal, usize::MAX);
    compact().await;
    compact().await;
    let lines = shown(&world, &agent, "UserPromptSubmit");
    assert!(matches!(&lines[..], [only] if only.starts_with("summary failed")), "{lines:?}");

    compact().await;
    world.sim.clear_faults();
    compact().await;
    assert_eq!(shown(&world, &agent, "UserPromptSubmit"), [""; 0]);
}

#[tokio::test]
async fn a_limit_that_has_reset_since_is_not_shown() {
    let secondary = [
        ("overflow.url", crate::terminal::NOWHERE),
        ("overflow.model", "a/B"),
        ("overflow.daily_cap", "0"),
    ];
    let resets_in = Duration::from_mins(20);
    for (later, expected) in [(resets_in / 2, 1), (resets_in * 2, 0)] {
        let world = world(Config::default(), &secondary);
        let mut agent = world.agent(AgentConfig::subscriber());
        world.run(&mut agent, "hello").await;
        world.home.hook("SessionStart", agent.session(), json!({ "source": "resume" }));
        world.sim.inject(Aim::Any, Fault::PlanLimit { claim: "five_hour", resets_in });
        agent.prompt("hello");
        world.step(&mut agent).await;
        assert!(world.said("no overflow"));
        world.sim.clock().advance(later);
        assert_eq!(shown(&world, &agent, "UserPromptSubmit").len(), expected);
    }
}

#[tokio::test]
async fn a_swap_that_the_user_has_undone_is_not_shown() {
    let world = world(Config::default(), &[]);
    let agent = session(&world, &world.home.project, None, "work").await;
    world.home.run(&["restore"]).ok();
    assert_eq!(shown(&world, &agent, "UserPromptSubmit"), [""; 0]);
}

#[tokio::test]
async fn the_prompt_that_uses_a_held_summary_is_not_offered_to_decline_it() {
    let settings = [
        ("compaction.threshold", "500k"),
        ("compaction.notices", "all"),
        ("idle.floor", "20k"),
        ("idle.keep_warm", "0"),
    ];
    let world = world(Config::default(), &settings);
    let mut agent = world.agent(AgentConfig::subscriber());
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    world.run(&mut agent, "work").await;
    world.wait(Duration::from_hours(2)).await;
    assert!(world.said("held"));
    assert_eq!(shown(&world, &agent, "UserPromptSubmit"), [""; 0]);
    world.run(&mut agent, "hello").await;
    let lines = shown(&world, &agent, "Stop");
    assert!(matches!(&lines[..], [only] if only.contains("/pauseless:restore")), "{lines:?}");
}
