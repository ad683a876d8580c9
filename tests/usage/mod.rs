//! `pauseless usage`: where the money or a plan's limit went.

mod causes;
mod notice;
pub mod plan;
mod real_clients;
mod remedies;
mod rollouts;
mod transcripts;

use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Script};
use testkit::{Home, World};

/// With no summaries and no keep-warm reads, unless `settings` bring them. A turn of `work` adds
/// about 50k tokens.
pub fn world(config: Config, settings: &[(&str, &str)]) -> World {
    let quiet = [("compaction.threshold", "900k"), ("idle.mode", "off")];
    let world = World::start(config, &quiet);
    world.home.set(settings);
    world.sim.on("work", Script::new().bash_loop(8, 24_000).answer("done"));
    world
}

/// A session of this name that has had so many turns of `work`.
pub async fn session(world: &World, config: AgentConfig, name: &str, turns: usize) -> Agent {
    let mut agent = world.agent(config);
    let facts = json!({ "source": "startup", "session_title": name });
    world.home.hook("SessionStart", agent.session(), facts);
    for _ in 0..turns {
        world.run(&mut agent, "work").await;
    }
    agent
}

/// A home with no ledger.
fn new_home() -> Home {
    Home::new("http://127.0.0.1:1")
}

/// The report for `args`, whose causes and steps must each add up to its total.
#[track_caller]
fn report(home: &Home, args: &[&str]) -> Value {
    let report: Value =
        serde_json::from_str(&home.run(&[&["usage", "--json"], args].concat()).ok()).unwrap();
    let causes = list(&report["by_cause"]).iter();
    let steps = list(&report["over_time"]).iter();
    let groups = steps.flat_map(|step| step["by_group"].as_object().unwrap().values());
    for parts in [Vec::from_iter(causes), groups.collect()] {
        for unit in ["dollars", "share"] {
            let sum = parts.iter().filter_map(|part| part[unit].as_f64()).sum();
            assert_near(sum, report["total"][unit].as_f64().unwrap_or(0.0), 1e-9);
        }
    }
    report
}

/// The report for two days, so that midnight may pass during a test.
#[track_caller]
fn recent(home: &Home) -> Value {
    report(home, &["--days", "2"])
}

/// The dollars of one cause, which are zero if the report lacks it.
fn dollars(report: &Value, cause: &str) -> f64 {
    let found = list(&report["by_cause"]).iter().find(|it| it["cause"] == cause);
    found.map_or(0.0, |it| number(&it["dollars"]))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, margin: f64) {
    assert!((found - expected).abs() <= expected.abs() * margin, "{found} is not {expected}");
}

/// A time so many minutes ago.
fn ago(minutes: i64) -> jiff::Timestamp {
    static NOW: std::sync::LazyLock<i64> =
        std::sync::LazyLock::new(|| jiff::Timestamp::now().as_second());
    jiff::Timestamp::from_second(*NOW - minutes * 60).unwrap()
}
