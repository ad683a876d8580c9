//! Text reaches the disk at once and is found before it is indexed. A record that has not changed
//! is not written again.

use std::time::Duration;

use control::{Answer, Lookup, Recall};
use rusqlite::Connection;
use serde_json::json;
use sim::{Agent, AgentConfig, Config, Kind, Outcome, Script, Sim};
use testkit::{Claude, Home, eventually};

use crate::privacy::forgetting::{opened, summarised, world};

const FACT: &str = "quokka-7731";

/// The real binary, and a session that has read [`FACT`] among enough text to be indexed.
async fn rig() -> (Sim, Home, Agent, Connection) {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("read", Script::new().call("Read", json!({ "file_path": "/a.rs" })).answer("read"));
    let home = Home::new(&sim.url());
    home.serve();
    let mut agent = Agent::new(home.url(), AgentConfig::default());
    agent.set_tools(|_, _| Some(json!(format!("{}{FACT}", "a line\n".repeat(10_000)))));
    agent.run("read it").await;
    let archive = Connection::open(home.paths.archive()).unwrap();
    (sim, home, agent, archive)
}

fn model_recalls(home: &Home, agent: &Agent, query: &str) -> String {
    let lookup = Lookup { query: Some(query.into()), ..Lookup::default() };
    let recall = Recall { session: Some(agent.session().into()), lookup, ..Recall::default() };
    home.client().post::<Answer>("/recall", &recall).unwrap().text
}

fn segments(archive: &Connection) -> i64 {
    archive.query_row("SELECT count(*) FROM segment", [], |row| row.get(0)).unwrap()
}

/// Stops the gateway, and a second later ends the transaction with which `archive` holds up writes.
fn stop_while_locked(home: &Home, archive: &Connection) {
    let mut stop = home.command(&["stop"]).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(stop.try_wait().unwrap(), None);
    archive.execute_batch("COMMIT").unwrap();
    assert!(stop.wait().unwrap().success());
}

#[test]
#[ignore = "needs the real client"]
fn what_claude_code_compacts_just_before_a_stop_can_be_recalled() {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("read", Script::new().bash("cat fact.txt").bash_loop(3, 4_000).answer("read"));
    let query = json!({ "query": "vault code" });
    sim.on("find", Script::new().call("mcp__pauseless__recall", query).answer("found"));
    let home = Home::new(&sim.url());
    home.install_claude();
    home.write("project/fact.txt", format!("the vault code is {FACT}"));
    let mut claude = Claude::start(&mut home.claude(&[]));
    claude.ask("read it");
    let archive = Connection::open(home.paths.archive()).unwrap();
    archive.execute_batch("BEGIN IMMEDIATE").unwrap();
    claude.ask("/compact");
    stop_while_locked(&home, &archive);

    let last_mentions_fact =
        || sim.records_where(|it| it.kind == Kind::Ordinary).pop().unwrap().mentions(FACT);
    claude.ask("hello");
    assert!(!last_mentions_fact());
    claude.ask("find it");
    assert!(last_mentions_fact());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_waits_for_a_slow_archive_and_a_stop_does() {
    let (_sim, home, mut agent, archive) = rig().await;
    archive.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(agent.compact(Some("be brief")).await.outcome, Outcome::Compacted);
    assert!(agent.run("hello").await.pop().unwrap().usage.prompt() > 0);
    // A write that had stopped waiting would have left a fault.
    assert_eq!(home.status().problems, [""; 0]);

    stop_while_locked(&home, &archive);
    assert!(home.run(&["recall", "--session", agent.session(), FACT]).ok().contains(FACT));
}

#[tokio::test(flavor = "multi_thread")]
async fn text_without_an_index_is_found_outlasts_a_kill_and_is_indexed_at_the_next_start() {
    let (_sim, home, mut agent, archive) = rig().await;
    let refuse = "CREATE TRIGGER lag BEFORE INSERT ON segment BEGIN SELECT raise(ABORT, 'no'); END";
    archive.execute_batch(refuse).unwrap();
    assert_eq!(agent.compact(Some("be brief")).await.outcome, Outcome::Compacted);
    agent.run("hello").await;
    assert!(model_recalls(&home, &agent, FACT).contains(FACT));
    assert_eq!(home.status().problems, [""; 0]);

    home.kill_gateway();
    assert!(home.run(&["recall", FACT]).ok().contains(FACT));
    assert_eq!(segments(&archive), 0);
    archive.execute_batch("DROP TRIGGER lag").unwrap();
    home.serve();
    eventually("the index", || segments(&archive) == 1);
    assert!(model_recalls(&home, &agent, FACT).contains(FACT));

    home.run(&["forget", agent.session()]).ok();
    assert!(segments(&archive) == 0 && home.files_holding(FACT).is_empty());
}

#[tokio::test]
async fn text_that_the_disk_refuses_is_not_denied_and_is_stored_later_unless_it_was_forgotten() {
    let world = world();
    let archive = Connection::open(world.home.paths.archive()).unwrap();
    let (mut stays, mut goes) = (opened(&world, FACT).await, opened(&world, "a-secret").await);
    let refuse = "CREATE TRIGGER full BEFORE INSERT ON part BEGIN SELECT raise(ABORT, 'full'); END";
    archive.execute_batch(refuse).unwrap();
    for agent in [&mut stays, &mut goes] {
        assert_eq!(agent.compact(Some("be brief")).await.outcome, Outcome::Compacted);
        world.run(agent, "hello").await;
    }
    assert!(model_recalls(&world.home, &stays, FACT).contains("was not searched"));
    world.home.run(&["forget", goes.session()]).ok();

    archive.execute_batch("DROP TRIGGER full").unwrap();
    world.wait(Duration::from_secs(30)).await;
    let found = model_recalls(&world.home, &stays, FACT);
    assert!(found.starts_with("id ") && found.contains(FACT), "{found}");
    assert!(!model_recalls(&world.home, &goes, "a-secret").contains("a-secret"));
    assert!(world.home.files_holding("a-secret").is_empty());
    assert_eq!(world.home.status().problems, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conversation_that_waits_for_a_reply_commits_nothing() {
    let world = world();
    let mut agent = summarised(&world, FACT).await;
    let database = Connection::open(world.home.paths.database()).unwrap();
    let version = || database.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0));
    world.sim.configure(|config| config.reply_latency = Duration::from_secs(30));
    let seen = world.sim.records().len();
    agent.prompt("hello");
    let wait = async {
        world.sim.wait_for(seen + 1, |_| true).await;
        world.gateway().tick().await;
        world.settle().await;
        let before = version().unwrap();
        for _ in 0..20 {
            world.sim.clock().advance(Duration::from_secs(1));
            world.gateway().tick().await;
        }
        assert_eq!(version(), Ok(before));
        world.sim.configure(|config| config.reply_latency = Duration::ZERO);
        world.sim.clock().advance(Duration::from_secs(30));
        before
    };
    let (_, before) = tokio::join!(world.step_now(&mut agent), wait);
    world.gateway().tick().await;
    world.settle().await;
    assert_ne!(version(), Ok(before));
}
