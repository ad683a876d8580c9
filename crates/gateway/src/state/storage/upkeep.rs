//! Moving sessions between the tiers, recovering from faults, and knowing when either is due.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use conversation::ConversationId;
use jiff::Timestamp;
use store::Fault;
use store::checkpoints::{Checkpoints, OnConflict};

use super::{Placement, Storage, Writes};

pub struct Schedule {
    next_expiry: Timestamp,
    /// The limits at the last call of `maintain`.
    limits: Option<config::Storage>,
    last_recovery: Option<Timestamp>,
    recovering: bool,
}

impl Schedule {
    pub fn new(now: Timestamp) -> Self {
        Self {
            next_expiry: now + FIRST_EXPIRY_DELAY,
            limits: None,
            last_recovery: None,
            recovering: false,
        }
    }
}

impl Storage {
    /// Follows `storage.enabled`, at once. The `live` sessions take their summaries, views and
    /// archived messages along. It does not wait.
    pub fn set_on_disk(&self, on_disk: bool, live: impl FnOnce() -> Vec<ConversationId>) {
        if self.on_disk.swap(on_disk, SeqCst) != on_disk {
            tracing::info!(on_disk, "storage was switched");
            for id in live().iter().filter(|id| id.agent.is_none()) {
                self.relocate_later(&id.session);
            }
            self.index_later();
        }
    }

    /// Queues the recovery and the expiry that are due, and returns when to call it again at the
    /// latest. Nothing of the `live` conversations expires. It does not wait.
    pub fn maintain(
        &self,
        now: Timestamp,
        limits: &config::Storage,
        live: impl FnOnce() -> Vec<ConversationId>,
    ) -> Timestamp {
        let needs_recovery = self.needs_recovery();
        let mut schedule = self.schedule.lock();
        // The clock may have been set back.
        let is_rested = |last| now.duration_since(last).unsigned_abs() >= RECOVERY_INTERVAL;
        if needs_recovery && !schedule.recovering && schedule.last_recovery.is_none_or(is_rested) {
            schedule.last_recovery = Some(now);
            schedule.recovering = true;
            self.worker.queue(|storage| {
                storage.schedule.lock().recovering = false;
                storage.recover();
            });
        }
        // The user has just agreed to what a lower limit deletes.
        let before = schedule.limits.replace(limits.clone());
        let is_lower = before
            .is_some_and(|before| limits.keep < before.keep || limits.max_size < before.max_size);
        // A short time is looked at more often, so that text does not outlast it by much.
        let latest = now + (limits.keep.0 / 10).clamp(FIRST_EXPIRY_DELAY, MAX_EXPIRY_INTERVAL);
        let expires = is_lower || schedule.next_expiry <= now || schedule.next_expiry > latest;
        if expires {
            schedule.next_expiry = latest;
        }
        let next_expiry = schedule.next_expiry;
        drop(schedule);
        if expires {
            let (limits, live) = (limits.clone(), live());
            self.worker.queue(move |storage| storage.expire(now, &limits, &live));
        }
        if needs_recovery { next_expiry.min(now + RECOVERY_INTERVAL) } else { next_expiry }
    }

    /// Flushes, before a successor may open the files. Work in flight can still be stored.
    pub fn close(&self) {
        self.flush();
        self.has_successor.store(true, SeqCst);
    }

    /// Tries to write the text, choices, records and costs that wait in memory.
    pub fn flush(&self) {
        _ = self.choices.sync();
        self.backlog.flush();
        _ = self.recover_checkpoints();
        _ = self.sync_ledger();
    }

    /// Starts new files in place of those that went with the data folder. The `live` sessions keep
    /// their summaries and archived messages, and every session keeps its `off` and `forget`.
    pub fn replace_deleted_files(&self, live: &[ConversationId]) {
        let sessions = || live.iter().filter(|id| id.agent.is_none()).map(|id| &*id.session);
        self.backlog.wait(|_| true);
        let mut writes = self.writes.lock();
        writes.written.clear();
        for session in sessions() {
            _ = self.copy_to_memory(&mut writes, session);
            _ = self.copy_archive_to_memory(session);
        }
        self.disk.checkpoints.close();
        self.disk.archive.close();
        self.costs.ledger.close();
        self.choices.close();
        self.connect();
        drop(writes);
        sessions().for_each(|session| self.relocate_later(session));
    }

    /// Opens the files: all with storage on, and with it off those that are left from before.
    pub(super) fn connect(&self) {
        _ = self.choices.sync();
        _ = self.sync_ledger();
        if self.is_on_disk() || self.disk.exists() {
            _ = self.disk.checkpoints.run(|db| self.load_catalog(db));
            _ = self.disk.archive.get();
            self.index_later();
        }
    }

