//! Finding the parts that are worth ranking, without reading more as the archive grows.
//!
//! Three sources fill one pool: the parts that have all the terms, those that have the query as a
//! phrase, and those that have the rarest terms. Each gives its newest first. Copies of one place,
//! as when a file was read again, take one seat in the pool.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use memchr::memmem;
use rusqlite::Connection;
use xxhash_rust::xxh3::Xxh3;

use super::index::Index;
use super::matching::{self, Class, Match, Rank};
use super::query::Query;
use super::scope::Ranges;
use super::text::{self, PART_CHARS};
use super::{Result, read};

pub struct Candidate {
    pub message: i64,
    /// In characters of the message.
    pub focus: usize,
    pub rank: Rank,
    /// The other messages that have the same lines here.
    pub copies: HashSet<i64>,
}

/// Weighs the query's terms, and returns its candidates, the best first.
pub fn find(db: &Connection, query: &mut Query, within: &Ranges) -> Result<Vec<Candidate>> {
    let mut index = Index::new(db, within, query.possible_needles())?;
    query.split_absent(|needle| occurs(db, &mut index, needle))?;
    let postings = weigh(&mut index, query)?;

    let mut pool = Pool { db, query, seen: HashSet::new(), bytes: 0, found: HashMap::new() };
    // The phrase has all the terms, so it needs a search of its own only where those are common.
    if query.terms.len() == 1 || !pool.add_all_words(&mut index)? {
        pool.add_phrase(&mut index)?;
    }
    if pool.phrases() < ENOUGH_CANDIDATES {
        pool.bytes = 0;
        for part in most_promising(db, query, postings)? {
            pool.offer(part)?;
            if pool.bytes > MAX_READ_BYTES {
                break;
            }
        }
    }
    let mut candidates: Vec<_> = pool.found.into_values().collect();
    candidates.sort_by(|left, right| {
        right
            .rank
            .order(&left.rank)
            .then((right.message, left.focus).cmp(&(left.message, right.focus)))
    });
    Ok(candidates)
}

