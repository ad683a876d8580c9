//! Loading and saving what is known of a conversation.

use std::collections::HashMap;

use conversation::{ConversationId, Digest};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use store::Fault;
use store::choices::Choices;

use super::{Storage, Writes};

/// A conversation's record.
pub trait Stored: Clone + Default + Serialize + DeserializeOwned {
    /// What must outlast forgetting, expiry and a damaged database. Only a main conversation's count.
    fn choices(&self) -> Choices;
    fn set_choices(&mut self, choices: Choices);
    /// What a forgotten session goes on with, in memory: nothing that was made from its messages.
    fn after_forgetting(self) -> Self;
    /// The record without the fields that change with time alone. Such a change is not stored.
    fn without_clock(&self) -> Self {
        self.clone()
    }
}

/// Orders the states of one conversation's record. Keep it under the same lock as the record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    /// The count of loads in the upper half, and of this load's snapshots in the lower.
    number: u64,
    load_failed: bool,
    /// As of the last snapshot.
    choices: Choices,
}

/// A record as it was at one moment.
pub struct Snapshot<T> {
    id: ConversationId,
    number: u64,
    /// `None` if it did not load.
    record: Option<T>,
    uses: Vec<Digest>,
    /// The user's choices, if they have changed.
    chosen: Option<Choices>,
}

impl Revision {
    /// False if the stored record could not be read. The one in hand is then a default: it is never
    /// saved, and its conversation must not be summarised until a later load has replaced it.
    pub fn is_loaded(&self) -> bool {
        !self.load_failed
    }

    /// `uses` are the checkpoints and views that it has come to use since the last snapshot.
    pub fn snapshot<T: Stored>(
        &mut self,
        id: &ConversationId,
        record: &T,
        uses: Vec<Digest>,
    ) -> Snapshot<T> {
        self.number += 1;
        let choices = record.choices();
        let changed = std::mem::replace(&mut self.choices, choices) != choices;
        Snapshot {
            id: id.clone(),
            number: self.number,
            record: self.is_loaded().then(|| record.clone()),
            uses,
            chosen: (changed && id.agent.is_none()).then_some(choices),
        }
    }
}

impl Storage {
    /// The conversation's record, or a default one if it has none or that cannot be read.
    /// [`Revision::is_loaded`] tells the last two apart.
    pub fn load<T: Stored>(&self, id: &ConversationId) -> (T, Revision) {
        let mut writes = self.writes.lock();
        writes.written.remove(id);
        let stored = match self.choices.read_fault() {
            Some(fault) => Err(fault),
            None => self.find(|db| db.conversation::<T>(id)),
        };
        tracing::debug!(%id, found = ?stored.as_ref().map(Option::is_some).ok(), "loading a record");
        match &stored {
            Err(fault) if matches!(*fault.cause, store::Error::Record(_)) => {
                self.damaged.lock().insert(id.clone())
            }
            _ => self.damaged.lock().remove(id),
        };
        let load_failed = stored.is_err();
        let mut record = stored.ok().flatten().unwrap_or_default();
        let mut choices = Choices::default();
        if id.agent.is_none() {
            // Without a row the record's own stand, and its first snapshot writes one.
            if let Some(chosen) = self.choices.of(&id.session) {
                choices = chosen;
                record.set_choices(chosen);
            }
            self.relocate_later(&id.session);
        }
        (record, Revision { number: writes.next_load(), load_failed, choices })
    }

    /// Stores a snapshot, unless an equal or a later one is stored, or it was loaded before its
    /// session was forgotten. It fails only if a choice of the user's has not reached the disk:
    /// that choice holds meanwhile, and is written when the fault has passed.
    pub fn save<T: Stored>(&self, snapshot: Snapshot<T>, now: Timestamp) -> Result<(), Fault> {
        let Snapshot { id, number, record, uses, chosen } = snapshot;
        let mut outcome = Ok(());
        if let Some(choices) = chosen
            && !self.choices.is_writer(&id.session)
        {
            self.choices.choose(&id.session, choices, number);
            outcome = self.choices.sync();
        }
        let json = record.as_ref().and_then(|it| serde_json::to_vec(&it.without_clock()).ok());
        let digest = json.map(|json| Digest::of(&[&json]));
        let mut writes = self.writes.lock();
        if writes.forgotten_at.get(&id.session).is_some_and(|first| number < *first) {
            return outcome;
        }
        let is_newest = writes.saved.get(&id).is_none_or(|saved| *saved < number);
        let record = if is_newest { record } else { None };
        if record.is_some() {
            writes.saved.insert(id.clone(), number);
        }
        let record = record.filter(|_| writes.written.get(&id) != digest.as_ref());
        if record.is_some() || !uses.is_empty() {
            let written = self.write(&mut writes, &id.session, |db| {
                db.save_conversation(&id, now, record.as_ref(), &uses)
            });
            if let (Ok(()), Some(_), Some(digest)) = (written, record, digest) {
                writes.written.insert(id, digest);
            }
        }
        outcome
    }

    /// The sessions whose stored record says that they are open.
    pub fn open_sessions(&self) -> Vec<String> {
        let stored = self.disk.checkpoints.opened().filter(|_| self.is_on_disk());
        stored.and_then(|db| db.open_sessions().ok()).unwrap_or_default()
    }

    /// The records that can be read in either tier, of one session or of all.
    pub fn records<T: Stored>(&self, only: Option<&str>) -> Vec<(ConversationId, T)> {
        let mut newest = HashMap::new();
        for tier in self.tiers() {
            // They are parsed after the database's lock is let go, since a request may wait for it.
            let rows = tier.checkpoints.run(|db| db.conversations::<Box<RawValue>>());
            for (id, json) in rows.unwrap_or_default() {
                if only.is_none_or(|only| only == id.session) {
                    newest.entry(id).or_insert(json);
                }
            }
        }
        let parse = |(id, json): (ConversationId, Box<RawValue>)| {
            let mut record: T = serde_json::from_str(json.get()).ok()?;
            if let (None, Some(choices)) = (&id.agent, self.choices.of(&id.session)) {
                record.set_choices(choices);
            }
            Some((id, record))
        };
        newest.into_iter().filter_map(parse).collect()
    }
}

impl Writes {
    pub(super) fn next_load(&mut self) -> u64 {
        self.last_load += 1 << 32;
        self.last_load
    }
}
