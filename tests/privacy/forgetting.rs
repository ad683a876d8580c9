//! Forgotten is forgotten: during a request, after a restart, and in a session that goes on.

use std::time::Duration;

use control::{Answer, Lookup, Recall};
use serde_json::{Value, json};
use sim::{Agent, AgentConfig, Config, Outcome, Script};
use testkit::World;

const TITLE: &str = "read it, and never push";

/// Each step of `work` adds about 2k tokens, and a summary starts at 20k.
pub fn world() -> World {
    let settings = [("compaction.threshold", "20k"), ("idle.mode", "off")];
    let world = World::start(Config::default(), &settings);
    world.sim.on("work", Script::new().bash_loop(24, 8_000).answer("done"));
    let read = Script::new().call("Read", json!({ "file_path": "/src/a.rs" }));
    world.sim.on("read", read.answer("read"));
    world
}

/// A short session whose first tool result holds `fact`.
pub async fn opened(world: &World, fact: &'static str) -> Agent {
    let mut agent = world.agent(AgentConfig::default());
    agent.set_tools(move |tool, _| (tool == "Read").then(|| json!(fact)));
    world.home.hook("SessionStart", agent.session(), json!({ "source": "startup" }));
    world.run(&mut agent, TITLE).await;
    agent
}

pub async fn summarised(world: &World, fact: &'static str) -> Agent {
    let mut agent = opened(world, fact).await;
    world.run(&mut agent, "work").await;
    assert!(world.last().holds_summary());
    agent
}

fn model_recalls(world: &World, agent: &Agent, fact: &str) -> bool {
    let lookup = Lookup { query: Some(fact.into()), ..Lookup::default() };
    let recall = Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
    let answer: Answer = world.home.client().post("/recall", &recall).unwrap();
    answer.text.starts_with("id ") && answer.text.contains(fact)
}

