//! Loading and saving each conversation's record: the state that outlives the gateway's process.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use conversation::{ConversationId, Digest};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use store::choices::Choices;

use super::choices::UserChoices;
use super::database::Database;

pub struct Records {
    database: Arc<Database>,
    choices: Arc<UserChoices>,
    /// This lock is held through each load and save, and is taken before the database's.
    revisions: Mutex<Revisions>,
    /// The conversations whose stored record cannot be parsed.
    damaged: Mutex<HashSet<ConversationId>>,
}

#[derive(Default)]
struct Revisions {
    /// The revision number that the last load gave out.
    last_load: u64,
    /// The revision number of each conversation's newest snapshot.
    newest: HashMap<ConversationId, u64>,
    /// A digest of each record as it was last written, without its clock.
    written: HashMap<ConversationId, Digest>,
    /// The first revision number that may be stored for each forgotten session.
    forgotten_at: HashMap<String, u64>,
}

/// What the storage needs to know of a conversation's record.
pub trait Stored: Clone + Default + Serialize + DeserializeOwned {
    /// The user's choices, which must outlast forgetting, expiry and a damaged database. Only the
    /// choices in a main conversation's record count.
    fn choices(&self) -> Choices;
    fn set_choices(&mut self, choices: Choices);
    /// The record that a forgotten session goes on with. It has nothing made from the messages.
    fn after_forgetting(self) -> Self;
    /// The record without the fields that change with time alone. Such a change is not stored.
    fn without_clock(&self) -> Self {
        self.clone()
    }
}

/// Orders the snapshots of one conversation's record. Keep it under the same lock as the record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    /// The upper half of this number counts loads, and the lower half this load's snapshots.
    number: u64,
    load_failed: bool,
    /// The user's choices at the last snapshot.
    choices: Choices,
}

/// A record as it was at one moment.
pub struct Snapshot<T> {
    id: ConversationId,
    number: u64,
    /// The record, or `None` if the stored one did not load and so must not be replaced.
    record: Option<T>,
    uses: Vec<Digest>,
    /// The user's choices, if they have changed since the last snapshot.
    chosen: Option<Choices>,
}

impl Revision {
    /// False if the stored record could not be read. The record in memory is then a default one. It
    /// is never saved, and its conversation is not summarised until a later load has replaced it.
    pub fn is_loaded(&self) -> bool {
        !self.load_failed
    }

    /// `uses` has the keys of the checkpoints and views that are newly in use by the conversation.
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

/// The database has not taken a snapshot. The next snapshot must list these uses again.
#[derive(Debug)]
pub struct Unsaved {
    pub uses: Vec<Digest>,
}

impl Records {
    pub(super) fn new(database: Arc<Database>, choices: Arc<UserChoices>) -> Self {
        Self { database, choices, revisions: Mutex::default(), damaged: Mutex::default() }
    }

