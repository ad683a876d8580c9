//! Handing what versions 0.1.0 and 0.1.1 stored to the history that it was made from.

use std::sync::Arc;

use conversation::{Digest, History};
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
        let same_text = self.upgrade_archive(history).unwrap_or_default();
        let used = self.checkpoints_of(session).unwrap_or_default();
        let is_archived = |key: Digest| {
            let archive = self.disk.archive.opened();
            archive.is_some_and(|archive| archive.has_turn(&key.0).unwrap_or(false))
        };
        let checkpoints = self.catalog.lock().upgraded_checkpoints(history);
        for checkpoint in checkpoints {
            let key = checkpoint.key;
            let is_own = same_text.contains(&key.0)
                || (used.iter().any(|used| used.key == key) && !is_archived(key));
            tracing::debug!(?key, is_own, "met a checkpoint of version 0.1");
            if is_own {
                self.update_checkpoint(Arc::new(checkpoint));
            }
        }
        let views = self.catalog.lock().upgraded_views(history);
        views.into_iter().for_each(|view| self.update_view(Arc::new(view)));
    }

    /// Returns the old keys of the turns that had this history's text.
    fn upgrade_archive(&self, history: &History) -> Option<Vec<Key>> {
        let chain = history.chain(history.message_count());
        let new: Vec<_> = chain.iter().map(|(key, _)| key.0).collect();
        let old: Vec<_> = history.legacy_chain_keys().iter().map(|key| key.0).collect();
        let is_same = |link: usize, stored: &[Message]| {
            let stored: Vec<_> =
                stored.iter().map(|message| (&*message.role, &*message.text)).collect();
            history.dialect().is_archived_as(history, chain[link].1.clone(), &stored)
        };
        let rekeyed = self.disk.archive.opened()?.rekey(&old, &new, is_same);
        rekeyed
            .inspect_err(|error| tracing::warn!("old archived turns keep their keys: {error}"))
            .ok()
    }
}
