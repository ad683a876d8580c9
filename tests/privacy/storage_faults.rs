//! A fault in storage loses no choice of the user's, and opens no spending cap.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::World;

use crate::privacy::forgetting::{opened, summarised, world};

const A_WHILE: Duration = Duration::from_secs(30);

fn execute(database: &Path, sql: &str) {
    rusqlite::Connection::open(database).unwrap().execute_batch(sql).unwrap();
}

fn described(world: &World, session: &str) -> Value {
    world.home.client().get(&format!("/sessions/{session}")).unwrap()
}

#[tokio::test]
async fn a_record_that_did_not_load_is_neither_saved_over_nor_summarised() {
    let mut world = world();
    let mut agent = opened(&world, "a fact").await;
    world.home.run(&["off", agent.session()]).ok();
    let database = world.home.paths.database();
    world.restart();
    execute(&database, "ALTER TABLE conversations RENAME TO hidden");
    world.run(&mut agent, "hello").await;
    execute(&database, "ALTER TABLE hidden RENAME TO conversations");
    world.wait(A_WHILE).await;
    world.run(&mut agent, "work").await;
    world.wait(A_WHILE).await;
    assert!(world.summaries().is_empty());

    world.restart();
    let session = described(&world, agent.session());
    assert_eq!(session["summary"], "off");
    assert_eq!(session["folder"], json!(world.home.project));
}

#[tokio::test]
async fn a_damaged_record_stops_its_own_session_only() {
    let mut world = world();
    let mut damaged = opened(&world, "a fact").await;
    world.gateway().tick().await;
    let database = world.home.paths.database();
    world.restart_after(|_| execute(&database, "UPDATE conversations SET state = '[damaged'"));
    world.run(&mut damaged, "work").await;
    world.wait(A_WHILE).await;
    assert!(world.summaries().is_empty());
    assert!(world.home.status().problems.concat().contains(&damaged.session()[..8]));
    assert!(!world.home.files_holding("[damaged").is_empty());
    summarised(&world, "another fact").await;
}

#[tokio::test]
async fn a_choice_outlasts_a_database_that_takes_no_writes_and_a_crash() {
    let mut world = world();
    let mut agent = opened(&world, "a fact").await;
    let database = world.home.paths.database();
    execute(
        &database,
        "CREATE TRIGGER full BEFORE INSERT ON conversations BEGIN SELECT raise(ABORT, 'full'); END",
    );
    world.home.run(&["off", agent.session()]).ok();
    world.restart_after(|_| execute(&database, "DROP TRIGGER full"));
    world.run(&mut agent, "work").await;
    assert!(world.summaries().is_empty());
}

#[tokio::test]
async fn nothing_is_stored_while_it_is_unknown_what_was_forgotten() {
    let mut world = world();
    let mut agent = summarised(&world, "a-secret").await;
    world.home.run(&["forget", agent.session()]).ok();
    let (choices, aside) =
        (world.home.paths.data.join("choices.db"), world.home.root.join("choices.db"));
    world.restart_after(|_| {
        execute(&choices, "PRAGMA wal_checkpoint(TRUNCATE)");
        std::fs::rename(&choices, &aside).unwrap();
        std::fs::create_dir(&choices).unwrap();
    });
    world.run(&mut agent, "work").await;
    world.wait(A_WHILE).await;
    assert!(world.home.status().problems.concat().contains("choices.db"));

    std::fs::remove_dir(&choices).unwrap();
    std::fs::rename(&aside, &choices).unwrap();
    world.wait(A_WHILE).await;
    world.run(&mut agent, "work").await;
    world.wait(A_WHILE).await;
    assert!(world.last().holds_summary() && world.home.status().problems.is_empty());
    assert!(world.home.files_holding("a-secret").is_empty());
    assert!(world.home.files_holding("never push").is_empty());
}

#[tokio::test]
async fn a_ledger_that_did_not_open_is_tried_again_and_gets_what_it_missed() {
    let mut world = world();
    let ledger = world.home.paths.ledger();
    world.restart_after(|_| {
        for side in ["", "-wal", "-shm"] {
            _ = std::fs::remove_file(format!("{}{side}", ledger.display()));
        }
        std::fs::create_dir(&ledger).unwrap();
    });
    opened(&world, "a fact").await;
    assert!(world.home.status().problems.concat().contains("ledger.db"));

    std::fs::remove_dir(&ledger).unwrap();
    world.wait(A_WHILE).await;
    assert_eq!(world.home.status().problems, [""; 0]);
    let overview: Value = world.home.client().get("/overview").unwrap();
    assert_eq!(overview["total"]["requests"], 2);
}

#[tokio::test]
async fn a_record_that_the_disk_refuses_waits_for_it_however_long() {
    let mut world = world();
    let database = world.home.paths.database();
    execute(
        &database,
        "CREATE TRIGGER full BEFORE INSERT ON conversations BEGIN SELECT raise(ABORT, 'full'); END",
    );
    let mut agent = world.agent(Default::default());
    world.run(&mut agent, "hello").await;
    let sent = described(&world, agent.session())["sent_tokens"].clone();
    world.wait(Duration::from_mins(90)).await;
    execute(&database, "DROP TRIGGER full");
    world.wait(A_WHILE * 2).await;
    world.restart();
    assert!(sent != 0 && described(&world, agent.session())["sent_tokens"] == sent);
}
