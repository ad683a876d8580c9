//! The databases that hold conversation text, and the catalog that is loaded from them. Trouble
//! with them stops new summaries, and never traffic.

use std::path::PathBuf;
use std::sync::Arc;

use config::Paths;
use engine::catalog::Catalog;
use jiff::Timestamp;
use parking_lot::Mutex;
use store::archive::Archive;
use store::checkpoints::Checkpoints;

pub struct Storage {
    pub on_disk: bool,
    pub catalog: Mutex<Catalog>,
    /// Held while messages are indexed, which takes a core and some memory, so one goes at a time.
    pub indexing: Arc<tokio::sync::Mutex<()>>,
    checkpoints: Part<Checkpoints>,
    archive: Part<Archive>,
    /// Additions to the archive that failed, oldest first. Trouble lasts until they succeed.
    owed: Mutex<Vec<Arc<Addition>>>,
    /// Held during a recovery. It has the time of the last.
    pub recovery: Arc<tokio::sync::Mutex<Option<Timestamp>>>,
}

pub struct Addition {
    pub session: String,
    pub write: Box<Write>,
}

type Write = dyn Fn(&Archive) -> Result<(), store::archive::Error> + Send + Sync;

/// One database, opened on demand until that succeeds.
struct Part<T> {
    path: PathBuf,
    open: Mutex<Option<Arc<T>>>,
    trouble: Mutex<Option<String>>,
}

impl Storage {
    pub fn open(paths: &Paths, on_disk: bool) -> Self {
        let storage = Self {
            on_disk,
            catalog: Mutex::default(),
            checkpoints: Part::new(paths.database()),
            archive: Part::new(paths.archive()),
            owed: Mutex::default(),
            indexing: Arc::default(),
            recovery: Arc::default(),
        };
        storage.connect();
        storage
    }

    /// Runs `work` on the checkpoints' database, and notes a failure. It blocks.
    pub fn checkpoints<T>(
        &self,
        work: impl FnOnce(&Checkpoints) -> Result<T, store::Error>,
    ) -> Result<T, String> {
        self.checkpoints.run(work)
    }

    pub fn write_archive<T>(
        &self,
        work: impl FnOnce(&Archive) -> Result<T, store::archive::Error>,
    ) -> Result<T, String> {
        self.archive.run(work)
    }

    /// What fails is tried again later, in its order. It blocks.
    pub fn add_to_archive(&self, addition: Addition) {
        let behind = !self.owed.lock().is_empty();
        if behind || self.write_archive(&addition.write).is_err() {
            let mut owed = self.owed.lock();
            // Each holds a request in memory, and a session's next addition makes up for its last.
            if owed.len() == MOST_OWED {
                owed.remove(0);
            }
            owed.push(addition.into());
        }
    }

    /// For reading, where an error may be the query's fault.
    pub fn archive(&self) -> Result<Arc<Archive>, String> {
        self.archive.get()
    }

    /// Gives up a session's failed additions, or everyone's.
    pub fn forget_owed(&self, session: Option<&str>) {
        self.owed.lock().retain(|owed| session.is_some_and(|session| session != owed.session));
    }

    /// Deletes a session's checkpoints and views, or everyone's. It blocks.
    pub fn forget_checkpoints(&self, session: Option<&str>) -> Result<(), String> {
        self.forget_owed(session);
        let gone = self.checkpoints(|db| db.forget(session))?;
        let mut catalog = self.catalog.lock();
        gone.iter().for_each(|key| catalog.remove(*key));
        Ok(())
    }

    pub fn trouble(&self) -> Option<String> {
        let trouble =
            self.checkpoints.trouble.lock().clone().or(self.archive.trouble.lock().clone());
        trouble.map(|trouble| format!("no new summary is written, and traffic goes on: {trouble}"))
    }

    pub fn needs_recovery(&self) -> bool {
        self.trouble().is_some() || !self.owed.lock().is_empty()
    }

