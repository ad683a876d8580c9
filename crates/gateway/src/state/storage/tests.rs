use std::path::Path;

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
    Storage::open(&Paths::under(folder), true, NOW, TaskTracker::new())
}

fn note(text: &str) -> Note {
    Note { text: text.into(), ..Note::default() }
}

#[test]
fn a_view_that_the_disk_refuses_serves_from_memory_and_is_written_later() {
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
    storage.add_view("session", Arc::new(view.clone()), &Default::default());
    assert!(storage.fault().is_some() && storage.inserted_messages(view.key).unwrap().is_some());

    std::fs::remove_dir(&database).unwrap();
    storage.recover();
    assert!(storage.fault().is_none() && open(folder.path()).catalog.lock().has_view(&view));
}

#[test]
fn an_overtaken_snapshot_replaces_neither_the_record_nor_a_choice() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.load::<Note>(&id);
    let older = revision.snapshot(&id, &Note { off: true, ..note("older") }, Vec::new());
    let newer = revision.snapshot(&id, &note("newer"), Vec::new());
    storage.save(newer, NOW).unwrap();
    storage.save(older, NOW).unwrap();
    assert_eq!(open(folder.path()).load::<Note>(&id).0, note("newer"));
}

#[test]
fn a_record_is_committed_only_when_more_than_its_clock_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.load::<Note>(&id);
    for (clock, text, stored_clock) in [(1, "a", 1), (2, "a", 1), (3, "b", 3), (4, "a", 4)] {
        let snapshot = revision.snapshot(&id, &Note { clock, ..note(text) }, Vec::new());
        storage.save(snapshot, NOW).unwrap();
        assert_eq!(
            storage.records(None),
            [(id.clone(), Note { clock: stored_clock, ..note(text) })]
        );
    }
}

#[tokio::test]
async fn a_snapshot_from_before_forgetting_is_not_stored_even_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, id) = (open(folder.path()), ConversationId::main("session"));
    let (_, mut revision) = storage.load::<Note>(&id);
    storage.forget::<Note>(None, vec![id.clone()], NOW).await.unwrap();
    storage.save(revision.snapshot(&id, &note("a title"), Vec::new()), NOW).unwrap();
    assert_eq!(storage.records::<Note>(None), []);
}

#[tokio::test]
async fn spending_is_unknown_without_the_ledger_and_then_counts_forgotten_sessions_too() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Paths::under(folder.path()).ledger();
    std::fs::create_dir(&ledger).unwrap();
    let storage = open(folder.path());
    let usage = engine::cost::Usage { output: 1_000, ..Default::default() };
    let entry = Entry { session: "session".into(), kind: Kind::Handoff, usage, ..Entry::default() };
    storage.record_cost(entry.clone());
    assert_eq!(storage.spent_today(NOW), None);

    std::fs::remove_dir(&ledger).unwrap();
    storage.recover();
    storage.forget::<Note>(Some(vec!["session".into()]), Vec::new(), NOW).await.unwrap();
    storage.record_cost(entry.clone());
    storage.flush();
    let reopened = open(folder.path());
    assert_eq!(reopened.spent_today(NOW).unwrap().handoff, 2.0 * entry.spending().handoff);
    assert!(reopened.ledger().unwrap().report(&Default::default()).unwrap().by_session.is_empty());
}
