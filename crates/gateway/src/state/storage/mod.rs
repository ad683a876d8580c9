//! The databases that hold conversation text, and the catalog that is loaded from them. Trouble
//! with them stops new summaries, and never traffic.

mod erase;
mod recovery;

use std::path::PathBuf;
use std::sync::Arc;

use config::Paths;
use engine::catalog::Catalog;
use jiff::Timestamp;
use parking_lot::Mutex;
use store::archive::Archive;
use store::checkpoints::Checkpoints;

pub use recovery::Addition;
use recovery::Unwritten;

pub struct Storage {
    pub on_disk: bool,
    pub catalog: Mutex<Catalog>,
    /// Held while messages are indexed, which takes a core and some memory, so one goes at a time.
    indexing: tokio::sync::Mutex<()>,
    checkpoints: Part<Checkpoints>,
    archive: Part<Archive>,
    /// Additions to the archive that failed, oldest first. Trouble lasts until they succeed.
    owed: Mutex<Vec<Arc<Addition>>>,
    /// Views that are in use and that the database has not taken.
    unwritten: Mutex<Vec<Unwritten>>,
    /// Held during a recovery. It has the time of the last.
    pub recovery: Arc<tokio::sync::Mutex<Option<Timestamp>>>,
}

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
            unwritten: Mutex::default(),
            indexing: Default::default(),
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

    /// Runs work that may index messages: off the relay, alone, and giving way to other threads.
    pub async fn gently(self: Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let _alone = self.indexing.lock().await;
        let storage = self.clone();
        crate::blocking(move || host::resources::at_low_priority(|| work(&storage))).await;
    }

    /// For reading, where an error may be the query's fault.
    pub fn archive(&self) -> Result<Arc<Archive>, String> {
        self.archive.get()
    }

    /// Copies the summaries and views that these sessions use from `other`. It blocks.
    pub fn take_over(&self, other: &Self, sessions: &[String]) -> Result<(), String> {
        let source = other.checkpoints.get()?;
        let stored = self.checkpoints(|db| {
            sessions.iter().try_for_each(|session| db.copy_from(&source, session))?;
            db.catalog()
        })?;
        self.catalog.lock().restore_from(stored);
        Ok(())
    }

    pub fn trouble(&self) -> Option<String> {
        let trouble =
            self.checkpoints.trouble.lock().clone().or(self.archive.trouble.lock().clone());
        trouble.map(|trouble| format!("no new summary is written, and traffic goes on: {trouble}"))
    }

    fn connect(&self) {
        self.checkpoints.connect(self.on_disk, |path| {
            let checkpoints = Checkpoints::open(path)?;
            let stored = checkpoints.catalog()?;
            let mut catalog = self.catalog.lock();
            catalog.restore_from(stored);
            catalog.start_at(Timestamp::now());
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
