//! The views that one conversation's latest requests went in.

use std::collections::VecDeque;

use conversation::Digest;
use serde::{Deserialize, Serialize};

use crate::history::HistoryIndex;

/// The dialogue of each recent request with the serial of its view, newest first. Another branch
/// may repeat one of these requests, and make a view there that this one has never had.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RecentViews(VecDeque<Sent>);

/// The dialogue, the view's serial, and the request's number in this process.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Sent(Digest, u64, #[serde(skip)] u64);

/// A request that a history extends or repeats.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastSent {
    /// How many messages the request had.
    pub count: usize,
    pub serial: u64,
}

impl RecentViews {
    pub fn add(&mut self, history: &impl HistoryIndex, serial: u64, request: u64) {
        let dialogue = history.digest(history.message_count());
        self.0.retain(|Sent(sent, ..)| *sent != dialogue);
        self.0.push_front(Sent(dialogue, serial, request));
        self.0.truncate(MAX_RECENT_VIEWS);
    }

    pub fn contains(&self, dialogue: Digest) -> bool {
        self.0.iter().any(|Sent(sent, ..)| *sent == dialogue)
    }

    /// Whether a request later than this one has had the same history.
    pub fn is_repeated_after(&self, history: &impl HistoryIndex, request: u64) -> bool {
        let dialogue = history.digest(history.message_count());
        self.0.iter().any(|Sent(sent, _, later)| *sent == dialogue && *later > request)
    }

    /// The longest request that this history extends, or the one that it repeats if that was sent
    /// later. A repeat that was sent earlier belongs to a branch that a rewind has left.
    pub(super) fn last_sent(&self, history: &impl HistoryIndex) -> Option<LastSent> {
        let find = |count| {
            let dialogue = history.digest(count);
            let age = self.0.iter().position(|Sent(sent, ..)| *sent == dialogue)?;
            Some((age, LastSent { count, serial: self.0[age].1 }))
        };
        let extended = history.content_turns().rev().find_map(|turn| find(turn.start));
        let repeated = find(history.message_count());
        extended.into_iter().chain(repeated).min_by_key(|(age, _)| *age).map(|(_, sent)| sent)
    }
}

const MAX_RECENT_VIEWS: usize = 32;