    /// Finds out whether the trouble has passed. It blocks.
    pub fn recover(&self) {
        self.connect();
        if self.checkpoints.trouble.lock().is_some() {
            // A record that could not be read meanwhile has left the catalog.
            let Ok(stored) = self.checkpoints(|db| db.probe().and_then(|()| db.catalog())) else {
                return;
            };
            self.catalog.lock().restore_from(stored);
            *self.checkpoints.trouble.lock() = None;
        }
        let oldest = || self.owed.lock().first().cloned();
        while let Some(addition) = oldest() {
            if self.write_archive(&addition.write).is_err() {
                return;
            }
            self.owed.lock().retain(|owed| !Arc::ptr_eq(owed, &addition));
        }
        if self.archive.get().is_ok() {
            *self.archive.trouble.lock() = None;
        }
    }

    fn connect(&self) {
        self.checkpoints.connect(self.on_disk, |path| {
            let checkpoints = Checkpoints::open(path)?;
            let mut catalog = checkpoints.catalog()?;
            catalog.start_at(Timestamp::now());
            *self.catalog.lock() = catalog;
            Ok::<_, store::Error>(checkpoints)
        });
        self.archive.connect(self.on_disk, Archive::open);
    }
}

impl<T> Part<T> {
    fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default(), trouble: Mutex::default() }
    }

    fn connect<E: ToString>(
        &self,
        on_disk: bool,
        open: impl FnOnce(Option<&std::path::Path>) -> Result<T, E>,
    ) {
        if self.open.lock().is_none() {
            let opened = open(on_disk.then_some(&self.path)).map_err(|error| self.note(error));
            *self.open.lock() = opened.ok().map(Arc::new);
        }
    }

    fn get(&self) -> Result<Arc<T>, String> {
        let open = self.open.lock().clone();
        open.ok_or_else(|| self.trouble.lock().clone().unwrap_or_default())
    }

    fn run<R, E: ToString>(&self, work: impl FnOnce(&T) -> Result<R, E>) -> Result<R, String> {
        work(&*self.get()?).map_err(|error| self.note(error))
    }

    fn note(&self, error: impl ToString) -> String {
        let text = format!("the database {}: {}", self.path.display(), error.to_string());
        if self.trouble.lock().replace(text.clone()).as_ref() != Some(&text) {
            tracing::warn!("{text}");
        }
        text
    }
}

const MOST_OWED: usize = 32;

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn a_view_that_could_not_be_read_is_back_once_the_trouble_has_passed() {
        let storage = Storage::open(&Paths::under("unused".as_ref()), false);
        let place = conversation::Digest::of(&[b"place"]);
        let reason = engine::catalog::Reason::Restore;
        let serial = u64::MAX / 2;
        let view = engine::catalog::View {
            place,
            key: None,
            serial,
            checkpoint: None,
            drop_thinking: true,
            reason,
        };
        storage.checkpoints(|db| db.add_view("session", &view, &Default::default())).unwrap();
        storage.checkpoints.note("a passing fault");
        storage.recover();
        assert_eq!((storage.trouble(), storage.catalog.lock().next_serial()), (None, serial + 1));
    }

    #[test]
    fn failed_additions_are_made_in_order_unless_their_own_session_is_forgotten() {
        let storage = Storage::open(&Paths::under("unused".as_ref()), false);
        let (full, made) = (Arc::new(AtomicBool::new(true)), Arc::new(Mutex::new(Vec::new())));
        for session in ["first", "forgotten", "last"] {
            let (full, made) = (full.clone(), made.clone());
            let write = Box::new(move |_: &Archive| {
                if full.load(SeqCst) {
                    return Err(store::Error::Io(std::io::ErrorKind::StorageFull.into()).into());
                }
                made.lock().push(session);
                Ok(())
            });
            storage.add_to_archive(Addition { session: session.into(), write });
        }
        storage.forget_checkpoints(Some("forgotten")).unwrap();
        storage.recover();
        assert!(storage.trouble().is_some());
        full.store(false, SeqCst);
        storage.recover();
        assert_eq!((storage.needs_recovery(), made.lock().clone()), (false, vec!["first", "last"]));
    }
}
