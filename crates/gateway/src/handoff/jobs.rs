//! The jobs in memory, and their way to and from the database.

use std::collections::HashMap;
use std::path::PathBuf;

use config::Paths;
use control::handoff::{Job, Secrets, State, Variables};
use conversation::Digest;
use handoff::ClientProcess;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use store::handoffs::Jobs;
use tokio::sync::{Notify, OnceCell};

use super::access::LastRequest;
use crate::blocking;

#[derive(Default)]
pub struct Handoffs {
    /// Oldest first. No conversation's lock is taken while this one is held.
    pub(super) jobs: Mutex<Vec<Entry>>,
    pub(super) wake_watch: Notify,
    pub(super) wake_writer: Notify,
    /// Why the jobs live in memory only.
    pub(super) trouble: Mutex<Option<String>>,
    /// Whether the stored jobs could be read. If not, they must not be overwritten.
    loaded: OnceCell<bool>,
    stored: tokio::sync::Mutex<Stored>,
}

#[derive(Default)]
struct Stored {
    database: Option<Jobs>,
    entries: HashMap<i64, Entry>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Entry {
    #[serde(flatten)]
    pub job: Job,
    /// The id of its section in the file, and of its writer's session.
    pub mark: String,
    pub transcript: Option<PathBuf>,
    pub client: Option<ClientProcess>,
    pub variables: Variables,
    pub attended: bool,
    /// Since the client was last started.
    pub prompts: u32,
    pub request: Option<LastRequest>,
    /// The history that an earlier job of the same session stands for.
    pub covered: Option<Digest>,
    pub ended: Timestamp,
    /// The session is known to deserve a handoff.
    pub judged: bool,
    /// The user asked for it.
    pub forced: bool,
    /// The jobs that this session was told of at its start, and has not had the sections of.
    pub awaits: Vec<i64>,
    #[serde(skip)]
    pub live: Live,
}

/// What is never stored. After a restart a job is due at once.
#[derive(Clone, Default, PartialEq)]
pub struct Live {
    pub secrets: Secrets,
    pub not_before: Option<Timestamp>,
    pub stored_login_refused: bool,
}

impl Entry {
    pub fn is_open_for(&self, session: &str) -> bool {
        self.job.state == State::Open && self.job.session == session
    }

    pub fn set(&mut self, state: State, note: Option<String>, now: Timestamp) {
        (self.job.state, self.job.note, self.job.updated) = (state, note, now);
        if state.is_final() {
            self.live = Live::default();
        }
    }

    pub fn close(&mut self, now: Timestamp) {
        self.ended = now;
        self.set(State::Waiting, None, now);
    }

    pub fn has_news(&self) -> bool {
        self.request.as_ref().is_some_and(|request| Some(request.end) != self.covered)
    }

    fn for_storing(&self) -> Self {
        let job = Job { task: None, ..self.job.clone() };
        Self { job, live: Live::default(), ..self.clone() }
    }
}

/// The session's open job, which is added if it has none.
pub fn open<'a>(jobs: &'a mut Vec<Entry>, session: &str) -> &'a mut Entry {
    if let Some(index) = jobs.iter().position(|entry| entry.is_open_for(session)) {
        return &mut jobs[index];
    }
    // So a hook that comes after the end, or an exit after `handoff write`, writes no second one.
    let earlier = jobs.iter().rfind(|entry| entry.job.session == session && entry.has_news());
    let covered = earlier.and_then(|entry| Some(entry.request.as_ref()?.end));
    let id = jobs.last().map_or(1, |last| last.job.id + 1);
    let job = Job { id, session: session.to_owned(), ..Job::default() };
    jobs.push_mut(Entry { job, covered, mark: handoff::new_id(), ..Entry::default() })
}

impl Handoffs {
    /// Reads the stored jobs, once. Whatever adds a job waits for this first.
    pub(super) async fn load(&self, paths: &Paths) {
        let load = async || {
            let paths = paths.clone();
            let read = blocking(move || Jobs::read::<Entry>(&paths)).await;
            let Some(mut jobs) = self.heed(read) else { return false };
            self.stored.lock().await.entries =
                jobs.iter().map(|it| (it.job.id, it.clone())).collect();
            for entry in jobs.iter_mut().filter(|entry| entry.job.state == State::Writing) {
                entry.job.state = State::Waiting;
            }
            *self.jobs.lock() = jobs;
            true
        };
        self.loaded.get_or_init(load).await;
    }

    pub(super) fn select(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.jobs.lock().iter().filter(|entry| wanted(entry)).cloned().collect()
    }

    pub(super) fn change<T>(&self, id: i64, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.jobs.lock().iter_mut().find(|entry| entry.job.id == id).map(change)
    }

    /// Stores what differs from the database.
    pub(super) async fn save(&self, paths: &Paths) {
        let mut stored = self.stored.lock().await;
        let now: HashMap<_, _> =
            self.jobs.lock().iter().map(|entry| (entry.job.id, entry.for_storing())).collect();
        let changed = now.iter().filter(|(id, entry)| stored.entries.get(id) != Some(entry));
        let gone = stored.entries.keys().filter(|id| !now.contains_key(id)).map(|id| (*id, None));
        let changes: Vec<_> = changed.map(|(id, it)| (*id, Some(it.clone()))).chain(gone).collect();
        if changes.is_empty() || self.loaded.get() != Some(&true) {
            return;
        }
        let (database, paths) = (stored.database.take(), paths.clone());
        let saved = blocking(move || {
            let mut database = database.map_or_else(|| Jobs::open(&paths), Ok)?;
            database.update(&changes).map(|()| database)
        });
        if let Some(database) = self.heed(saved.await) {
            *stored = Stored { database: Some(database), entries: now };
        }
    }

    fn heed<T>(&self, outcome: Result<T, store::Error>) -> Option<T> {
        let trouble = outcome.as_ref().err().map(|error| {
            format!("handoffs are still written, but a restart loses those that wait: handoffs.db: {error}")
        });
        let before = std::mem::replace(&mut *self.trouble.lock(), trouble.clone());
        if let Some(trouble) = trouble.filter(|trouble| before.as_ref() != Some(trouble)) {
            tracing::warn!("{trouble}");
        }
        outcome.ok()
    }
}
