//! The checkpoints and views that versions 0.1.0 and 0.1.1 stored.
//!
//! Their anchors are digests of the dialogue alone, so they match no history. Once a history with
//! that dialogue is shown to be the one that they were made from, they are anchored to its content.

use super::{Catalog, Checkpoint, Source, View};
use conversation::History;

impl Catalog {
    /// Whether an old record matches this history's dialogue. With no old records this costs nothing.
    pub fn has_legacy(&self, history: &History) -> bool {
        !self.upgraded_checkpoints(history).is_empty() || !self.upgraded_views(history).is_empty()
    }

    /// The checkpoints at this history's dialogue, as they would be if made from its content.
    /// Their keys stay. Each comes with the index of its turn.
    pub fn upgraded_checkpoints(&self, history: &History) -> Vec<(usize, Checkpoint)> {
        if !self.checkpoints.has_legacy() {
            return Vec::new();
        }
        let turns = history.turns().iter().zip(history.content_turns()).enumerate();
        let upgraded = turns.filter_map(|(index, (turn, content))| {
            let old = self.checkpoints.newest_first(turn.key).next()?;
            let mut source = Source::new(history, turn.start, content.key);
            if !has_same_media(&old.source.media, &source) {
                return None;
            }
            if old.source.binding != UNKNOWN_BINDING {
                source.binding = old.source.binding;
            }
            Some((index, Checkpoint { source, ..Checkpoint::clone(old) }))
        });
        upgraded.collect()
    }

    /// The views at this history's dialogue, as they would be if made from its content. Only views
    /// whose checkpoint the history matches by now are included.
    pub fn upgraded_views(&self, history: &History) -> Vec<View> {
        if !self.views.has_legacy() {
            return Vec::new();
        }
        let turns = history.turns().iter().zip(history.content_turns());
        let requests = turns.map(|(dialogue, content)| (dialogue.before, content.before));
        let mut upgraded = Vec::new();
        for (dialogue, anchor) in requests.chain([(history.end(), history.content_end())]) {
            let own = self.views.newest_first(dialogue).filter(|view| match view.checkpoint {
                Some(key) => self.find(history, key).is_some(),
                // A view of the full history went back from some checkpoint.
                None => self.matches(history).next().is_some(),
            });
            upgraded.extend(own.map(|view| View { anchor, ..View::clone(view) }));
        }
        upgraded
    }
}

/// An old record's media, `stored`, are sorted, and do not say whether any had been dropped.
fn has_same_media(stored: &[u64], present: &Source) -> bool {
    let none_lacking = present.dropped_media || present.media.len() == stored.len();
    none_lacking && present.media.iter().all(|item| stored.binary_search(item).is_ok())
}

/// What the migration gives a checkpoint of 0.1.0, which stored no binding and assumed it held.
const UNKNOWN_BINDING: u64 = 0;
