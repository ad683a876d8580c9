//! What a released version stored must open, whole, in every later one.
//!
//! Each folder here holds the databases of one release, the client's next request, and the body that
//! the release sent upstream for it. They never change. A release that changes a format adds its own:
//! `NEW_FIXTURE=0.2.0 cargo test formats::`.

mod archive;
mod journal;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use control::handoff::{Job, State};
use control::session::SummaryState;
use serde_json::{Value, json};
use sim::{AgentConfig, Config, Script, Sim};
use store::handoffs::Jobs;
use testkit::{Home, World};

const DATABASES: [&str; 4] = ["pauseless.db", "archive.db", "ledger.db", "handoffs.db"];
/// Version 0.1 has none.
const CHOICES: &str = "choices.db";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_files_of_every_release_still_serve() {
    if let Some(name) = std::env::var_os("NEW_FIXTURE") {
        record(&fixtures().join(name)).await;
    }
    let folders =
        fixtures().read_dir().unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_dir());
    let folders: Vec<_> = folders.collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let sim = Sim::start(Config::default()).unwrap();
        let home = Home::new(&sim.url());
        home.set(&[("storage.keep", "99years")]);
        testkit::net::take_for_anthropic(&home, &sim.url());
        let has_choices = folder.join(CHOICES).exists();
        for name in DATABASES.into_iter().chain(has_choices.then_some(CHOICES)) {
            fs::copy(folder.join(name), home.paths.data.join(name)).unwrap();
        }
        let stats: Value = serde_json::from_str(&home.run(&["stats", "--json"]).ok()).unwrap();
        assert!(stats["total"]["summaries"].as_u64() > Some(0));
        assert_eq!(stats["by_agent"][0]["key"], "claude");
        home.serve();
        assert_eq!(home.status().problems, [""; 0]);
        assert!(home.run(&["summary"]).ok().starts_with("The summary in force"));
        assert!(home.run(&["recall", "quokka"]).ok().contains("quokka-7731"));
        let asked = home.run(&["recall", "Which quokkas did we come across?"]).ok();
        assert!(asked.contains("quokka-7731") && asked.contains(", Bash "), "{asked}");
        assert!(home.run(&["handoff", "status", "--json"]).ok().contains("fix/lexer"));

        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        let agent = sim::Agent::new(home.url(), AgentConfig::default());
        testkit::net::post_as(&agent, read("request.json")).await;
        let sent: Value = serde_json::from_str(&read("sent.json")).unwrap();
        assert_eq!(sim.records()[0].json(), sent);
        let is_off = home.status().conversations.iter().any(|it| it.summary == SummaryState::Off);
        assert_eq!(is_off, has_choices);
    }
}

#[test]
fn no_database_of_a_newer_version_is_touched() {
    let home = Home::new("http://127.0.0.1:1");
    let contents = || DATABASES.map(|name| fs::read(home.paths.data.join(name)).unwrap());
    for name in DATABASES {
        let database = rusqlite::Connection::open(home.paths.data.join(name)).unwrap();
        database.pragma_update(None, "user_version", 999).unwrap();
    }
    let before = contents();
    for command in [&["stats"][..], &["recall", "x"], &["handoff", "status"], &["forget", "--all"]]
    {
        assert!(home.run(command).failed().contains("newer pauseless"), "{command:?}");
    }
    assert!(contents() == before);
}

async fn record(folder: &Path) {
    let world = World::start(Config::default(), &[("compaction.threshold", "8k")]);
    world
        .sim
        .on("work", Script::new().bash("echo quokka-7731").skill("release").bash_loop(8, 4_000));
    let mut agent = world.agent(AgentConfig::default());
    agent.set_tools(|_, input| {
        (input["command"] == "echo quokka-7731").then(|| json!("quokka-7731"))
    });
    world.run(&mut agent, "work, and never push").await;
    world.home.set(&[("compaction.enabled", "false")]);
    world.run(&mut agent, "hello").await;
    agent.prompt("hello again");
    fs::create_dir(folder).unwrap();
    fs::write(folder.join("request.json"), agent.next_body()).unwrap();
    world.step(&mut agent).await;
    assert!(world.last().holds_summary());
    fs::write(folder.join("sent.json"), &world.last().body).unwrap();

    world.home.set(&[("compaction.enabled", "true")]);
    world.home.run(&["off"]).ok();
    let job =
        Job { id: 1, state: State::Written, branch: Some("fix/lexer".into()), ..Job::default() };
    Jobs::open(&world.home.paths).unwrap().update(&[(1, Some(job))]).unwrap();
    // The ledger writes in batches.
    tokio::time::sleep(Duration::from_secs(2)).await;
    for name in DATABASES.into_iter().chain([CHOICES]) {
        let database = rusqlite::Connection::open(world.home.paths.data.join(name)).unwrap();
        database.execute("VACUUM INTO ?1", [folder.join(name).to_str()]).unwrap();
    }
}
