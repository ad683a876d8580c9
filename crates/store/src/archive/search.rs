//! Searching, and the order of hits.
//!
//! Hits come in three classes: the query as a phrase; all its words in one part; its words
//! scattered over a long message. Within a class the newest [`BATCH`] matches are ranked together,
//! then the batch before them, and so on. So a word that is everywhere costs no more than a rare
//! one, and pages follow one fixed order. In a batch, whole words beat fragments, close words beat
//! distant ones, the typed case beats another, and a short message beats a long one. A match that
//! only repeats a better one, as when a file was read twice, goes to the end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::slice;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::query::{Match, Query};
use super::scope::Ranges;
use super::{Archive, Entry, Error, Result, Scope, grams, read, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hits {
    pub hits: Vec<Hit>,
    /// Whether the next page has any.
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    pub message: Entry,
    /// The text around the match, verbatim.
    pub snippet: String,
    /// Where the snippet starts in the message, in characters.
    pub offset: usize,
}

impl Archive {
    /// The messages that hold every word of the query, in any case and anywhere in a word, best
    /// first. `page` counts from 0. With no scope, the whole archive is searched.
    pub fn search(
        &self,
        query: &str,
        scope: Option<&Scope>,
        limit: usize,
        page: usize,
    ) -> Result<Hits> {
        let query = Query::new(query)?;
        let skip = limit.saturating_mul(page);
        let end = skip.saturating_add(limit);
        if limit == 0 || end > MAX_HITS {
            return Err(Error::HitRange);
        }
        let everything = Ranges::from_iter(Some(0..i64::MAX));
        let within = scope.map_or(&everything, |scope| &scope.parts);
        self.reading(|db| {
            let mut search = Search { db, query: &query, within, ranking: Ranking::new(end + 1) };
            search.in_one_part(slice::from_ref(&query.phrase))?;
            if query.phrase.contains(' ') {
                search.in_one_part(&query.words)?;
            }
            if query.words.len() > 1 {
                search.scattered()?;
            }
            let ranked = search.ranking.ranked;
            let hits = ranked.iter().take(end).skip(skip).map(|found| hit(db, found));
            Ok(Hits { hits: hits.collect::<Result<_>>()?, more: ranked.len() > end })
        })
    }
}

struct Search<'a> {
    db: &'a Connection,
    query: &'a Query,
    within: &'a Ranges,
    ranking: Ranking,
}

impl Search<'_> {
    fn in_one_part(&mut self, needles: &[String]) -> Result<()> {
        if self.ranking.is_full() {
            return Ok(());
        }
        let (db, within) = (self.db, self.within);
        candidates(db, needles, within, |part| {
            let Some(found) = self.check(part, needles)? else { return Ok(Next::Below(part)) };
            let message = found.message;
            self.ranking.offer(found);
            Ok(if self.ranking.is_full() { Next::Stop } else { Next::Below(message) })
        })?;
        self.ranking.close_batch();
        Ok(())
    }

    fn scattered(&mut self) -> Result<()> {
        if self.ranking.is_full() {
            return Ok(());
        }
        let mut messages = self.long_messages()?;
        // For each word, and each message still in the running, the parts that may hold the word.
        let mut proposals = Vec::new();
        for word in &self.query.words {
            let mut parts = BTreeMap::<_, Vec<_>>::new();
            candidates(self.db, slice::from_ref(word), &messages, |part| {
                if let Some(message) = messages.find(part) {
                    parts.entry((message.start, message.end)).or_default().push(part);
                }
                Ok(Next::Below(part))
            })?;
            messages = parts.keys().map(|&(start, end)| start..end).collect();
            proposals.push((word, parts));
        }
        let survivors = proposals.last().into_iter().flat_map(|(_, parts)| parts.keys());
        'messages: for message in survivors.rev() {
            let mut shown = None;
            for (word, parts) in &proposals {
                let mut checks =
                    parts[message].iter().map(|&p| self.check(p, slice::from_ref(word)));
                let Some(found) = checks.find_map(Result::transpose) else { continue 'messages };
                shown.get_or_insert(found?);
            }
            shown.into_iter().for_each(|found| self.ranking.offer(found));
            if self.ranking.is_full() {
                break;
            }
        }
        self.ranking.close_batch();
        Ok(())
    }

    /// The messages in scope that have several parts and are no hit yet.
    fn long_messages(&self) -> Result<Ranges> {
        let mut long = self.db.prepare_cached(
            "SELECT id, end_part FROM message INDEXED BY long_message
             WHERE end_part > id + 1 AND id >= ? AND id < ?",
        )?;
        let mut messages = Vec::new();
        for window in self.within.joined(SEEK_PARTS) {
            let mut rows = long.query([window.start, window.end])?;
            while let Some(row) = rows.next()? {
                let id = row.get(0)?;
                if self.within.find(id).is_some() && !self.ranking.messages.contains(&id) {
                    messages.push(id..row.get(1)?);
                }
            }
        }
        Ok(messages.into_iter().collect())
    }

    fn check(&self, part: i64, needles: &[String]) -> Result<Option<Found>> {
        let (message, text) = read::part(self.db, part)?;
        let folded = text::fold(&text);
        Ok(self.query.judge(needles, &text, &folded).map(|matched| {
            let Range { start, end } = matched.place;
            let around = start.saturating_sub(REPEAT_BYTES)..folded.len().min(end + REPEAT_BYTES);
            let context = xxh3_64(&folded.as_bytes()[around]);
            let bulk = if part == message { text.len().ilog2() / 2 } else { u32::MAX };
            Found { message, part, matched, context, bulk }
        }))
    }
}

