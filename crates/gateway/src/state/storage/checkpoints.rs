//! Summaries and views. Each write keeps the catalog in step.

use std::sync::Arc;

use conversation::Digest;
use conversation::view::{InsertedMessages, Summary};
use engine::catalog::{Checkpoint, View};
use store::Fault;
use store::checkpoints::Checkpoints;

use super::Storage;

impl Storage {
    /// It fails only if not even memory takes it.
    pub fn add_checkpoint(
        &self,
        session: &str,
        head: Arc<Checkpoint>,
        summary: &Summary,
    ) -> Result<(), Fault> {
        let mut writes = self.writes.lock();
        self.write(&mut writes, session, |db| db.add_checkpoint(session, &head, summary))?;
        if self.is_forgotten(session) {
            self.choices.forget([head.source.anchor]);
        }
        self.catalog.lock().add_checkpoint(head);
        Ok(())
    }

    /// Replaces a checkpoint's head. One that has been deleted stays deleted.
    pub fn update_checkpoint(&self, head: Arc<Checkpoint>) {
        self.change(head.key, |catalog| {
            if catalog.checkpoint(head.key).is_some() {
                catalog.add_checkpoint(head.clone());
            }
        });
    }

    /// If the disk fails, the request must still go, so the view waits in memory.
    pub fn add_view(&self, session: &str, view: Arc<View>, inserted: &InsertedMessages) {
        let mut writes = self.writes.lock();
        _ = self.write(&mut writes, session, |db| db.add_view(session, &view, inserted));
        self.catalog.lock().add_view(view);
    }

    /// Replaces a view's head. One that has been deleted stays deleted.
    pub(super) fn update_view(&self, head: Arc<View>) {
        self.change(head.key, |catalog| {
            if catalog.has_view(&head) {
                catalog.add_view(head.clone());
            }
        });
    }

    /// Stores what the catalog now has under this key: a changed head, or no view.
    pub fn sync_catalog(&self, key: Digest) {
        self.change(key, |_| {});
    }

    /// `None` if it has been deleted.
    pub fn summary(&self, checkpoint: Digest) -> Result<Option<Summary>, Fault> {
        self.find(|db| db.text(checkpoint))
    }

    /// The messages that a view inserts. `None` if it has been deleted.
    pub fn inserted_messages(&self, view: Digest) -> Result<Option<Arc<InsertedMessages>>, Fault> {
        self.find(|db| db.text(view))
    }

    /// The checkpoints that a session has made or used, the newest first.
    pub fn checkpoints_of(&self, session: &str) -> Result<Vec<Arc<Checkpoint>>, Fault> {
        let mut heads = Vec::new();
        for tier in self.tiers() {
            let keys = tier.checkpoints.run(|db| db.used_by(session))?;
            let catalog = self.catalog.lock();
            heads.extend(keys.into_iter().filter_map(|key| catalog.checkpoint(key)));
        }
        heads.sort_by_key(|head| std::cmp::Reverse(head.serial));
        heads.dedup_by_key(|head| head.key);
        Ok(heads)
    }

    /// Changes a record's head or removes it, in the catalog and wherever it is stored.
    fn change(&self, key: Digest, change: impl FnOnce(&mut engine::catalog::Catalog)) {
        let mut writes = self.writes.lock();
        change(&mut self.catalog.lock());
        for tier in self.tiers() {
            if tier.checkpoints.run(|db| self.follow_catalog(db, key)).is_err() {
                writes.stale.insert(key);
            }
        }
    }

    pub(super) fn follow_catalog(&self, db: &Checkpoints, key: Digest) -> Result<(), store::Error> {
        let heads = {
            let catalog = self.catalog.lock();
            (catalog.checkpoint(key), catalog.view(key))
        };
        match heads {
            (Some(checkpoint), _) => db.update_checkpoint(&checkpoint),
            (None, Some(view)) => db.update_view(&view),
            (None, None) => db.remove_view(key),
        }
    }
}
