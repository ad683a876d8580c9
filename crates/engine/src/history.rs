//! What the engine reads of a history: its digests and sizes, and none of its bytes.

use std::ops::Range;

use conversation::view::InsertedMessages;
use conversation::{Digest, History, Turn};

/// The part of [`History`] that decisions depend on. [`History`] documents the methods. The
/// replay and the tests implement this trait without a request behind it.
pub trait HistoryIndex {
    fn message_count(&self) -> usize;
    fn turn_count(&self) -> usize;
    fn content_turn(&self, index: usize) -> Turn;
    fn content_end(&self) -> Digest;
    fn digest(&self, count: usize) -> Digest;
    fn root(&self) -> Digest;
    fn prefix_hash(&self) -> u64;
    fn binding(&self, count: usize) -> u64;

    fn head_weight(&self) -> u64;
    fn weight(&self, messages: Range<usize>) -> u64;
    fn bytes(&self, messages: Range<usize>) -> u64;

    fn media_count(&self, messages: Range<usize>) -> u32;
    fn media(&self, count: usize) -> impl Iterator<Item = u64>;
    fn has_dropped_media(&self, count: usize) -> bool;
    fn has_thinking(&self, messages: Range<usize>) -> bool;

    fn continues_a_summary(&self) -> bool;
    fn departure_from(&self, earlier: &Self) -> usize;
    /// Whether these messages still suit the request's model and tools.
    fn accepts(&self, inserted: &InsertedMessages) -> bool;

    /// Whether a cut after `count` messages would split a reply. A synthetic history has no such place.
    fn is_mid_reply(&self, _count: usize) -> bool {
        false
    }

    fn content_turns(&self) -> impl DoubleEndedIterator<Item = Turn> {
        (0..self.turn_count()).map(|index| self.content_turn(index))
    }

    /// Where this request and each before it ended, newest first: the digest of its content, and
    /// how many messages it had.
    fn anchors(&self) -> impl Iterator<Item = (Digest, usize)> {
        let earlier = self.content_turns().rev().map(|turn| (turn.before, turn.start));
        std::iter::once((self.content_end(), self.message_count())).chain(earlier)
    }

    /// The weight of the whole prompt, as the client sent it.
    fn full_weight(&self) -> u64 {
        self.head_weight() + self.weight(0..self.message_count())
    }
}

impl HistoryIndex for History {
    fn message_count(&self) -> usize {
        self.message_count()
    }

    fn turn_count(&self) -> usize {
        self.content_turns().len()
    }

    fn content_turn(&self, index: usize) -> Turn {
        self.content_turns()[index]
    }

    fn content_end(&self) -> Digest {
        self.content_end()
    }

    fn digest(&self, count: usize) -> Digest {
        self.digest(count)
    }

    fn root(&self) -> Digest {
        self.root()
    }

    fn prefix_hash(&self) -> u64 {
        self.prefix_hash()
    }

    fn binding(&self, count: usize) -> u64 {
        self.binding(count)
    }

    fn head_weight(&self) -> u64 {
        self.head_weight()
    }

    fn weight(&self, messages: Range<usize>) -> u64 {
        self.weight(messages)
    }

    fn bytes(&self, messages: Range<usize>) -> u64 {
        self.bytes(messages)
    }

    fn media_count(&self, messages: Range<usize>) -> u32 {
        self.media_count(messages)
    }

    fn media(&self, count: usize) -> impl Iterator<Item = u64> {
        self.media(count)
    }

    fn has_dropped_media(&self, count: usize) -> bool {
        self.has_dropped_media(count)
    }

    fn has_thinking(&self, messages: Range<usize>) -> bool {
        self.has_thinking(messages)
    }

    fn is_mid_reply(&self, count: usize) -> bool {
        self.is_mid_reply(count)
    }

    fn continues_a_summary(&self) -> bool {
        self.continues_a_summary()
    }

    fn departure_from(&self, earlier: &Self) -> usize {
        self.departure_from(earlier)
    }

    fn accepts(&self, inserted: &InsertedMessages) -> bool {
        inserted.suits(self)
    }
}
