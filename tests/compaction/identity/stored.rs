//! What earlier versions stored, and rows that cannot be read.

use std::fs;
use std::path::{Path, PathBuf};

use conversation::History;
use rusqlite::Connection;
use serde_json::{Value, json};
use sim::AgentConfig;
use store::checkpoints::Checkpoints;
use testkit::{Home, World};

use super::{ATTACH, compact, recalls, reminder, world};

const RELEASES: [&str; 2] = ["0.1.0", "0.1.1"];
const BOTH_DATABASES: [&str; 2] = ["pauseless.db", "archive.db"];

/// A gateway that has been given the files of a release.
struct Upgraded {
    world: World,
    /// The session that they are of.
    owner: String,
    /// That session's next request, and what the release sent upstream for it.
    request: String,
    sent: Value,
}

impl Upgraded {
    fn from(release: &str, databases: &[&str]) -> Self {
        Self::after(release, databases, |_| {})
    }

    fn after(release: &str, databases: &[&str], change: impl FnOnce(&Connection)) -> Self {
        let mut world = world();
        world.home.set(&[("storage.keep", "99years")]);
        testkit::net::take_for_anthropic(&world.home, &world.sim.url());
        let mut owner = String::new();
        world.restart_after(|home| {
            for name in databases {
                for side_file in ["-wal", "-shm"] {
                    _ = fs::remove_file(home.paths.data.join(format!("{name}{side_file}")));
                }
                fs::remove_file(home.paths.data.join(name)).unwrap();
                fs::copy(fixture(release, name), home.paths.data.join(name)).unwrap();
            }
            let database = database(home);
            owner = database.query_row("SELECT session FROM uses", [], |row| row.get(0)).unwrap();
            change(&database);
        });
        let read = |name| fs::read_to_string(fixture(release, name)).unwrap();
        let sent = serde_json::from_str(&read("sent.json")).unwrap();
        Self { world, owner, request: read("request.json"), sent }
    }

    /// The body that reaches the upstream first. The simulator may refuse another run's signatures.
    async fn send(&self, session: &str, body: &str) -> Value {
        let agent = self.world.agent(AgentConfig::default());
        let mut request = testkit::net::http().post(format!("{}/v1/messages", agent.base_url));
        for (name, value) in agent.next_headers() {
            let is_session = name.eq_ignore_ascii_case("x-claude-code-session-id");
            request = request.header(name, if is_session { session.to_owned() } else { value });
        }
        let before = self.world.sim.records().len();
        request.body(body.to_owned()).send().await.unwrap().bytes().await.unwrap();
        self.world.settle().await;
        self.world.sim.records()[before].json()
    }

    async fn assert_another_project_is_untouched(&self, session: &str) {
        let other = self.request.replace("Run the tests before you commit", "Never run the tests");
        assert_ne!(other, self.request);
        assert!(self.send(session, &other).await == serde_json::from_str::<Value>(&other).unwrap());
        assert!(!recalls(&self.world.home, session, "before you commit"));
    }
}

fn fixture(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(release).join(name)
}