    /// Queues bringing a session's rows to its tier, if the other may have some.
    pub(super) fn relocate_later(&self, session: &str) {
        let other = if self.is_on_disk() { &self.memory } else { &self.disk };
        if other.checkpoints.opened().is_some() || other.archive.opened().is_some() {
            self.backlog.relocate(session);
        }
    }

    pub(super) fn relocate(&self, session: &str) -> Result<(), Fault> {
        match self.placement(session) {
            Placement::Disk => {
                self.move_to_disk(&mut self.writes.lock(), session)?;
                if let Some(memory) = self.memory.archive.opened()
                    && self.disk.archive.run(|disk| disk.copy_from(&memory, session))?
                {
                    self.memory.archive.run(|memory| memory.forget(&[session]))?;
                }
            }
            // What is on the disk stays there until it expires or the user deletes it.
            Placement::Memory if !self.is_forgotten(session) => {
                self.copy_to_memory(&mut self.writes.lock(), session)?;
                self.copy_archive_to_memory(session)?;
            }
            Placement::Memory | Placement::Unknown => {}
        }
        Ok(())
    }

    /// The session's placement must be the disk.
    pub(super) fn move_to_disk(&self, writes: &mut Writes, session: &str) -> Result<(), Fault> {
        if writes.in_memory.contains(session) {
            let memory = self.memory.checkpoints.get()?;
            writes.displaced.insert(session.to_owned());
            self.disk
                .checkpoints
                .run(|disk| disk.copy_from(&memory, session, OnConflict::Replace))?;
            self.memory.checkpoints.run(|memory| memory.forget(Some(session)))?;
            writes.in_memory.remove(session);
            writes.displaced.remove(session);
        }
        Ok(())
    }

    pub(super) fn copy_to_memory(&self, writes: &mut Writes, session: &str) -> Result<(), Fault> {
        let Some(disk) = self.disk.checkpoints.opened() else { return Ok(()) };
        let memory = self.memory.checkpoints.get()?;
        writes.in_memory.insert(session.to_owned());
        // A failure is the disk's, which with storage off stops nothing.
        self.disk.checkpoints.run(|_| memory.copy_from(&disk, session, OnConflict::Keep))
    }

    fn copy_archive_to_memory(&self, session: &str) -> Result<(), Fault> {
        let Some(disk) = self.disk.archive.opened() else { return Ok(()) };
        self.memory.archive.run(|memory| memory.copy_from(&disk, session)).map(drop)
    }

    fn needs_recovery(&self) -> bool {
        self.disk.fault().is_some()
            || self.memory.fault().is_some()
            || self.choices.needs_sync()
            || self.costs.error().is_some()
            || !self.backlog.failed().is_empty()
    }

    pub(super) fn recover(&self) {
        for tier in [&self.disk, &self.memory] {
            if tier.archive.opened().is_none() && tier.archive.fault().is_some() {
                _ = tier.archive.retry(|_| Ok::<_, store::Error>(()));
            }
        }
        self.flush();
        // The archive's fault lasts until the writes that it refused have succeeded.
        if self.backlog.failed().is_empty() {
            for tier in self.tiers().filter(|tier| tier.archive.fault().is_some()) {
                _ = tier.archive.retry(|archive| archive.size());
            }
        }
    }

    fn recover_checkpoints(&self) -> Result<(), Fault> {
        let mut writes = self.writes.lock();
        for tier in [&self.memory, &self.disk] {
            if tier.checkpoints.fault().is_some() {
                tier.checkpoints.retry(|db| {
                    db.probe()?;
                    writes.stale.iter().try_for_each(|key| self.follow_catalog(db, *key))?;
                    // A record that could not be read meanwhile has left the catalog.
                    self.load_catalog(db)
                })?;
            }
        }
        writes.stale.clear();
        for session in writes.displaced.clone() {
            match self.placement(&session) {
                Placement::Disk => self.move_to_disk(&mut writes, &session)?,
                Placement::Memory => _ = writes.displaced.remove(&session),
                Placement::Unknown => {}
            }
        }
        Ok(())
    }

    fn load_catalog(&self, db: &Checkpoints) -> Result<(), store::Error> {
        let stored = db.catalog()?;
        self.catalog.lock().restore_from(stored);
        Ok(())
    }
}

const RECOVERY_INTERVAL: Duration = Duration::from_secs(10);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(3_600);
/// How long a restarted gateway waits for open sessions to call in.
const FIRST_EXPIRY_DELAY: Duration = Duration::from_secs(60);
