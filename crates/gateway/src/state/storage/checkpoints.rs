//! Checkpoints and views: their texts in the database, and their heads in the catalog.
//!
//! Storing a new checkpoint or view does not add it to the catalog. The state machine does that.

use std::collections::HashSet;
use std::sync::Arc;

use conversation::Digest;
use conversation::view::{InsertedMessages, Summary};
use engine::catalog::{Catalog, Checkpoint, View};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use store::Fault;
use store::checkpoints::Checkpoints as Tables;

use super::choices::UserChoices;
use super::database::Database;
use super::tiers::Tier;

pub struct Checkpoints {
    database: Arc<Database>,
    choices: Arc<UserChoices>,
    /// The heads of the checkpoints and views in both tiers.
    catalog: Mutex<Catalog>,
    /// The keys whose change in the catalog a failing database has not taken yet.
    unsynced: Mutex<HashSet<Digest>>,
}

impl Checkpoints {
    pub(super) fn open(database: Arc<Database>, choices: Arc<UserChoices>, now: Timestamp) -> Self {
        let stored = database.has_file().then(|| database.tiers().disk.run(|db| db.catalog()));
        let mut catalog = stored.and_then(Result::ok).unwrap_or_default();
        catalog.start_at(now);
        Self { database, choices, catalog: Mutex::new(catalog), unsynced: Mutex::default() }
    }

    /// Locks the catalog. No one holds this lock while waiting for the disk.
    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock()
    }

    /// Stores a checkpoint. If the disk fails, the checkpoint serves from memory.
    pub fn add_checkpoint(
        &self,
        session: &str,
        head: &Checkpoint,
        summary: &Summary,
    ) -> Result<(), Fault> {
        self.database.write_anywhere(session, |db| db.add_checkpoint(session, head, summary))?;
        if self.choices.is_forgotten(session) {
            self.choices.forget_turns([head.source.anchor]);
        }
        Ok(())
    }

    /// Stores a view. If the disk fails, the request must still go, so the view serves from memory.
    pub fn add_view(&self, session: &str, view: &View, inserted: &InsertedMessages) {
        _ = self.database.write_anywhere(session, |db| db.add_view(session, view, inserted));
    }

    /// Stores what the catalog now has under this key: a changed head, or the removal of a view.
    pub fn sync(&self, key: Digest) {
        if !self.database.update(|db| self.write_head(db, key)) {
            self.unsynced.lock().insert(key);
        }
    }

    fn write_head(&self, db: &Tables, key: Digest) -> Result<(), store::Error> {
        let heads = {
            let catalog = self.catalog();
            (catalog.checkpoint(key), catalog.view(key))
        };
        match heads {
            (Some(checkpoint), _) => db.update_checkpoint(&checkpoint),
            (None, Some(view)) => db.update_view(&view),
            (None, None) => db.remove_view(key),
        }
    }

    /// The text of a checkpoint, or `None` if the checkpoint has been deleted.
    pub fn summary(&self, checkpoint: Digest) -> Result<Option<Summary>, Fault> {
        self.database.find(|db| db.text(checkpoint))
    }

    /// The messages that a view inserts, or `None` if the view has been deleted.
    pub fn inserted_messages(&self, view: Digest) -> Result<Option<Arc<InsertedMessages>>, Fault> {
        self.database.find(|db| db.text(view))
    }

    /// The messages of the view with this serial, among those that a session has used.
    pub fn view_with_serial(
        &self,
        session: &str,
        serial: u64,
    ) -> Result<Option<Arc<InsertedMessages>>, Fault> {
        for tier in self.database.tiers().existing() {
            let keys = tier.run(|db| db.used_by(session))?;
            let is_it =
                |key: &Digest| self.catalog().view(*key).is_some_and(|it| it.serial == serial);
            if let Some(key) = keys.into_iter().find(is_it) {
                return self.inserted_messages(key);
            }
        }
        Ok(None)
    }

    /// The checkpoints that a session has made or used, the newest first.
    pub fn used_by(&self, session: &str) -> Result<Vec<Arc<Checkpoint>>, Fault> {
        let mut heads = Vec::new();
        for tier in self.database.tiers().existing() {
            let keys = tier.run(|db| db.used_by(session))?;
            let catalog = self.catalog();
            heads.extend(keys.into_iter().filter_map(|key| catalog.checkpoint(key)));
        }
        heads.sort_by_key(|head| std::cmp::Reverse(head.serial));
        heads.dedup_by_key(|head| head.key);
        Ok(heads)
    }

    /// Deletes the rows of one session, or of all, from a tier, and removes from the catalog what
    /// no tier holds any longer. Returns the anchors of the checkpoints that were removed.
    pub(super) fn delete(&self, tier: Tier, session: Option<&str>) -> Result<Vec<Digest>, Fault> {
        let keys = self.database.delete(tier, session)?;
        let mut catalog = self.catalog();
        let heads = keys.iter().filter_map(|key| catalog.checkpoint(*key));
        let anchors = heads.map(|head| head.source.anchor).collect();
        keys.into_iter().for_each(|key| catalog.remove(key));
        Ok(anchors)
    }

    /// Tries a failing database again. The heads that could not be read meanwhile are loaded.
    pub(super) fn recover(&self) {
        for tier in self.database.tiers().failing() {
            _ = tier.retry(|db| {
                db.probe()?;
                // The changes go first, or a view that was removed meanwhile would be loaded again.
                let keys = self.unsynced.lock().clone();
                keys.iter().try_for_each(|key| self.write_head(db, *key))?;
                self.unsynced.lock().retain(|key| !keys.contains(key));
                db.catalog().map(|stored| self.catalog().restore_from(stored))
            });
        }
    }
}
