//! The two tiers of `pauseless.db`, in which records, checkpoints and originals each have tables.

use std::sync::Arc;

use config::Paths;
use conversation::Digest;
use parking_lot::Mutex;
use store::Fault;
use store::checkpoints::Checkpoints as Tables;

use super::placement::Placement;
use super::tiers::{Tier, Tiers};

pub struct Database {
    tiers: Tiers<Tables>,
    placement: Arc<Placement>,
    /// This lock is held from the choice of a tier to the end of the write. A deletion takes it
    /// too, and so finds every row whose tier was chosen before its session was forgotten.
    writing: Mutex<()>,
}

type Outcome<T> = Result<T, store::Error>;

impl Database {
    pub fn new(paths: &Paths, placement: Arc<Placement>) -> Self {
        let tiers = Tiers::new(paths.database(), Tables::open);
        Self { tiers, placement, writing: Mutex::default() }
    }

    /// The tiers, for reading and maintenance. A session's rows are written with [`Self::write`].
    pub fn tiers(&self) -> &Tiers<Tables> {
        &self.tiers
    }

    /// Whether the file is read at the start: always with storage on, and otherwise if it exists.
    pub fn has_file(&self) -> bool {
        self.placement.uses_disk() || self.tiers.disk.exists()
    }

    pub fn fault(&self) -> Option<Fault> {
        self.tiers.fault(self.placement.uses_disk())
    }

    /// The first row that `read` finds. With storage off, a failing disk counts as empty.
    pub fn find<T>(
        &self,
        read: impl Fn(&Tables) -> Outcome<Option<T>>,
    ) -> Result<Option<T>, Fault> {
        if self.tiers.memory.exists()
            && let Some(found) = self.tiers.memory.run(&read)?
        {
            return Ok(Some(found));
        }
        if self.placement.uses_disk() {
            return self.tiers.disk.run(read);
        }
        Ok(self.tiers.disk.opened().and_then(|disk| read(&disk).ok().flatten()))
    }

    /// Reads from the disk alone. `None` if storage is off or the disk fails.
    pub fn read_disk<T>(&self, read: impl FnOnce(&Tables) -> Outcome<T>) -> Option<T> {
        let disk = if self.placement.uses_disk() { self.tiers.disk.opened() } else { None };
        read(&*disk?).ok()
    }

    /// Writes to the session's tier, and returns whether the write was made.
    pub fn write(&self, session: &str, write: impl Fn(&Tables) -> Outcome<()>) -> bool {
        let _writing = self.writing.lock();
        self.write_to_own_tier(session, write)
    }

    /// Writes to the session's tier, or to memory if that fails. It is for rows that a request
    /// needs now, and that no later write replaces, since a row in memory hides one on the disk.
    pub fn write_anywhere(
        &self,
        session: &str,
        write: impl Fn(&Tables) -> Outcome<()>,
    ) -> Result<(), Fault> {
        let _writing = self.writing.lock();
        if self.write_to_own_tier(session, &write) { Ok(()) } else { self.tiers.memory.run(write) }
    }

    /// Changes existing rows in each tier, and returns whether every tier took the change.
    pub fn update(&self, update: impl Fn(&Tables) -> Outcome<()>) -> bool {
        let _writing = self.writing.lock();
        self.tiers.existing().filter(|tier| tier.run(&update).is_err()).count() == 0
    }

    /// Deletes the rows of one session, or of all, from a tier. Returns the keys of the checkpoints
    /// and views that are now in neither tier.
    pub fn delete(&self, tier: Tier, session: Option<&str>) -> Result<Vec<Digest>, Fault> {
        let _writing = self.writing.lock();
        if !self.tiers.get(tier).exists() {
            return Ok(Vec::new());
        }
        let mut keys = self.tiers.get(tier).run(|db| db.forget(session))?;
        for db in self.tiers.existing().filter_map(|tier| tier.opened()) {
            keys.retain(|key| !db.contains(*key).unwrap_or(false));
        }
        Ok(keys)
    }

    fn write_to_own_tier(&self, session: &str, write: impl Fn(&Tables) -> Outcome<()>) -> bool {
        let Some(tier) = self.placement.tier_for_write(session) else { return false };
        let database = self.tiers.get(tier);
        // A failing disk may be slow to fail, so it is left alone until it has recovered.
        (tier == Tier::Memory || database.fault().is_none()) && database.run(write).is_ok()
    }
}
