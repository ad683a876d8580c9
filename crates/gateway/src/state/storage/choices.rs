//! The sessions that the user has had forgotten or has turned off. They are held in memory, and
//! written through to `choices.db`.

use std::collections::{HashMap, HashSet};

use config::Paths;
use conversation::{Digest, History};
use parking_lot::{Mutex, RwLock};
use store::choices::{ChoiceStore, Choices, Rows};
use store::{Fault, Reopening};

pub struct UserChoices {
    store: Reopening<ChoiceStore>,
    known: RwLock<Known>,
    /// This lock is held while the file is written, so that an older choice never lands last.
    saving: Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// The file has been read.
    is_loaded: bool,
    /// The keys of forgotten sessions, and of the turns that those had summarised.
    forgotten: HashSet<Digest>,
    /// Each session's choices, with the number of the revision that made them, or 0 if they were
    /// read from the file.
    choices: HashMap<Digest, (Choices, u64)>,
    /// The keys in `forgotten` and `choices` that the file lacks.
    unsaved: HashSet<Digest>,
}

impl UserChoices {
    pub(super) fn open(paths: &Paths) -> Self {
        let path = paths.choices();
        let store = Reopening::new(path.clone(), move || ChoiceStore::open(&path));
        let choices = Self { store, known: RwLock::default(), saving: Mutex::default() };
        _ = choices.sync();
        choices
    }

    /// Whether the user has had this session forgotten. This call does not wait.
    pub fn is_forgotten(&self, session: &str) -> bool {
        self.known.read().forgotten.contains(&key(session))
    }

    /// Whether a history holds a turn that a forgotten session had summarised.
    pub(super) fn has_forgotten_turn(&self, history: &History) -> bool {
        let known = self.known.read();
        // A checkpoint of version 0.1 is anchored to the dialogue alone.
        let mut turns = history.content_turns().iter().chain(history.turns());
        !known.forgotten.is_empty() && turns.any(|turn| known.forgotten.contains(&turn.key))
    }

    pub(super) fn forget_session(&self, session: &str) {
        self.forget_turns([key(session)]);
    }

    pub(super) fn forget_turns(&self, keys: impl IntoIterator<Item = Digest>) {
        let mut known = self.known.write();
        for key in keys {
            if known.forgotten.insert(key) {
                known.unsaved.insert(key);
            }
        }
    }

    /// The choices of a session, or `None` if it has no row.
    pub(super) fn of(&self, session: &str) -> Option<Choices> {
        self.known.read().choices.get(&key(session)).map(|(choices, _)| *choices)
    }

    /// Takes a choice that was made at revision `number`, unless a later one is known.
    pub(super) fn choose(&self, session: &str, choices: Choices, number: u64) {
        let mut known = self.known.write();
        let key = key(session);
        if known.choices.get(&key).is_none_or(|(_, newest)| *newest < number) {
            known.choices.insert(key, (choices, number));
            known.unsaved.insert(key);
        }
    }

    /// Reads the file if it has not been read yet, and writes the rows that it lacks.
    pub(super) fn sync(&self) -> Result<(), Fault> {
        let _saving = self.saving.lock();
        if !self.needs_sync() {
            return Ok(());
        }
        self.store.retry(|store| {
            if !self.is_loaded() {
                let rows = store.read()?;
                let mut known = self.known.write();
                known.forgotten.extend(rows.forgotten);
                for (session, choices) in rows.choices {
                    known.choices.entry(session).or_insert((choices, 0));
                }
                known.is_loaded = true;
            }
            let (keys, rows) = self.take_unsaved();
            store.write(&rows).inspect_err(|_| self.known.write().unsaved.extend(keys))
        })
    }

    /// Takes in the rows that another gateway has added to the file.
    pub(super) fn read_again(&self) {
        self.known.write().is_loaded = false;
        _ = self.sync();
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.known.read().is_loaded
    }

    pub(super) fn needs_sync(&self) -> bool {
        let known = self.known.read();
        !known.is_loaded || !known.unsaved.is_empty()
    }

    /// The fault that has kept the file from being read.
    pub(super) fn read_fault(&self) -> Option<Fault> {
        if self.is_loaded() { None } else { self.store.fault() }
    }

    /// The warning for the user while a choice of theirs cannot be written.
    pub(super) fn problem(&self) -> Option<String> {
        let fault = if self.known.read().unsaved.is_empty() { None } else { self.store.fault() };
        fault.map(|fault| format!("a restart would lose your latest `off` or `forget`: {fault}"))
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

/// The digest that stands for a session in the file, which must name none.
fn key(session: &str) -> Digest {
    Digest::of(&[b"session", session.as_bytes()])
}
