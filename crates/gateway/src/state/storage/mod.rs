//! Everything that the gateway stores, and the one place that decides where it goes.
//!
//! There are two tiers with the same format: files, and memory. Every write names its session, and
//! goes to memory if storage is off, if the session was forgotten, if it is a handoff writer's, or
//! while the disk fails. So no caller can put forgotten text back on the disk, whatever it had in
//! flight. Where both tiers have a row, the one in memory is the newer.
//!
//! A fault stops new summaries and closes the spending caps, and never stops traffic. What could
//! not be written waits in memory until [`Storage::maintain`] finds that the fault has passed.
//!
//! | File | Its job |
//! |---|---|
//! | `records` | Loading and saving what is known of a conversation. |
//! | `checkpoints` | Summaries and views. |
//! | `originals` | What a secondary gave with its replies, and wants back. |
//! | `archiving` | Storing text in the archive, and having the `worker` index it. |
//! | `backlog` | The archive's writes that are not stored yet. |
//! | `costs` | The ledger, and what counts against the caps. |
//! | `choices` | What was forgotten, and what the user has turned off. |
//! | `erase` | Forgetting and expiry. |
//! | `legacy` | Finding out which history the records of version 0.1 belong to. |
//! | `upkeep` | Moving between the tiers, and recovering from faults. |
//!
//! A method waits for the disk unless it says otherwise. None calls back into its caller, so any
//! lock may be held around one that does not wait. Inside, `writes` is locked before all others
//! but `upgrading`.

mod archiving;
mod backlog;
mod checkpoints;
mod choices;
mod costs;
mod erase;
mod legacy;
mod originals;
mod records;
mod upkeep;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use config::Paths;
use conversation::{ConversationId, Digest};
use engine::catalog::Catalog;
use jiff::Timestamp;
use parking_lot::Mutex;
use store::archive::Archive;
use store::checkpoints::Checkpoints;
use store::{Fault, Reopening};
use tokio_util::task::TaskTracker;

pub use erase::Kept;
pub use records::{Revision, Stored};

pub struct Storage {
    /// The heads of the checkpoints and views in both tiers.
    pub catalog: Mutex<Catalog>,
    /// The setting `storage.enabled`.
    on_disk: AtomicBool,
    /// Another gateway may have the files open, and may forget a session behind this one's back.
    has_successor: AtomicBool,
    disk: Tier,
    memory: Tier,
    choices: choices::Registry,
    costs: costs::Costs,
    /// Held from the choice of a tier to the end of the write.
    writes: Mutex<Writes>,
    backlog: backlog::Backlog,
    is_indexing_queued: AtomicBool,
    /// Conversations whose stored record is damaged.
    damaged: Mutex<HashSet<ConversationId>>,
    /// Held while old records are upgraded, so that no request finds that half done.
    upgrading: Mutex<()>,
    schedule: Mutex<upkeep::Schedule>,
    worker: worker::Worker,
}

struct Tier {
    checkpoints: Reopening<Checkpoints>,
    archive: Reopening<Archive>,
}

#[derive(Default)]
struct Writes {
    /// The sessions that have rows in memory.
    in_memory: HashSet<String>,
    /// Those among them whose rows are there only because the disk failed.
    displaced: HashSet<String>,
    /// Records whose update or removal the disk has not taken.
    stale: HashSet<Digest>,
    /// The last revision number that was handed out by a load.
    last_load: u64,
    /// The revision number of each conversation's stored record.
    saved: HashMap<ConversationId, u64>,
    /// A digest of each record as it was last written, without its clock.
    written: HashMap<ConversationId, Digest>,
    /// For a forgotten session, the first revision number that may be stored.
    forgotten_at: HashMap<String, u64>,
}

/// Where a session's text belongs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    Disk,
    Memory,
    /// What was forgotten cannot be read now, so nothing may reach the disk yet.
    Unknown,
}

impl Storage {
    /// It opens whatever state the files are in. Queued work counts as a task of `background`.
    pub fn open(
        paths: &Paths,
        on_disk: bool,
        now: Timestamp,
        background: TaskTracker,
    ) -> Arc<Self> {
        let storage = Arc::new_cyclic(|storage: &Weak<Self>| Self {
            catalog: Mutex::default(),
            on_disk: AtomicBool::new(on_disk),
            has_successor: AtomicBool::new(false),
            disk: Tier::new(Some(paths)),
            memory: Tier::new(None),
            choices: choices::Registry::new(paths),
            costs: costs::Costs::new(paths),
            writes: Mutex::default(),
            backlog: backlog::Backlog::new(background.clone(), {
                let storage = storage.clone();
                move |session, batch| {
                    storage.upgrade().map_or_else(Vec::new, |it| it.store_batch(session, batch))
                }
            }),
            is_indexing_queued: AtomicBool::new(false),
            damaged: Mutex::default(),
            upgrading: Mutex::default(),
            schedule: Mutex::new(upkeep::Schedule::new(now)),
            worker: worker::Worker::start(storage.clone(), background),
        });
        storage.catalog.lock().start_at(now);
        storage.connect();
        storage
    }