    /// The conversation's record, or a default one if there is none or it cannot be read.
    /// [`Revision::is_loaded`] tells those two cases apart.
    pub fn load<T: Stored>(&self, id: &ConversationId) -> (T, Revision) {
        let mut revisions = self.revisions.lock();
        revisions.written.remove(id);
        let stored = match self.choices.read_fault() {
            Some(fault) => Err(fault),
            None => self.database.find(|db| db.conversation::<T>(id)),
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
        // If the session has no row of choices, those in its record hold, and the first snapshot
        // writes the row.
        let choices = self.apply_choices(id, &mut record).unwrap_or_default();
        (record, Revision { number: revisions.next_load(), load_failed, choices })
    }

    /// The conversation's stored record, for a reader that will not save it.
    pub fn peek<T: Stored>(&self, id: &ConversationId) -> Option<T> {
        self.database.find(|db| db.conversation(id)).ok()?
    }

    /// Stores a snapshot, unless a later one has come first, or its record was loaded before the
    /// session was forgotten.
    pub fn save<T: Stored>(&self, snapshot: Snapshot<T>, now: Timestamp) -> Result<(), Unsaved> {
        let Snapshot { id, number, record, uses, chosen } = snapshot;
        if let Some(choices) = chosen {
            self.choices.choose(&id.session, choices, number);
            // After a failure the choice still holds, and is written when the fault has passed.
            _ = self.choices.sync();
        }
        let json = record.as_ref().and_then(|it| serde_json::to_vec(&it.without_clock()).ok());
        let digest = json.map(|json| Digest::of(&[&json]));
        let mut revisions = self.revisions.lock();
        if revisions.forgotten_at.get(&id.session).is_some_and(|first| number < *first) {
            return Ok(());
        }
        let is_newest = revisions.newest.get(&id).is_none_or(|newest| *newest < number);
        if is_newest && record.is_some() {
            revisions.newest.insert(id.clone(), number);
        }
        let has_changed = revisions.written.get(&id) != digest.as_ref();
        let record = if is_newest && has_changed { record } else { None };
        if record.is_none() && uses.is_empty() {
            return Ok(());
        }
        let session = &id.session;
        if !self
            .database
            .write(session, |db| db.save_conversation(&id, now, record.as_ref(), &uses))
        {
            return Err(Unsaved { uses });
        }
        if let (Some(_), Some(digest)) = (record, digest) {
            revisions.written.insert(id, digest);
        }
        Ok(())
    }

    /// The sessions whose record on the disk says that their client is running.
    pub fn open_sessions(&self) -> Vec<String> {
        self.database.read_disk(|db| db.open_sessions()).unwrap_or_default()
    }

    /// The records that can be read in either tier, of one session or of all.
    pub fn all<T: Stored>(&self, only: Option<&str>) -> Vec<(ConversationId, T)> {
        let mut newest = HashMap::new();
        for tier in self.database.tiers().existing() {
            // The rows are parsed outside the database's lock, since a request may wait for that.
            let rows = tier.run(|db| db.conversations::<Box<RawValue>>());
            for (id, json) in rows.unwrap_or_default() {
                if only.is_none_or(|only| only == id.session) {
                    newest.entry(id).or_insert(json);
                }
            }
        }
        let parse = |(id, json): (ConversationId, Box<RawValue>)| {
            let mut record: T = serde_json::from_str(json.get()).ok()?;
            self.apply_choices(&id, &mut record);
            Some((id, record))
        };
        newest.into_iter().filter_map(parse).collect()
    }

    /// Runs `delete`, which deletes the rows of these sessions, while no record is loaded or saved.
    /// Those that are `live` then go on with [`Stored::after_forgetting`], and no snapshot of their
    /// earlier state is stored.
    pub(super) fn forget<T: Stored>(
        &self,
        sessions: &BTreeSet<String>,
        live: &HashSet<String>,
        now: Timestamp,
        delete: impl FnOnce(),
    ) {
        let mut revisions = self.revisions.lock();
        let live = || sessions.iter().filter(|session| live.contains(*session));
        let remainder = |id: ConversationId| {
            let record: T = self.database.find(|db| db.conversation(&id)).ok()??;
            Some((id, record.after_forgetting()))
        };
        let remainders: Vec<_> = live().map(ConversationId::main).filter_map(remainder).collect();
        delete();
        let first = revisions.next_load();
        revisions.forgotten_at.extend(live().map(|session| (session.clone(), first)));
        for (id, record) in &remainders {
            self.database.write(&id.session, |db| db.save_conversation(id, now, Some(record), &[]));
        }
        self.damaged.lock().retain(|id| !sessions.contains(&id.session));
    }

    /// Gives a row in `choices.db` to the choices that so far stand only in these sessions' records.
    pub(super) fn keep_choices<T: Stored>(&self, is_meant: impl Fn(&str) -> bool) {
        for (id, record) in self.all::<T>(None) {
            if id.agent.is_none() && is_meant(&id.session) && record.choices() != Choices::default()
            {
                self.choices.choose(&id.session, record.choices(), 0);
            }
        }
    }

    /// Has each conversation's next snapshot written even if it is unchanged, after rows were deleted.
    pub(super) fn mark_unwritten(&self) {
        self.revisions.lock().written.clear();
    }

    /// Frees the bookkeeping of the conversations whose session is not among the `live` ones.
    pub(super) fn retain(&self, live: &HashSet<String>) {
        let mut revisions = self.revisions.lock();
        revisions.newest.retain(|id, _| live.contains(&id.session));
        revisions.written.retain(|id, _| live.contains(&id.session));
        self.damaged.lock().retain(|id| live.contains(&id.session));
    }

    /// A warning for the user about each damaged record. This call does not wait.
    pub(super) fn problems(&self) -> Vec<String> {
        let warn = |ConversationId { session, .. }: &ConversationId| {
            format!(
                "session {session:.8} is not summarised, because its stored record is damaged; \
                 after `pauseless forget {session:.8}` it goes on without that record"
            )
        };
        self.damaged.lock().iter().map(warn).collect()
    }

    /// Puts the session's row of choices into a main conversation's record, and returns that row.
    fn apply_choices(&self, id: &ConversationId, record: &mut impl Stored) -> Option<Choices> {
        let choices = if id.agent.is_none() { self.choices.of(&id.session) } else { None };
        choices.inspect(|choices| record.set_choices(*choices))
    }
}

impl Revisions {
    fn next_load(&mut self) -> u64 {
        self.last_load += 1 << 32;
        self.last_load
    }
}
