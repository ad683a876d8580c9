//! A database that may fail to open or to work, and is tried again until it does.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::Error;

/// A failure of one database.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the database {}: {cause}", path.display())]
pub struct Fault {
    pub path: PathBuf,
    pub cause: Arc<Error>,
}

/// Opens at its first use. After a failure it keeps the [`Fault`] until a [`retry`](Self::retry)
/// succeeds, and only `retry` tries again to open it.
pub struct Reopening<T> {
    path: PathBuf,
    open: Box<dyn Fn() -> Result<T, Error> + Send + Sync>,
    /// This lock is held while opening, so that reading `database` and `fault` never waits for the
    /// disk.
    opening: Mutex<()>,
    database: OnceLock<Arc<T>>,
    fault: Mutex<Option<Fault>>,
}

impl<T> Reopening<T> {
    /// `path` names the database in faults.
    pub fn new(path: PathBuf, open: impl Fn() -> Result<T, Error> + Send + Sync + 'static) -> Self {
        Self {
            path,
            open: Box::new(open),
            opening: Mutex::default(),
            database: OnceLock::new(),
            fault: Mutex::default(),
        }
    }

    /// Whether it is open, or has a file that could be opened.
    pub fn exists(&self) -> bool {
        self.opened().is_some() || self.path.exists()
    }

    /// The database if it is open. It never waits for the disk.
    pub fn opened(&self) -> Option<Arc<T>> {
        self.database.get().cloned()
    }

    /// The last failure, unless a retry has succeeded since. It never waits for the disk.
    pub fn fault(&self) -> Option<Fault> {
        self.fault.lock().clone()
    }

    /// The database, for work whose failure says nothing of its health, such as a user's query.
    pub fn get(&self) -> Result<Arc<T>, Fault> {
        match (self.opened(), self.fault()) {
            (Some(database), _) => Ok(database),
            (None, Some(fault)) => Err(fault),
            (None, None) => self.connect(),
        }
    }

    /// Runs `work`, and keeps its failure as the fault.
    pub fn run<R, E: Into<Error>>(
        &self,
        work: impl FnOnce(&T) -> Result<R, E>,
    ) -> Result<R, Fault> {
        work(&*self.get()?).map_err(|error| match error.into() {
            // One unreadable row is no fault of the database, and no retry would mend it.
            error @ Error::Record(_) => Fault { path: self.path.clone(), cause: Arc::new(error) },
            error => self.note(error),
        })
    }

    /// Opens the database if need be and runs `work`, whose success ends the fault.
    pub fn retry<R, E: Into<Error>>(
        &self,
        work: impl FnOnce(&T) -> Result<R, E>,
    ) -> Result<R, Fault> {
        let result = work(&*self.connect()?).map_err(|error| self.note(error.into()))?;
        if self.fault.lock().take().is_some() {
            tracing::info!("the database {} works again", self.path.display());
        }
        Ok(result)
    }

    fn connect(&self) -> Result<Arc<T>, Fault> {
        let _opening = self.opening.lock();
        if let Some(database) = self.opened() {
            return Ok(database);
        }
        let database = Arc::new((self.open)().map_err(|error| self.note(error))?);
        Ok(self.database.get_or_init(|| database).clone())
    }

    fn note(&self, error: Error) -> Fault {
        let fault = Fault { path: self.path.clone(), cause: Arc::new(error) };
        let before = self.fault.lock().replace(fault.clone());
        if before.is_none_or(|before| before.to_string() != fault.to_string()) {
            tracing::warn!("{fault}");
        }
        fault
    }
}
