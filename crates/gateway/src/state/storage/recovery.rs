//! Writes that may fail while traffic goes on, and making up for them. Every method may block.

use std::sync::Arc;

use conversation::Digest;
use conversation::view::Script;
use engine::catalog::View;
use store::archive::Archive;

use super::Storage;

pub struct Addition {
    pub session: String,
    pub write: Box<Write>,
}

type Write = dyn Fn(&Archive) -> Result<(), store::archive::Error> + Send + Sync;

pub(super) struct Unwritten {
    pub session: String,
    view: Arc<View>,
    script: Arc<Script>,
}

impl Storage {
    /// If the disk fails, the request must still go, so the view waits in memory.
    pub fn add_view(&self, session: String, view: Arc<View>, script: Arc<Script>) {
        if self.checkpoints(|db| db.add_view(&session, &view, &script)).is_err() {
            self.unwritten.lock().push(Unwritten { session, view: view.clone(), script });
        }
        self.catalog.lock().add_view(view);
    }

    pub fn remove_view(&self, key: Digest) {
        self.unwritten.lock().retain(|it| it.view.key() != key);
        _ = self.checkpoints(|db| db.remove(key));
        self.catalog.lock().remove(key);
    }

    pub fn script(&self, key: Digest) -> Option<Arc<Script>> {
        let unwritten = self.unwritten.lock();
        let waiting = unwritten.iter().find(|it| it.view.key() == key).map(|it| it.script.clone());
        drop(unwritten);
        waiting.or_else(|| self.checkpoints(|db| db.text(key)).ok()?)
    }

    /// What fails is tried again later, in its order.
    pub fn add_to_archive(&self, addition: Addition) {
        let behind = !self.owed.lock().is_empty();
        if behind || self.write_archive(&addition.write).is_err() {
            let mut owed = self.owed.lock();
            // Each holds a request in memory, and a session's next addition makes up for its last.
            if owed.len() == MAX_PENDING_WRITES {
                owed.remove(0);
            }
            owed.push(addition.into());
        }
    }

    pub fn needs_recovery(&self) -> bool {
        self.trouble().is_some() || !self.owed.lock().is_empty()
    }

    /// Finds out whether the trouble has passed.
    pub fn recover(&self) {
        self.connect();
        if self.checkpoints.trouble.lock().is_some() {
            let stored = self.checkpoints(|db| {
                db.probe()?;
                let mut unwritten = self.unwritten.lock();
                unwritten
                    .iter()
                    .try_for_each(|it| db.add_view(&it.session, &it.view, &it.script))?;
                unwritten.clear();
                db.catalog()
            });
            let Ok(stored) = stored else { return };
            // A record that could not be read meanwhile has left the catalog.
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
}

const MAX_PENDING_WRITES: usize = 32;

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use config::Paths;
    use parking_lot::Mutex;

    use super::*;

    fn view() -> View {
        let (place, reason) = (Digest::of(&[b"place"]), engine::catalog::Reason::Restore);
        View { place, key: None, serial: 1, checkpoint: None, drop_thinking: true, reason }
    }

    #[test]
    fn a_view_that_could_not_be_read_is_back_once_the_trouble_has_passed() {
        let storage = Storage::open(&Paths::under("unused".as_ref()), false);
        storage.checkpoints(|db| db.add_view("session", &view(), &Script::default())).unwrap();
        storage.checkpoints.note("a passing fault");
        storage.recover();
        assert!(storage.trouble().is_none() && storage.catalog.lock().has_view(&view()));
    }

    #[test]
    fn a_view_that_the_disk_refuses_serves_from_memory_and_is_written_later() {
        let folder = tempfile::tempdir().unwrap();
        let paths = Paths::under(folder.path());
        std::fs::create_dir(paths.database()).unwrap();
        let (storage, view) = (Storage::open(&paths, true), Arc::new(view()));
        storage.add_view("session".into(), view.clone(), Arc::default());
        assert!(storage.trouble().is_some() && storage.script(view.key()).is_some());
        std::fs::remove_dir(paths.database()).unwrap();
        storage.recover();
        assert!(Storage::open(&paths, true).catalog.lock().has_view(&view));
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
        storage.forget_unwritten(Some("forgotten"));
        storage.recover();
        assert!(storage.trouble().is_some());
        full.store(false, SeqCst);
        storage.recover();
        assert_eq!((storage.needs_recovery(), made.lock().clone()), (false, vec!["first", "last"]));
    }
}