    /// The fault that stops new summaries, if there is one. It does not wait.
    pub fn fault(&self) -> Option<Fault> {
        let of_disk = || self.disk.fault().filter(|_| self.is_on_disk());
        self.choices.read_fault().or_else(of_disk).or_else(|| self.memory.fault())
    }

    /// [`Self::fault`] as the user is told it.
    pub fn fault_notice(&self) -> Option<String> {
        self.fault().map(|fault| format!("no new summary is written, and traffic goes on: {fault}"))
    }

    /// All that needs the user's attention. It does not wait.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.fault_notice());
        problems.extend(
            self.choices.write_fault().map(|fault| {
                format!("a restart would lose your latest `off` or `forget`: {fault}")
            }),
        );
        problems.extend(self.costs.error().map(|error| {
            format!("costs are not being recorded, so nothing with a daily cap runs: {error}")
        }));
        problems.extend(self.damaged.lock().iter().map(|id| {
            let session = &id.session;
            format!(
                "session {session:.8} is not summarised, because its stored record is damaged; \
                 after `pauseless forget {session:.8}` it goes on without that record"
            )
        }));
        problems
    }

    /// Whether new text is kept on the disk. It does not wait.
    pub fn is_on_disk(&self) -> bool {
        self.on_disk.load(SeqCst)
    }

    fn placement(&self, session: &str) -> Placement {
        if self.has_successor.load(SeqCst) {
            self.choices.read_again();
        }
        if self.is_on_disk() { self.choices.placement(session) } else { Placement::Memory }
    }

    /// The tiers that can hold anything, the newer first.
    fn tiers(&self) -> impl Iterator<Item = &Tier> {
        [&self.memory, &self.disk].into_iter().filter(|tier| tier.exists())
    }

    /// The first row that `read` finds. With storage off, a failing disk counts as empty.
    fn find<T>(
        &self,
        read: impl Fn(&Checkpoints) -> Result<Option<T>, store::Error>,
    ) -> Result<Option<T>, Fault> {
        if self.memory.checkpoints.exists()
            && let Some(found) = self.memory.checkpoints.run(&read)?
        {
            return Ok(Some(found));
        }
        if self.is_on_disk() {
            return self.disk.checkpoints.run(read);
        }
        Ok(self.disk.checkpoints.opened().and_then(|disk| read(&disk).ok().flatten()))
    }

    /// Writes to the session's tier, or to memory if that is the disk and the disk fails.
    fn write(
        &self,
        writes: &mut Writes,
        session: &str,
        write: impl Fn(&Checkpoints) -> Result<(), store::Error>,
    ) -> Result<(), Fault> {
        let placement = self.placement(session);
        if placement == Placement::Disk
            && self.disk.checkpoints.fault().is_none()
            && self.move_to_disk(writes, session).is_ok()
            && self.disk.checkpoints.run(&write).is_ok()
        {
            return Ok(());
        }
        tracing::debug!(session, ?placement, "writing to memory");
        writes.in_memory.insert(session.to_owned());
        if placement != Placement::Memory {
            writes.displaced.insert(session.to_owned());
        }
        self.memory.checkpoints.run(write)
    }
}

impl Tier {
    /// In memory for `None`.
    fn new(paths: Option<&Paths>) -> Self {
        let (checkpoints, archive) = (paths.map(Paths::database), paths.map(Paths::archive));
        Self {
            checkpoints: Reopening::new(checkpoints.clone().unwrap_or_default(), move || {
                Checkpoints::open(checkpoints.as_deref())
            }),
            archive: Reopening::new(archive.clone().unwrap_or_default(), move || {
                Ok(Archive::open(archive.as_deref())?)
            }),
        }
    }

    fn exists(&self) -> bool {
        self.checkpoints.exists() || self.archive.exists()
    }

    fn fault(&self) -> Option<Fault> {
        self.checkpoints.fault().or_else(|| self.archive.fault())
    }
}

#[cfg(test)]
mod tests;
