//! The handoff jobs in memory, and loading and saving them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use config::{Paths, routes};
use control::handoff::State;
use host::blocking;
use parking_lot::{Mutex, MutexGuard};
use store::handoffs::Jobs;
use store::{Fault, Reopening};

use super::record::JobRecord;
use crate::state::Core;

pub struct JobList {
    core: Arc<Core>,
    /// The jobs, oldest first. While this lock is held, no conversation is locked and no file is
    /// touched.
    records: Mutex<Vec<JobRecord>>,
    database: Arc<Reopening<Jobs>>,
    /// The jobs as the database has them. `None` until it has been read, and nothing is written
    /// before that.
    stored: tokio::sync::Mutex<Option<HashMap<i64, JobRecord>>>,
    /// Whether `stored` is `Some`, so that a hook need not wait for a write to find out.
    is_loaded: AtomicBool,
}

impl JobList {
    pub fn new(core: Arc<Core>) -> Self {
        let paths = core.paths.clone();
        let database = Arc::new(Reopening::new(paths.handoffs(), move || Jobs::open(&paths)));
        let (records, stored, is_loaded) = Default::default();
        Self { core, records, database, stored, is_loaded }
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

    /// The database's fault, if one keeps the jobs from being stored.
    pub fn fault(&self) -> Option<Fault> {
        self.database.fault()
    }

    /// Reads the stored jobs, unless that is done or has failed. Call this before adding a job.
    pub async fn load(&self) {
        if !self.is_loaded.load(SeqCst) && self.fault().is_none() {
            self.read(&mut *self.stored.lock().await).await;
        }
    }

    /// Stores the jobs that have changed, and the routes that they name. Earlier failures are tried
    /// again.
    pub async fn save(&self) {
        let mut stored = self.stored.lock().await;
        self.read(&mut stored).await;
        let Some(stored) = &mut *stored else { return };
        let current: HashMap<_, _> =
            self.lock().iter().map(|record| (record.job.id, record.for_storing())).collect();
        let changed = current.iter().filter(|(id, record)| stored.get(id) != Some(record));
        let changed = changed.map(|(id, record)| (*id, Some(record.clone())));
        let gone = stored.keys().filter(|id| !current.contains_key(id));
        let changes: Vec<_> = changed.chain(gone.map(|id| (*id, None))).collect();
        if changes.is_empty() && self.fault().is_none() {
            return;
        }
        let (database, paths) = (self.database.clone(), self.core.paths.clone());
        let saved = blocking(move || {
            database.retry(|jobs| {
                for upstream in changes.iter().filter_map(|(_, record)| record.as_ref()?.upstream())
                {
                    routes::save(&paths, upstream)?;
                }
                jobs.update(&changes)
            })
        });
        if saved.await.is_ok() {
            *stored = current;
        }
    }

    async fn read(&self, stored: &mut Option<HashMap<i64, JobRecord>>) {
        if stored.is_some() {
            return;
        }
        let (database, paths) = (self.database.clone(), self.core.paths.clone());
        // The database is not created for a user who has no handoffs.
        let read = blocking(move || {
            if database.exists() {
                database.retry(|jobs| read_with_routes(jobs, &paths))
            } else {
                Ok(Vec::new())
            }
        });
        if let Ok(records) = read.await {
            *stored = Some(records.iter().map(|record| (record.job.id, record.clone())).collect());
            self.adopt(records);
            self.is_loaded.store(true, SeqCst);
        }
    }

    /// Puts the stored jobs before those that were made while they could not be read.
    fn adopt(&self, mut stored: Vec<JobRecord>) {
        let mut records = self.lock();
        let taken_ids = records.iter().map(|record| record.job.id).max().unwrap_or(0);
        stored.retain(|old| {
            let session = &old.job.session;
            let is_replaced = old.job.state == State::Open
                && records.iter().any(|record| record.job.session == *session);
            !is_replaced && !self.core.storage.choices.is_forgotten(session)
        });
        for record in &mut stored {
            record.job.id += taken_ids;
            record.awaits.iter_mut().for_each(|id| *id += taken_ids);
            // The job's writer may still be running, although the gateway that started it has gone.
            if record.job.attempts > 0 {
                self.core.add_own_fork(&record.section_id, record.writer());
            }
            if record.job.state == State::Writing {
                record.job.state = State::Waiting;
            }
        }
        records.splice(..0, stored);
    }
}

fn read_with_routes(jobs: &Jobs, paths: &Paths) -> Result<Vec<JobRecord>, store::Error> {
    let mut records = jobs.all::<JobRecord>()?;
    for request in records.iter_mut().filter_map(|record| record.request.as_mut()) {
        request.upstream = routes::load(paths, &request.route).map(Arc::new);
    }
    Ok(records)
}
