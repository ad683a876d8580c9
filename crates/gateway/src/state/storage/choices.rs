//! What was forgotten and what the user has chosen, held in memory and written through.

use std::collections::{HashMap, HashSet};

use config::Paths;
use conversation::{Digest, History};
use parking_lot::{Mutex, RwLock};
use store::choices::{ChoiceStore, Choices, Rows};
use store::{Fault, Reopening};

use super::{Placement, Storage};

impl Storage {
    /// Whether the user has had this session forgotten. It does not wait.
    pub fn is_forgotten(&self, session: &str) -> bool {
        self.choices.known.read().is_forgotten(session)
    }

    /// Call it with each request, before anything is stored for it. A session whose history holds
    /// a forgotten one's, as a later fork's does, is forgotten too. It does not wait.
    pub fn observe(&self, session: &str, history: &History) {
        let inherits = {
            let known = self.choices.known.read();
            // A checkpoint of version 0.1 is anchored to the dialogue alone.
            let mut turns = history.content_turns().iter().chain(history.turns());
            !known.forgotten.is_empty()
                && !known.is_forgotten(session)
                && turns.any(|turn| known.forgotten.contains(&turn.key))
        };
        if inherits {
            tracing::info!("{session}: kept in memory, since it continues a forgotten session");
            self.choices.forget([key(session)]);
            let session = session.to_owned();
            // Its first hook came before its first request, and has left a record.
            self.worker.queue(move |storage| _ = storage.withdraw_from_disk(&session));
        }
    }

    /// Declares `writer` the fork that writes `parent`'s handoff. Nothing of it reaches the disk,
    /// its costs are the parent's, and it is forgotten with the parent. It does not wait.
    pub fn add_writer(&self, writer: &str, parent: &str) {
        self.choices.known.write().writers.insert(writer.to_owned(), parent.to_owned());
    }

    /// Whether [`add_writer`](Self::add_writer) has named this session. It does not wait.
    pub fn is_writer(&self, session: &str) -> bool {
        self.choices.is_writer(session)
    }
}

pub struct Registry {
    store: Reopening<ChoiceStore>,
    pub(super) known: RwLock<Known>,
    /// Held while writing, so that a newer choice is written after an older.
    saving: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Known {
    /// The file has been read.
    pub complete: bool,
    forgotten: HashSet<Digest>,
    /// Each with the number of the revision that made it, which is 0 for one from the file.
    choices: HashMap<Digest, (Choices, u64)>,
    /// Keys of both kinds that the file lacks.
    unsaved: HashSet<Digest>,
    /// Each handoff writer's parent.
    pub writers: HashMap<String, String>,
}

impl Known {
    pub fn is_forgotten(&self, session: &str) -> bool {
        let owner = self.writers.get(session).map_or(session, String::as_str);
        self.forgotten.contains(&key(owner))
    }
}

impl Registry {
    pub fn new(paths: &Paths) -> Self {
        let path = paths.choices();
        let store = Reopening::new(path.clone(), move || ChoiceStore::open(&path));
        Self { store, known: RwLock::default(), saving: Mutex::default() }
    }

    pub(super) fn placement(&self, session: &str) -> Placement {
        let known = self.known.read();
        if known.writers.contains_key(session) || known.is_forgotten(session) {
            Placement::Memory
        } else if known.complete {
            Placement::Disk
        } else {
            Placement::Unknown
        }
    }

    pub fn is_writer(&self, session: &str) -> bool {
        self.known.read().writers.contains_key(session)
    }

    /// `None` if the session has no row.
    pub fn of(&self, session: &str) -> Option<Choices> {
        self.known.read().choices.get(&key(session)).map(|(choices, _)| *choices)
    }

    /// Takes a choice that was made at revision `number`, unless a later one is known.
    pub fn choose(&self, session: &str, choices: Choices, number: u64) {
        let mut known = self.known.write();
        let key = key(session);
        if known.choices.get(&key).is_none_or(|(_, newest)| *newest < number) {
            known.choices.insert(key, (choices, number));
            known.unsaved.insert(key);
        }
    }

    /// Takes the [`key`]s of sessions, and the keys of turns.
    pub fn forget(&self, keys: impl IntoIterator<Item = Digest>) {
        let mut known = self.known.write();
        for key in keys {
            if known.forgotten.insert(key) {
                known.unsaved.insert(key);
            }
        }
    }

    /// Lets go of a deleted file. The next [`sync`](Self::sync) writes all that is known to a new one.
    pub fn close(&self) {
        let _saving = self.saving.lock();
        self.store.close();
        let known = &mut *self.known.write();
        known.unsaved.extend(known.forgotten.iter().chain(known.choices.keys()));
    }

    /// Reads the file if that is still to do, and writes what it lacks.
    pub fn sync(&self) -> Result<(), Fault> {
        let _saving = self.saving.lock();
        if !self.needs_sync() {
            return Ok(());
        }
        self.store.retry(|store| {
            if !self.known.read().complete {
                let rows = store.read()?;
                let mut known = self.known.write();
                known.forgotten.extend(rows.forgotten);
                for (session, choices) in rows.choices {
                    known.choices.entry(session).or_insert((choices, 0));
                }
                known.complete = true;
            }
            let (keys, rows) = self.take_unsaved();
            store.write(&rows).inspect_err(|_| self.known.write().unsaved.extend(keys))
        })
    }

    pub fn read_again(&self) {
        self.known.write().complete = false;
        _ = self.sync();
    }

    pub fn needs_sync(&self) -> bool {
        let known = self.known.read();
        !known.complete || !known.unsaved.is_empty()
    }

    pub fn read_fault(&self) -> Option<Fault> {
        if self.known.read().complete { None } else { self.store.fault() }
    }

    pub fn write_fault(&self) -> Option<Fault> {
        if self.known.read().unsaved.is_empty() { None } else { self.store.fault() }
    }

    fn take_unsaved(&self) -> (HashSet<Digest>, Rows) {
        let mut known = self.known.write();
        let keys = std::mem::take(&mut known.unsaved);
        let rows = Rows {
            forgotten: keys.intersection(&known.forgotten).copied().collect(),
            choices: keys
                .iter()
                .filter_map(|key| Some((*key, known.choices.get(key)?.0)))
                .collect(),
        };
        (keys, rows)
    }
}

/// What stands for a session in the file.
pub fn key(session: &str) -> Digest {
    Digest::of(&[b"session", session.as_bytes()])
}
