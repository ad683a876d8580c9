//! Handing what versions 0.1.0 and 0.1.1 stored to the history that it was made from.

use std::sync::Arc;

use conversation::History;
use store::archive::{Key, Message};

use super::Storage;

impl Storage {
    /// Anchors the old checkpoints, views and archived turns at this history's dialogue to its
    /// content, if the archived text is the same. Where the archive no longer has the text, only a
    /// session that has used a checkpoint gets it. It blocks.
    ///
    /// Call it before the history is matched, if `Catalog::has_legacy` says so.
    pub fn upgrade_legacy(&self, session: &str, history: &History) {
        let _alone = self.upgrading.lock();
        let old_keys: Vec<_> =
            history.legacy_archive_keys().iter().map(|keys| keys.map(|key| key.0)).collect();
        let same_text = self.upgrade_archive(history, &old_keys).unwrap_or_default();
        let used = self.checkpoints_of(session).unwrap_or_default();
        let is_archived = |key: &Key| {
            let archive = self.disk.archive.opened();
            archive.is_some_and(|archive| archive.has_turn(key).unwrap_or(false))
        };
        let checkpoints = self.catalog.lock().upgraded_checkpoints(history);
        for (turn, checkpoint) in checkpoints {
            let key = checkpoint.key;
            let is_used = used.iter().any(|used| used.key == key);
            let is_own =
                same_text.contains(&turn) || (is_used && !old_keys[turn].iter().any(is_archived));
            tracing::debug!(?key, is_own, "met a checkpoint of version 0.1");
            if is_own {
                self.update_checkpoint(Arc::new(checkpoint));
            }
        }
        let views = self.catalog.lock().upgraded_views(history);
        views.into_iter().for_each(|view| self.update_view(Arc::new(view)));
    }

    /// Returns the indexes of the turns that were archived with this history's text.
    fn upgrade_archive(&self, history: &History, old: &[[Key; 2]]) -> Option<Vec<usize>> {
        // The root holds no text, and its key depends on how the client splits the first turn.
        let chain = history.chain(history.message_count()).split_off(1);
        let new: Vec<_> = chain.iter().map(|(key, _)| key.0).collect();
        let is_same = |link: usize, stored: &[Message]| {
            let stored: Vec<_> =
                stored.iter().map(|message| (&*message.role, &*message.text)).collect();
            history.dialect().is_archived_as(history, chain[link].1.clone(), &stored)
        };
        let rekeyed = self.disk.archive.opened()?.rekey(old, &new, is_same);
        rekeyed
            .inspect_err(|error| tracing::warn!("old archived turns keep their keys: {error}"))
            .ok()
    }
}