enum Next {
    /// Go on with the parts whose ids are lower than this.
    Below(i64),
    Stop,
}

/// Visits the parts that the index proposes for these needles, newest first.
fn candidates(
    db: &Connection,
    needles: &[String],
    within: &Ranges,
    mut visit: impl FnMut(i64) -> Result<Next>,
) -> Result<()> {
    let filter = grams::filter(needles);
    let mut proposed = db.prepare_cached(
        "SELECT rowid FROM gram WHERE gram MATCH ? AND rowid >= ? AND rowid <= ?
         ORDER BY rowid DESC",
    )?;
    let mut below = i64::MAX;
    for window in within.joined(SEEK_PARTS).rev() {
        let mut rows = proposed.query((&filter, window.start, window.end - 1))?;
        while let Some(row) = rows.next()? {
            let part = row.get(0)?;
            if part < below && within.find(part).is_some() {
                match visit(part)? {
                    Next::Below(limit) => below = limit,
                    Next::Stop => return Ok(()),
                }
            }
        }
    }
    Ok(())
}

struct Found {
    message: i64,
    part: i64,
    matched: Match,
    /// A hash of the match and the text around it.
    context: u64,
    /// The order of magnitude of the message's size.
    bulk: u32,
}

#[derive(Default)]
struct Ranking {
    wanted: usize,
    ranked: Vec<Found>,
    batch: Vec<Found>,
    /// The messages of `ranked` and `batch`.
    messages: HashSet<i64>,
    /// The contexts of `ranked`.
    contexts: HashSet<u64>,
}

impl Ranking {
    fn new(wanted: usize) -> Self {
        Self { wanted, ..Self::default() }
    }

    fn is_full(&self) -> bool {
        self.ranked.len() >= self.wanted
    }

    fn offer(&mut self, found: Found) {
        if self.messages.insert(found.message) {
            self.batch.push(found);
        }
        if self.batch.len() == BATCH {
            self.close_batch();
        }
    }

    fn close_batch(&mut self) {
        self.batch.sort_by_key(|found| (found.matched.quality, found.bulk, Reverse(found.message)));
        let (fresh, repeats): (Vec<_>, Vec<_>) =
            self.batch.drain(..).partition(|found| self.contexts.insert(found.context));
        self.ranked.extend(fresh.into_iter().chain(repeats));
    }
}

fn hit(db: &Connection, found: &Found) -> Result<Hit> {
    let message = read::entry(db, found.message)?;
    let (_, part) = read::part(db, found.part)?;
    let mut folded_bytes = 0;
    let before = text::folded(&part).find(|(_, character)| {
        folded_bytes += character.len_utf8();
        folded_bytes > found.matched.place.start
    });
    let part_start = (found.part - found.message) as usize * text::PART_CHARS;
    let offset = (part_start + before.map_or(0, |(at, _)| at)).saturating_sub(LEAD_CHARS);
    let snippet = read::excerpt(db, message.id, offset, message.chars.min(offset + SNIPPET_CHARS))?;
    Ok(Hit { message, snippet, offset })
}

pub const MAX_HITS: usize = 2000;
const BATCH: usize = 300;
const SNIPPET_CHARS: usize = 300;
const LEAD_CHARS: usize = 100;

/// Two matches repeat each other if they agree this far to either side.
const REPEAT_BYTES: usize = 60;

/// Across a gap of more parts than this, a new look-up is cheaper than walking on.
const SEEK_PARTS: i64 = 4000;
