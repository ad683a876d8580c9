//! The jobs in memory, and their way to and from the database.

use std::collections::HashMap;
use std::sync::Arc;

use config::{Paths, routes};
use control::handoff::State;
use parking_lot::{Mutex, MutexGuard};
use store::handoffs::Jobs;
use tokio::sync::OnceCell;

use super::record::JobRecord;
use crate::{Core, blocking};

pub struct JobList {
    core: Arc<Core>,
    /// Oldest first. No conversation's lock is taken, and no file is touched, while this is held.
    records: Mutex<Vec<JobRecord>>,
    /// Why the jobs live in memory only.
    error: Mutex<Option<String>>,
    /// Whether the stored jobs could be read. If not, they must not be overwritten.
    loaded: OnceCell<bool>,
    stored: tokio::sync::Mutex<Stored>,
}

#[derive(Default)]
struct Stored {
    database: Option<Jobs>,
    records: HashMap<i64, JobRecord>,
}

impl JobList {
    pub fn new(core: Arc<Core>) -> Self {
        Self {
            core,
            records: Default::default(),
            error: Default::default(),
            loaded: Default::default(),
            stored: Default::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Vec<JobRecord>> {
        self.records.lock()
    }

    pub fn select(&self, wanted: impl Fn(&JobRecord) -> bool) -> Vec<JobRecord> {
        self.lock().iter().filter(|record| wanted(record)).cloned().collect()
    }

    pub fn update<T>(&self, id: i64, change: impl FnOnce(&mut JobRecord) -> T) -> Option<T> {
        self.lock().iter_mut().find(|record| record.job.id == id).map(change)
    }

    /// Whether the job is still there. After `forget`, its number may be another job's.
    pub fn contains(&self, job: &JobRecord) -> bool {
        self.lock().iter().any(|record| record.section_id == job.section_id)
    }

    pub fn error(&self) -> Option<String> {
        self.error.lock().clone()
    }

    /// Reads the stored jobs, once. Whatever adds a job waits for this first.
    pub async fn load(&self) {
        let load = async || {
            let paths = self.core.paths.clone();
            let read = blocking(move || read_with_routes(&paths)).await;
            let Some(mut records) = self.note_outcome(read) else { return false };
            self.stored.lock().await.records =
                records.iter().map(|record| (record.job.id, record.clone())).collect();
            for record in &mut records {
                // Its writer may have outlived the last gateway.
                if record.job.attempts > 0 {
                    self.core.storage.add_writer(&record.section_id, &record.job.session);
                }
                if record.job.state == State::Writing {
                    record.job.state = State::Waiting;
                }
            }
            *self.lock() = records;
            true
        };
        self.loaded.get_or_init(load).await;
    }

    /// Stores what differs from the database, and the routes that it names.
    pub async fn save(&self) {
        let mut stored = self.stored.lock().await;
        let current: HashMap<_, _> =
            self.lock().iter().map(|record| (record.job.id, record.for_storing())).collect();
        let changed = current.iter().filter(|(id, record)| stored.records.get(id) != Some(record));
        let changed = changed.map(|(id, record)| (*id, Some(record.clone())));
        let gone = stored.records.keys().filter(|id| !current.contains_key(id));
        let changes: Vec<_> = changed.chain(gone.map(|id| (*id, None))).collect();
        if changes.is_empty() || self.loaded.get() != Some(&true) {
            return;
        }
        let (database, paths) = (stored.database.take(), self.core.paths.clone());
        let saved = blocking(move || {
            let mut database = database.map_or_else(|| Jobs::open(&paths), Ok)?;
            for upstream in changes.iter().filter_map(|(_, record)| record.as_ref()?.upstream()) {
                routes::save(&paths, upstream)?;
            }
            database.update(&changes).map(|()| database)
        });
        if let Some(database) = self.note_outcome(saved.await) {
            *stored = Stored { database: Some(database), records: current };
        }
    }

    fn note_outcome<T>(&self, outcome: Result<T, store::Error>) -> Option<T> {
        let error = outcome.as_ref().err().map(|error| {
            format!("handoffs are still written, but a restart loses those that wait: handoffs.db: {error}")
        });
        let before = std::mem::replace(&mut *self.error.lock(), error.clone());
        if let Some(error) = error.filter(|error| before.as_ref() != Some(error)) {
            tracing::warn!("{error}");
        }
        outcome.ok()
    }
}

fn read_with_routes(paths: &Paths) -> Result<Vec<JobRecord>, store::Error> {
    let mut records = Jobs::read::<JobRecord>(paths)?;
    for request in records.iter_mut().filter_map(|record| record.request.as_mut()) {
        request.upstream = routes::load(paths, &request.route).map(Arc::new);
    }
    Ok(records)
}
