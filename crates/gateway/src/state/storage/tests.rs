use std::path::Path;

use conversation::{ConversationId, Digest};
use engine::catalog::{Reason, View};
use serde::{Deserialize, Serialize};
use store::choices::Choices;
use store::ledger::{Entry, Kind};

use super::*;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
struct Note {
    text: String,
    off: bool,
    clock: u32,
}

impl Stored for Note {
    fn choices(&self) -> Choices {
        Choices { off: self.off }
    }

    fn set_choices(&mut self, choices: Choices) {
        self.off = choices.off;
    }

    fn after_forgetting(self) -> Self {
        Self { text: String::new(), ..self }
    }

    fn without_clock(&self) -> Self {
        Self { clock: 0, ..self.clone() }
    }
}

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn open(folder: &Path) -> Arc<Storage> {
    let paths = Paths::under(folder);
    Storage::open(&paths, Arc::new(LiveSettings::new(paths.clone())), NOW, TaskTracker::new())
}

fn note(text: &str) -> Note {
    Note { text: text.into(), ..Note::default() }
}

#[test]
fn a_view_that_the_disk_refuses_serves_from_memory_also_after_the_fault() {
    let folder = tempfile::tempdir().unwrap();
    let database = Paths::under(folder.path()).database();
    std::fs::create_dir(&database).unwrap();
    let storage = open(folder.path());
    let (dialogue, reason) = (Digest::of(&[b"dialogue"]), Reason::Restore);
    let view = View {
        key: dialogue,
        dialogue,
        anchor: dialogue,
        serial: 1,
        checkpoint: None,
        drop_thinking: true,
        reason,
    };
    storage.checkpoints.add_view("session", &view, &Default::default());
    let serves = || storage.checkpoints.inserted_messages(view.key).unwrap().is_some();
    assert!(storage.fault().is_some() && serves());

    std::fs::remove_dir(&database).unwrap();
    storage.maintenance.recover();
    assert!(storage.fault().is_none() && serves());
}

#[test]
fn a_record_that_the_disk_refuses_is_handed_back_and_can_be_saved_after_the_fault() {
    let folder = tempfile::tempdir().unwrap();
    let database = Paths::under(folder.path()).database();
    std::fs::create_dir(&database).unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (mut revision, uses) = (Revision::default(), vec![Digest::of(&[b"a view"])]);
    let unsaved = storage.records.save(revision.snapshot(&id, &note("a"), uses.clone()), NOW);
    assert_eq!(unsaved.unwrap_err().uses, uses);

    std::fs::remove_dir(&database).unwrap();
    storage.maintenance.recover();
    storage.records.save(revision.snapshot(&id, &note("a"), uses), NOW).unwrap();
    assert_eq!(open(folder.path()).records.load::<Note>(&id).0, note("a"));
}

#[test]
fn an_overtaken_snapshot_replaces_neither_the_record_nor_a_choice() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.records.load::<Note>(&id);
    let older = revision.snapshot(&id, &Note { off: true, ..note("older") }, Vec::new());
    let newer = revision.snapshot(&id, &note("newer"), Vec::new());
    storage.records.save(newer, NOW).unwrap();
    storage.records.save(older, NOW).unwrap();
    assert_eq!(open(folder.path()).records.load::<Note>(&id).0, note("newer"));
}

#[test]
fn a_record_is_committed_only_when_more_than_its_clock_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.records.load::<Note>(&id);
    for (clock, text, stored_clock) in [(1, "a", 1), (2, "a", 1), (3, "b", 3), (4, "a", 4)] {
        let snapshot = revision.snapshot(&id, &Note { clock, ..note(text) }, Vec::new());
        storage.records.save(snapshot, NOW).unwrap();
        assert_eq!(
            storage.records.all(None),
            [(id.clone(), Note { clock: stored_clock, ..note(text) })]
        );
    }
}

#[tokio::test]
async fn a_snapshot_from_before_forgetting_is_not_stored_even_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.records.load::<Note>(&id);
    storage.eraser.forget::<Note>(None, vec![id.clone()], NOW).await.unwrap();
    storage.records.save(revision.snapshot(&id, &note("a title"), Vec::new()), NOW).unwrap();
    assert_eq!(storage.records.all::<Note>(None), []);
}

#[tokio::test]
async fn spending_is_unknown_without_the_ledger_and_then_counts_forgotten_sessions_too() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Paths::under(folder.path()).ledger();
    std::fs::create_dir(&ledger).unwrap();
    let storage = open(folder.path());
    let usage = engine::cost::Usage { output: 1_000, ..Default::default() };
    let entry = Entry { session: "session".into(), kind: Kind::Handoff, usage, ..Entry::default() };
    storage.costs.record(entry.clone());
    assert_eq!(storage.costs.spent_today(NOW), None);

    std::fs::remove_dir(&ledger).unwrap();
    storage.maintenance.recover();
    storage.eraser.forget::<Note>(Some(vec!["session".into()]), Vec::new(), NOW).await.unwrap();
    storage.costs.record(entry.clone());
    storage.flush();
    let reopened = open(folder.path());
    assert_eq!(reopened.costs.spent_today(NOW).unwrap().handoff, 2.0 * entry.spending().handoff);
    assert!(
        reopened.costs.ledger().unwrap().report(&Default::default()).unwrap().by_session.is_empty()
    );
}

#[test]
fn a_view_that_was_removed_while_the_disk_failed_stays_removed() {
    let folder = tempfile::tempdir().unwrap();
    let storage = open(folder.path());
    let (key, reason) = (Digest::of(&[b"dialogue"]), Reason::Restore);
    let view = View {
        key,
        dialogue: key,
        anchor: key,
        serial: 1,
        checkpoint: None,
        drop_thinking: true,
        reason,
    };
    storage.checkpoints.add_view("session", &view, &Default::default());
    let database = rusqlite::Connection::open(Paths::under(folder.path()).database()).unwrap();
    database.execute_batch("ALTER TABLE records RENAME TO hidden").unwrap();
    storage.checkpoints.sync(key);
    assert!(storage.fault().is_some());

    database.execute_batch("ALTER TABLE hidden RENAME TO records").unwrap();
    storage.maintenance.recover();
    assert!(storage.fault().is_none() && storage.checkpoints.catalog().view(key).is_none());
}