fn database(home: &Home) -> Connection {
    Connection::open(home.paths.database()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_of_an_earlier_version_goes_to_its_own_history_whoever_comes_first() {
    for release in RELEASES {
        let mut upgraded = Upgraded::from(release, &BOTH_DATABASES);
        for _ in 0..2 {
            upgraded.assert_another_project_is_untouched("stranger").await;
            upgraded.assert_another_project_is_untouched(&upgraded.owner).await;
            assert!(upgraded.send("fork", &upgraded.request).await == upgraded.sent);
            assert!(recalls(&upgraded.world.home, "fork", "quokka-7731"));
            upgraded.world.restart();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_of_an_earlier_version_is_found_when_the_model_has_changed_since() {
    for release in RELEASES {
        let upgraded = Upgraded::from(release, &BOTH_DATABASES);
        let mut request: Value = serde_json::from_str(&upgraded.request).unwrap();
        let messages = request["messages"].as_array_mut().unwrap();
        let system = messages.remove(1);
        let text = json!({ "type": "text", "text": reminder(system["content"].as_str().unwrap()) });
        messages.insert(0, json!({ "role": "user", "content": [text] }));
        let sent = upgraded.send("fork", &request.to_string()).await;
        assert_eq!(sent["messages"][0], upgraded.sent["messages"][0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_archive_a_summary_of_an_earlier_version_goes_to_the_session_that_used_it() {
    for release in RELEASES {
        let upgraded = Upgraded::from(release, &["pauseless.db"]);
        upgraded.assert_another_project_is_untouched("stranger").await;
        assert!(upgraded.send(&upgraded.owner, &upgraded.request).await == upgraded.sent);
        assert!(upgraded.send("fork", &upgraded.request).await == upgraded.sent);
        upgraded.assert_another_project_is_untouched("another").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_that_an_earlier_version_had_yet_to_swap_in_is_checked_like_any_other() {
    let mut upgraded = Upgraded::after("0.1.1", &BOTH_DATABASES, |database| {
        database.execute("DELETE FROM records WHERE kind = 'view'", []).unwrap();
    });
    // Until the swap, the archive has the last turn under the key of a request with no reply.
    let body = bytes::Bytes::from(upgraded.request.clone());
    let history = History::read(&claude::Messages, body, None).unwrap();
    upgraded.world.restart_after(|home| {
        let archive = Connection::open(home.paths.archive()).unwrap();
        let select = "SELECT key FROM records WHERE kind = 'checkpoint'";
        let key: [u8; 16] = database(home).query_row(select, [], |row| row.get(0)).unwrap();
        let keys = history.legacy_archive_keys();
        let [_, unanswered] = keys.iter().find(|[turn, _]| turn.0 == key).unwrap();
        let rename = "UPDATE OR IGNORE turn SET key = ?2 WHERE key = ?1";
        archive.execute(rename, [key, unanswered.0]).unwrap();
        archive.execute("UPDATE turn SET key = x'00' WHERE key = ?1", [key]).unwrap();
    });
    upgraded.assert_another_project_is_untouched(&upgraded.owner).await;
    let sent = upgraded.send("fork", &upgraded.request).await;
    assert_eq!(sent["messages"][0], upgraded.sent["messages"][0]);
}

#[test]
fn the_migration_keeps_keys_and_bindings_exactly() {
    for (release, binding) in RELEASES.into_iter().zip([0, u64::MAX - 1]) {
        let home = Home::new("http://127.0.0.1:1");
        fs::copy(fixture(release, "pauseless.db"), home.paths.database()).unwrap();
        let widen = "UPDATE records SET head = replace(replace(head, '5278204751999566919', ?1),
                     '\"media\":[]', '\"media\":[' || ?1 || ']')";
        database(&home).execute(widen, [(u64::MAX - 1).to_string()]).unwrap();
        let stored = Checkpoints::open(Some(&home.paths.database())).unwrap();
        let keys = stored.used_by(&stored.sessions().unwrap()[0]).unwrap();
        let catalog = stored.catalog().unwrap();
        let checkpoint = keys.iter().find_map(|key| catalog.checkpoint(*key)).unwrap();
        assert_eq!(checkpoint.source.binding, binding);
        assert_eq!(json!(checkpoint.source)["media"], json!([u64::MAX - 1]));
        let select = "SELECT key, head FROM records WHERE kind = 'view'";
        let (key, head): ([u8; 16], String) =
            database(&home).query_row(select, [], |row| row.try_into()).unwrap();
        assert_eq!(serde_json::from_str::<engine::catalog::View>(&head).unwrap().key.0, key);
    }
}

/// Text that is no JSON, JSON of other shapes, and bytes that are no text.
fn add_damaged_rows(database: &Connection) {
    let damage = ["'{\"key\":[1,'", "'{}'", "'7'", "CAST(x'ff00fe' AS TEXT)"];
    for (number, damage) in damage.into_iter().enumerate() {
        let rows = format!(
            "INSERT INTO records (key, kind, head, text) VALUES
                 (x'a{number}', 'checkpoint', {damage}, ''), (x'b{number}', 'view', {damage}, '');
             INSERT INTO conversations (session, agent, used, state)
                 VALUES ('damaged-{number}', '', 4000000000, {damage});"
        );
        database.execute_batch(&rows).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_cannot_be_read_do_not_stop_the_migration() {
    let upgraded = Upgraded::after("0.1.1", &BOTH_DATABASES, add_damaged_rows);
    assert!(upgraded.send(&upgraded.owner, &upgraded.request).await == upgraded.sent);
    assert_eq!(upgraded.world.home.status().problems, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_cannot_be_read_costs_only_itself() {
    let mut world = world();
    let [mut sound, mut damaged, mut later] =
        ["aardvark", "bandicoot", "capybara"].map(|secret| ATTACH[0](&world, secret));
    compact(&world, &mut sound).await;
    compact(&world, &mut damaged).await;
    world.restart_after(|home| {
        let database = database(home);
        add_damaged_rows(&database);
        let cut_short = "UPDATE records SET text = substr(text, 1, 20)
                         WHERE key IN (SELECT key FROM uses WHERE session = ?1)";
        assert_eq!(database.execute(cut_short, [damaged.session()]).unwrap(), 2);
    });

    world.run(&mut damaged, "again").await;
    assert!(!world.last().holds_summary());
    world.run(&mut sound, "again").await;
    assert!(world.last().holds_summary());
    compact(&world, &mut later).await;
    assert_eq!(world.home.status().problems, [""; 0]);
    // This finds its session in the list of stored conversations.
    world.restart();
    let summary = world.home.run(&["summary", &sound.session()[..8]]).ok();
    assert!(summary.contains("Simulated summary"), "{summary}");
}
