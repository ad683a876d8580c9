//! A history's content, which is its dialogue and everything attached to it, as a chain of digests.
//!
//! The digests of the dialogue say where in a conversation a request stands. The digests of the
//! content say what a summary was made from, so they are the keys of checkpoints, views and the
//! archive.

use std::sync::Arc;

use crate::{Digest, Item};

/// The point at which a reply begins. An earlier request ended there, so a history can be cut
/// there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    /// The index of the reply's message.
    pub start: usize,
    /// The digest of the messages before the reply.
    pub before: Digest,
    /// The digest of the messages before the reply, extended by the reply's fingerprint.
    pub key: Digest,
}

#[derive(Default)]
pub(crate) struct Content {
    /// One entry for each turn of the dialogue, with the digests of the content.
    pub turns: Vec<Turn>,
    pub end: Digest,
}

impl Content {
    /// Computes the content's digests. `known` has those of the first turns, from an earlier
    /// request.
    pub fn of(messages: &[Arc<Item>], turns: &[Turn], known: &[Turn]) -> Self {
        // The client may drop a reply that has only thinking, and the turns around it then become
        // one. So such a reply does not end a link of the chain, except often enough to keep a long
        // run of them from taking quadratic time.
        let ends_link = |index: usize| {
            !messages[turns[index].start].blocks.is_empty()
                || (index + 1).is_multiple_of(MAX_LINK_TURNS)
        };
        let last_link = (0..known.len()).rfind(|index| ends_link(*index));
        let (mut start, mut digest) =
            last_link.map_or_else(Default::default, |last| (known[last].start, known[last].before));

        let mut content = Vec::with_capacity(turns.len());
        content.extend_from_slice(known);
        for (index, turn) in turns.iter().enumerate().skip(known.len()) {
            let before = link(digest, &messages[start..turn.start]);
            let reply = messages[turn.start].fingerprint.unwrap_or_default();
            content.push(Turn { start: turn.start, before, key: before.then(reply) });
            if ends_link(index) {
                (start, digest) = (turn.start, before);
            }
        }
        Self { turns: content, end: link(digest, &messages[start..]) }
    }
}

/// Extends the digest `before` by one reply and the messages up to the next reply. The result is
/// the same however the client has split or merged those messages.
fn link(before: Digest, messages: &[Arc<Item>]) -> Digest {
    let (mut fixed, mut ordered, mut unordered) = (Vec::new(), Vec::new(), Vec::new());
    let mut has_media = false;
    for message in messages {
        let content = &message.content;
        fixed.extend(content.fixed.iter().map(|digest| digest.0));
        ordered.extend(content.ordered.iter().map(|digest| digest.0));
        unordered.extend(content.unordered.iter().map(|digest| digest.0));
        has_media |= content.dropped_media || !message.media.is_empty();
    }
    unordered.sort_unstable();
    Digest::of(&[
        &before.0,
        fixed.as_flattened(),
        ordered.as_flattened(),
        unordered.as_flattened(),
        &[has_media.into()],
    ])
}

const MAX_LINK_TURNS: usize = 64;
