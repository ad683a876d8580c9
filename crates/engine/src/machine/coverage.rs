//! Keeping a conversation's summaries when the client rewrites what it has attached to old messages.
//!
//! Checkpoints are found by content, so that no other session meets them. The client may write its
//! instruction files or its memory into the first message anew, which changes all content keys. A
//! branch therefore remembers where its own summaries end in the dialogue. If a request has that
//! dialogue with other attachments, the checkpoint is copied to the new content.
//!
//! A rewind that attaches another file first sends a request without that dialogue, and the branch
//! that starts there has forgotten the summary.

use conversation::{Digest, Turn};
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Checkpoint, CheckpointState, Source};
use crate::history::HistoryIndex;

/// One of a branch's own checkpoints, and the messages that the checkpoint covers.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Coverage {
    checkpoint: Digest,
    /// The digest of the covered messages without their attachments.
    dialogue: Digest,
    /// The digest of the covered messages with their attachments.
    content: Digest,
}

impl Coverage {
    /// The coverage of a checkpoint that replaces the first `cut` messages of this history.
    pub fn new(checkpoint: Digest, history: &impl HistoryIndex, cut: usize) -> Option<Self> {
        let (content, _) = history.anchors().find(|(_, count)| *count == cut)?;
        Some(Self { checkpoint, dialogue: history.digest(cut), content })
    }

    pub fn checkpoint(&self) -> Digest {
        self.checkpoint
    }

    /// The turn that follows the covered dialogue in this history, if that dialogue now has other
    /// attachments.
    pub fn reattached_turn(&self, history: &impl HistoryIndex) -> Option<Turn> {
        let turn =
            history.content_turns().rfind(|turn| history.digest(turn.start) == self.dialogue);
        turn.filter(|turn| turn.before != self.content)
    }

    /// The copy of the checkpoint that this history needs, unless the catalog has that copy.
    pub fn copy_for(&self, history: &impl HistoryIndex, catalog: &Catalog) -> Option<Checkpoint> {
        let old = catalog.checkpoint(self.checkpoint)?;
        let turn = self.reattached_turn(history)?;
        let source = Source::new(history, turn.start, turn.key);
        let key = source.key_with_omission(old.omitted_tokens);
        let is_needed = old.state != CheckpointState::Declined
            && old.source.has_media_of(history, turn.start)
            && catalog.checkpoint(key).is_none();
        // The copy keeps the serial, which is how `Catalog::is_copy` knows it.
        let (made_under, dollars) = (None, None);
        is_needed.then(|| Checkpoint {
            key,
            source,
            made_under,
            dollars,
            ..Checkpoint::clone(&old)
        })
    }
}
