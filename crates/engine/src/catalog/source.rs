//! What a summary was made from.

use conversation::Digest;
use serde::{Deserialize, Serialize};

use crate::history::HistoryIndex;

/// The messages that a summary replaces, and the reply that they got.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Source {
    /// The digest of the messages' content and their reply, so a retry of the same request does not
    /// match. This is also the key of their last turn in the archive.
    pub anchor: Digest,
    /// Hashes of the messages' images and documents, in order.
    pub(super) media: Vec<u64>,
    /// The client had already dropped some of the messages' images or documents.
    pub(super) dropped_media: bool,
    /// The [`HistoryIndex::binding`] of the messages.
    pub binding: u64,
}

impl Source {
    /// The source for the first `cut` messages. `anchor` is the key of the content turn that follows them.
    pub fn new(history: &impl HistoryIndex, cut: usize, anchor: Digest) -> Self {
        Self {
            anchor,
            media: history.media(cut).collect(),
            dropped_media: history.has_dropped_media(cut),
            binding: history.binding(cut),
        }
    }

    /// The key for this source's checkpoint. Histories that differ only in an image get different keys.
    pub fn key(&self) -> Digest {
        let media: Vec<_> = self.media.iter().map(|item| item.to_le_bytes()).collect();
        Digest::of(&[b"checkpoint", &self.anchor.0, media.as_flattened()])
    }

    /// The key for a checkpoint that leaves this many tokens unsummarised. A full summary may later
    /// cover the same messages, and must not replace the omission under the views that use it.
    pub fn key_with_omission(&self, omitted_tokens: u64) -> Digest {
        if omitted_tokens == 0 { self.key() } else { self.key().then(Digest::of(&[b"omission"])) }
    }

    /// Whether the first `cut` messages have the same images and documents. Near a model's limit
    /// the client drops old ones, and after a rewind or a change of model they are back.
    pub(crate) fn has_media_of(&self, history: &impl HistoryIndex, cut: usize) -> bool {
        let own = || self.media.iter().copied();
        own().eq(history.media(cut))
            || (history.has_dropped_media(cut) && is_subsequence(history.media(cut), own()))
            || (self.dropped_media && is_subsequence(own(), history.media(cut)))
    }
}

fn is_subsequence(
    mut part: impl Iterator<Item = u64>,
    mut whole: impl Iterator<Item = u64>,
) -> bool {
    part.all(|item| whole.any(|other| other == item))
}
