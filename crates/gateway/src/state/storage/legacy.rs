//! Handing what versions 0.1.0 and 0.1.1 stored to the history that it was made from.

use std::sync::Arc;

use conversation::History;
use parking_lot::Mutex;
use store::archive::{Key, Message};

use super::archives::Archives;
use super::checkpoints::Checkpoints;

pub struct LegacyUpgrade {
    checkpoints: Arc<Checkpoints>,
    archives: Arc<Archives>,
    /// This lock is held through an upgrade, so that no other request finds one half done.
    upgrading: Mutex<()>,
}

impl LegacyUpgrade {
    pub(super) fn new(checkpoints: Arc<Checkpoints>, archives: Arc<Archives>) -> Self {
        Self { checkpoints, archives, upgrading: Mutex::default() }
    }

    /// Whether old rows await this history's dialogue. This call does not wait.
    pub fn is_needed(&self, history: &History) -> bool {
        self.checkpoints.catalog().has_legacy(history)
    }

    /// Anchors the old checkpoints, views and archived turns at this history's dialogue to its
    /// content, if the archived text is the same. Where the archive no longer has the text, only a
    /// session that has used a checkpoint gets it. Call this before the history is matched.
    pub fn run(&self, session: &str, history: &History) {
        let _upgrading = self.upgrading.lock();
        let old_keys: Vec<_> =
            history.legacy_archive_keys().iter().map(|keys| keys.map(|key| key.0)).collect();
        let same_text = self.upgrade_archive(history, &old_keys).unwrap_or_default();
        let used = self.checkpoints.used_by(session).unwrap_or_default();
        let is_archived = |key: &Key| {
            let archive = self.archives.tiers().disk.opened();
            archive.is_some_and(|archive| archive.has_turn(key).unwrap_or(false))
        };
        let checkpoints = self.checkpoints.catalog().upgraded_checkpoints(history);
        for (turn, checkpoint) in checkpoints {
            let key = checkpoint.key;
            let is_used = used.iter().any(|used| used.key == key);
            let is_own =
                same_text.contains(&turn) || (is_used && !old_keys[turn].iter().any(is_archived));
            tracing::debug!(?key, is_own, "met a checkpoint of version 0.1");
            let mut catalog = self.checkpoints.catalog();
            // A checkpoint that has been deleted meanwhile must stay deleted.
            if is_own && catalog.checkpoint(key).is_some() {
                catalog.add_checkpoint(Arc::new(checkpoint));
                drop(catalog);
                self.checkpoints.sync(key);
            }
        }
        let mut catalog = self.checkpoints.catalog();
        let views = catalog.upgraded_views(history);
        let keys: Vec<_> = views.iter().map(|view| view.key).collect();
        views.into_iter().for_each(|view| catalog.add_view(Arc::new(view)));
        drop(catalog);
        keys.into_iter().for_each(|key| self.checkpoints.sync(key));
    }

    /// Returns the indexes of the turns that were archived with this history's text.
    fn upgrade_archive(&self, history: &History, old: &[[Key; 2]]) -> Option<Vec<usize>> {
        // The root holds no text, and its key depends on how the client splits the first turn.
        let chain = history.chain(history.message_count()).split_off(1);
        let new: Vec<_> = chain.iter().map(|(key, _)| key.0).collect();
        let is_same = |link: usize, stored: &[Message]| {
            let stored: Vec<_> =
                stored.iter().map(|message| (&*message.role, &*message.text)).collect();
            history.is_archived_as(chain[link].1.clone(), &stored)
        };
        let rekeyed = self.archives.tiers().disk.opened()?.rekey(old, &new, is_same);
        rekeyed
            .inspect_err(|error| tracing::warn!("old archived turns keep their keys: {error}"))
            .ok()
    }
}