/// No database has the session's text, its title or its id.
async fn assert_off_the_disk(world: &World, agent: &Agent, fact: &str) {
    world.gateway().tick().await;
    world.settle().await;
    // This has the ledger write what it has queued.
    world.home.client().get::<Value>("/overview").unwrap();
    for text in [fact, TITLE, agent.session()] {
        let mut files = world.home.files_holding(text);
        files.retain(|file| text != agent.session() || *file != world.home.paths.log());
        assert!(files.is_empty(), "{files:?} hold {text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_in_flight_brings_nothing_back() {
    let world = world();
    world.home.set(&[("compaction.enabled", "false")]);
    let mut agent = opened(&world, "a-secret").await;
    world.run(&mut agent, "work").await;
    world.home.set(&[("compaction.enabled", "true")]);
    world.gateway().tick().await;

    // The reply to the next request starts a summary. It comes once the clock has moved.
    world.sim.configure(|config| config.reply_latency = Duration::from_secs(20));
    let (session, seen) = (agent.session().to_owned(), world.sim.records().len());
    agent.prompt("hello");
    let forget = async {
        world.sim.wait_for(seen + 1, |_| true).await;
        world.home.run(&["forget", &session]).ok();
        world.sim.configure(|config| config.reply_latency = Duration::ZERO);
        world.sim.clock().advance(Duration::from_secs(30));
    };
    tokio::join!(world.step_now(&mut agent), forget);
    world.settle().await;
    assert_off_the_disk(&world, &agent, "a-secret").await;
}

#[tokio::test]
async fn a_forgotten_session_goes_on_from_memory_also_after_a_restart() {
    let mut world = world();
    let mut agent = summarised(&world, "a-secret").await;
    world.home.run(&["forget", agent.session()]).ok();
    for _ in 0..2 {
        world.home.hook("SessionStart", agent.session(), json!({ "source": "resume" }));
        world.run(&mut agent, "work").await;
        assert!(world.last().holds_summary() && model_recalls(&world, &agent, "a-secret"));
        assert_off_the_disk(&world, &agent, "a-secret").await;
        world.restart();
    }
}

#[tokio::test]
async fn forgetting_everything_holds_for_a_closed_session_that_is_resumed() {
    let mut world = world();
    let mut agent = summarised(&world, "a-secret").await;
    world.home.hook("SessionEnd", agent.session(), json!({ "reason": "other" }));
    world.gateway().tick().await;
    world.restart();
    world.home.run(&["forget", "--all"]).ok();
    world.run(&mut agent, "work").await;
    assert_off_the_disk(&world, &agent, "a-secret").await;

    summarised(&world, "a-new-fact").await;
    assert!(!world.home.files_holding("a-new-fact").is_empty());
}

#[tokio::test]
async fn a_later_fork_of_a_forgotten_session_stays_off_the_disk_too() {
    let mut world = world();
    let agent = summarised(&world, "a-secret").await;
    world.home.run(&["forget", agent.session()]).ok();
    world.restart();
    let mut fork = agent.fork();
    world.run(&mut fork, "work").await;
    assert!(model_recalls(&world, &fork, "a-secret"));
    assert_off_the_disk(&world, &fork, "a-secret").await;
}

#[tokio::test]
async fn off_outlasts_forgetting_and_a_restart() {
    let mut world = world();
    let mut agent = opened(&world, "a-secret").await;
    world.home.run(&["off", agent.session()]).ok();
    world.home.run(&["forget", agent.session()]).ok();
    world.restart();
    world.run(&mut agent, "work").await;
    assert!(world.summaries().is_empty());
    assert_off_the_disk(&world, &agent, "a-secret").await;
}

#[tokio::test]
async fn the_forks_that_keep_text_are_named_and_can_go_too() {
    let world = world();
    let parent = summarised(&world, "a-secret").await;
    let mut fork = parent.fork();
    world.run(&mut fork, "hello").await;
    let said = world.home.run(&["forget", parent.session()]).ok();
    let short = &fork.session()[..8].to_owned();
    assert!(said.contains(&format!("pauseless forget {short}")) && said.contains(TITLE), "{said}");

    world.run(&mut fork, "work on the fork's idea").await;
    assert!(!world.home.files_holding("fork's idea").is_empty());
    assert!(model_recalls(&world, &fork, "a-secret"));
    assert!(!world.home.run(&["forget", short]).ok().contains("pauseless forget"));
    assert_off_the_disk(&world, &fork, "a-secret").await;
}

#[tokio::test]
async fn text_from_before_storage_was_turned_off_is_listed_and_can_be_deleted() {
    let mut world = world();
    let closed = summarised(&world, "an-old-secret").await;
    world.home.hook("SessionEnd", closed.session(), json!({ "reason": "other" }));
    world.gateway().tick().await;
    world.restart();
    let mut open = summarised(&world, "a-secret").await;
    world.home.set(&[("storage.enabled", "false")]);
    let client = world.home.client();
    let on_disk = || client.get::<Value>("/settings").unwrap()["sessions_on_disk"].clone();
    assert_eq!(client.get::<Vec<Value>>("/sessions").unwrap().len(), 2);
    assert_eq!(on_disk(), 2);

    world.home.run(&["forget", "--disk"]).ok();
    assert_eq!(on_disk(), 0);
    // The API refuses the thinking that was bound to the deleted summary, and the client drops it.
    let last = world.run(&mut open, "hello").await.pop().unwrap();
    assert!(matches!(last.outcome, Outcome::Answered(_)) && !world.last().holds_summary());
    assert!(open.errors.drain(..).all(|error| error.message.contains("Invalid `signature`")));
    // A summary that is lost counts for the backoff, so the next one does not start at once.
    world.wait(Duration::from_hours(1)).await;
    world.run(&mut open, "work").await;
    assert!(open.errors.is_empty(), "{:?}", open.errors);
    assert!(world.last().holds_summary());
    assert!(model_recalls(&world, &open, "a-secret"));
    for text in ["an-old-secret", "a-secret", TITLE] {
        assert!(world.home.files_holding(text).is_empty(), "{text}");
    }
}
