//! The order of hits within a class.
//!
//! The newest [`BATCH`] matches are ranked together, then the batch before them, and so on. So a
//! word that is everywhere costs no more than a rare one, and pages follow one fixed order. In a
//! batch, whole words beat fragments, close words beat distant ones, the typed case beats another,
//! and a short message beats a long one. A match that only repeats a better one, as when a file
//! was read twice, goes to the end.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::query::{Match, Query};
use super::text;

pub struct Found {
    pub message: i64,
    pub part: i64,
    pub matched: Match,
    /// A hash of the match and the text around it.
    context: u64,
    /// The order of magnitude of the message's size.
    bulk: u32,
}

impl Found {
    /// Judges the text of a part that should hold all the needles.
    pub fn judge(
        query: &Query,
        needles: &[String],
        part: i64,
        (message, text): (i64, String),
    ) -> Option<Self> {
        let folded = text::fold(&text);
        let matched = query.judge(needles, &text, &folded)?;
        let Range { start, end } = matched.place;
        let around = start.saturating_sub(REPEAT_BYTES)..folded.len().min(end + REPEAT_BYTES);
        let context = xxh3_64(&folded.as_bytes()[around]);
        let bulk = if part == message { text.len().ilog2() / 2 } else { u32::MAX };
        Some(Self { message, part, matched, context, bulk })
    }
}

#[derive(Default)]
pub struct Ranking {
    wanted: usize,
    pub ranked: Vec<Found>,
    batch: Vec<Found>,
    /// The messages of `ranked` and `batch`.
    pub messages: HashSet<i64>,
    /// The contexts of `ranked`.
    contexts: HashSet<u64>,
}

impl Ranking {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.ranked.len() >= self.wanted
    }

    pub fn offer(&mut self, found: Found) {
        if self.messages.insert(found.message) {
            self.batch.push(found);
        }
        if self.batch.len() == BATCH {
            self.close_batch();
        }
    }

    pub fn close_batch(&mut self) {
        self.batch.sort_by_key(|found| (found.matched.quality, found.bulk, Reverse(found.message)));
        let (fresh, repeats): (Vec<_>, Vec<_>) =
            self.batch.drain(..).partition(|found| self.contexts.insert(found.context));
        self.ranked.extend(fresh.into_iter().chain(repeats));
    }
}

const BATCH: usize = 300;

/// Two matches repeat each other if they agree this far to either side.
const REPEAT_BYTES: usize = 60;