fn occurs(db: &Connection, index: &mut Index, needle: &str) -> Result<bool> {
    let mut found = false;
    index.visit(&[needle], |part| {
        found = has(&read::part(db, part)?.1, needle);
        Ok(if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

fn has(text: &str, needle: &str) -> bool {
    memmem::find(text::fold(text).as_bytes(), needle.as_bytes()).is_some()
}

/// Weighs each term by its inverse document frequency. Returns the parts
/// that were seen to have any term, ascending, each with the set of those terms.
fn weigh(index: &mut Index, query: &mut Query) -> Result<Vec<(i64, u32)>> {
    let share = MAX_SAMPLED_PARTS / query.terms.len().max(3);
    let mut postings = Vec::new();
    for (at, term) in query.terms.iter_mut().enumerate() {
        let sample = index.sample(&term.needle, share)?;
        let (all, with_term) = (sample.among as f32, sample.parts.len() as f32);
        let rarity = ((all + 1.0) / (with_term + 0.5)).ln().max(MIN_RARITY);
        term.weight = term.importance() * rarity.powf(RARITY_POWER);
        postings.extend(sample.parts.into_iter().map(|part| (part, 1 << at)));
    }
    postings.sort_unstable();
    let by_part = postings.chunk_by(|left, right| left.0 == right.0);
    Ok(by_part.map(|terms| (terms[0].0, terms.iter().map(|(_, term)| term).sum())).collect())
}

/// Orders parts by what the index says of them and of the parts beside them.
fn most_promising(db: &Connection, query: &Query, postings: Vec<(i64, u32)>) -> Result<Vec<i64>> {
    let weight = |mut terms: u32| {
        let mut sum = 0.0;
        while terms != 0 {
            sum += query.terms[terms.trailing_zeros() as usize].weight;
            terms &= terms - 1;
        }
        sum
    };
    let mut scored = Vec::with_capacity(postings.len());
    for (at, &(part, own)) in postings.iter().enumerate() {
        let beside = postings[at.saturating_sub(1)..].iter().take(3);
        let beside = beside.filter(|(other, _)| other.abs_diff(part) == 1);
        let others = beside.fold(0, |all, (_, terms)| all | terms) & !own;
        scored.push((weight(own) + BESIDE_SHARE * weight(others), part));
    }
    let best_first = |left: &(f32, i64), right: &(f32, i64)| {
        right.0.total_cmp(&left.0).then(right.1.cmp(&left.1))
    };
    if scored.len() > MAX_CONSIDERED_PARTS {
        scored.select_nth_unstable_by(MAX_CONSIDERED_PARTS, best_first);
        scored.truncate(MAX_CONSIDERED_PARTS);
    }
    let mut size = db.prepare_cached("SELECT octet_length(text) FROM part WHERE id = ?")?;
    for (score, part) in &mut scored {
        let bytes: u32 = size.query_row([*part], |row| row.get(0))?;
        *score *= brevity(bytes as usize);
    }
    scored.sort_unstable_by(best_first);
    Ok(scored.into_iter().map(|(_, part)| part).collect())
}

/// What a match in a text of this length counts for. A long one has many terms by chance.
pub fn brevity(length: usize) -> f32 {
    // In steps, so that versions of one text tie, and the newer comes first.
    let length = length.min(PART_CHARS) / LENGTH_STEP * LENGTH_STEP;
    1.0 / (1.0 + LENGTH_PENALTY * length as f32 / PART_CHARS as f32)
}

struct Pool<'a> {
    db: &'a Connection,
    query: &'a Query,
    seen: HashSet<i64>,
    /// Read for the present source.
    bytes: usize,
    /// By the fingerprint of the place.
    found: HashMap<u64, Candidate>,
}

impl Pool<'_> {
    /// Returns whether it read all the parts that may have every term.
    fn add_all_words(&mut self, index: &mut Index) -> Result<bool> {
        let mut terms: Vec<_> = self.query.terms.iter().collect();
        terms.sort_by(|left, right| right.weight.total_cmp(&left.weight));
        let needles: Vec<_> = terms.iter().map(|term| term.needle.as_str()).collect();
        let (mut count, mut has_room) = (0, true);
        index.visit(&needles, |part| {
            count += usize::from(self.offer(part)? >= Some(Class::AllWords));
            has_room = count < ENOUGH_CANDIDATES && self.bytes < MAX_READ_BYTES / 2;
            Ok(if has_room { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(has_room)
    }

    /// However many parts only look like it in the index, an exact match is found if there is one.
    fn add_phrase(&mut self, index: &mut Index) -> Result<()> {
        let mut count = self.phrases();
        self.bytes = 0;
        index.visit(&[&self.query.phrase], |part| {
            let (message, text) = read::part(self.db, part)?;
            self.bytes += text.len() + PART_OVERHEAD_BYTES;
            if has(&text, &self.query.phrase) && self.seen.insert(part) {
                count += usize::from(self.judge(part, message, &text).is_some());
            }
            let is_done =
                count >= ENOUGH_CANDIDATES || (count > 0 && self.bytes > MAX_PHRASE_READ_BYTES);
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    }

    fn phrases(&self) -> usize {
        self.found.values().filter(|candidate| candidate.rank.class == Class::Phrase).count()
    }

    /// Returns the class of the candidate that the part adds, if it adds one.
    fn offer(&mut self, part: i64) -> Result<Option<Class>> {
        if !self.seen.insert(part) {
            return Ok(None);
        }
        let (message, text) = read::part(self.db, part)?;
        self.bytes += text.len() + PART_OVERHEAD_BYTES;
        Ok(self.judge(part, message, &text))
    }

    fn judge(&mut self, part: i64, message: i64, text: &str) -> Option<Class> {
        let found = matching::best(self.query, text).filter(|it| !it.coverage.is_by_chance())?;
        let focus = (part - message) as usize * PART_CHARS + text[..found.focus].chars().count();
        let mut rank = found.coverage.rank(self.query);
        rank.score *= brevity(text.len()).sqrt();
        let mut candidate = Candidate { message, focus, rank, copies: HashSet::new() };
        match self.found.entry(fingerprint(text, &found)) {
            Entry::Vacant(seat) => Some(seat.insert(candidate).rank.class),
            Entry::Occupied(mut seat) => {
                let kept = seat.get_mut();
                candidate.rank = if kept.rank < rank { rank } else { kept.rank };
                if kept.message < message {
                    candidate.copies = std::mem::take(&mut kept.copies);
                    std::mem::swap(kept, &mut candidate);
                }
                if candidate.message != kept.message {
                    kept.copies.insert(candidate.message);
                }
                None
            }
        }
    }
}

/// A hash of the lines that match and the one after them, blind to line numbers and to the ids of
/// calls. A copy in which those lines have changed is a place of its own.
fn fingerprint(text: &str, found: &Match) -> u64 {
    let before = &text[text.floor_char_boundary(found.span.start.saturating_sub(MAX_LINE_BYTES))
        ..found.span.start];
    let start = found.span.start - before.rsplit('\n').next().map_or(0, str::len);
    let after = &text[found.span.end..text.floor_char_boundary(found.span.end + MAX_LINE_BYTES)];
    let end = found.span.end + after.split_inclusive('\n').take(2).map(str::len).sum::<usize>();
    let mut hash = Xxh3::new();
    for line in text[start..end].lines() {
        let numbered = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        let bare = numbered.strip_prefix(['\t', '→', ':', '-']).unwrap_or(line);
        if !line.starts_with("[call ") && !line.starts_with("[result of ") {
            hash.update(bare.trim().as_bytes());
        }
    }
    hash.digest()
}

/// Of one class, after which older ones are not looked for.
const ENOUGH_CANDIDATES: usize = 150;
const MAX_CONSIDERED_PARTS: usize = 1000;
const MAX_READ_BYTES: usize = 1_000_000;
/// Enough to get past some hundreds of copies of one file.
const MAX_PHRASE_READ_BYTES: usize = 2_000_000;
/// Reading a part costs about as much as matching this much text.
const PART_OVERHEAD_BYTES: usize = 1000;
/// For all the terms together. A common term's sample ends with the segment that fills its share.
const MAX_SAMPLED_PARTS: usize = 18_000;

const MIN_RARITY: f32 = 0.1;
/// Below 1, so that one rare word of a question does not outweigh several that meet.
const RARITY_POWER: f32 = 0.5;
const BESIDE_SHARE: f32 = 0.3;
const LENGTH_STEP: usize = 1000;
const LENGTH_PENALTY: f32 = 0.4;
const MAX_LINE_BYTES: usize = 200;
