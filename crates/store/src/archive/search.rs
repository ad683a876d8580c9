//! Searching.
//!
//! Hits come in three classes: the query as a phrase; all its words in one part; its words
//! scattered over a long message. A class is searched only if those before it leave room.

use std::collections::{HashMap, hash_map};
use std::ops::{ControlFlow, Range};
use std::slice;

use memchr::memmem;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::index::{Filter, Index};
use super::query::Query;
use super::ranking::{Found, Ranking};
use super::scope::Ranges;
use super::{Archive, Entry, Error, Result, Scope, read, text};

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
            let (index, ranking) = (Index::new(db)?, Ranking::new(end + 1));
            let mut search = Search { db, index, query: &query, within, ranking };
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
    index: Index<'a>,
    query: &'a Query,
    within: &'a Ranges,
    ranking: Ranking,
}

impl Search<'_> {
    fn in_one_part(&mut self, needles: &[String]) -> Result<()> {
        if self.ranking.is_full() {
            return Ok(());
        }
        let filter = self.index.filter(needles)?;
        self.index.visit(&filter, i64::MAX, self.within, |part| {
            let judged = Found::judge(self.query, needles, part, read::part(self.db, part)?);
            let Some(found) = judged else { return Ok(ControlFlow::Continue(part)) };
            let message = found.message;
            self.ranking.offer(found);
            Ok(match self.ranking.is_full() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(message),
            })
        })?;
        self.ranking.close_batch();
        Ok(())
    }

    fn scattered(&mut self) -> Result<()> {
        if self.ranking.is_full() {
            return Ok(());
        }
        let mut words = Vec::new();
        for word in &self.query.words {
            words.push((word, self.index.filter(slice::from_ref(word))?));
        }
        words.sort_by_key(|(_, filter)| filter.parts());
        let mut messages = self.long_messages()?;
        let mut leads = Vec::new();
        for (word, filter) in words {
            leads.push((word, self.narrow(&mut messages, &filter)?));
        }
        for message in messages.iter().rev() {
            if let Some(found) = self.check_scattered(message, &leads)? {
                // There is little to rank these by, and each is costly to check.
                self.ranking.offer(found);
                self.ranking.close_batch();
            }
            if self.ranking.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// The messages in scope that have several parts and are no hit yet.
    fn long_messages(&self) -> Result<Ranges> {
        let Some(span) = self.within.span_below(i64::MAX) else { return Ok(Ranges::default()) };
        let mut long = self.db.prepare_cached(
            "SELECT id, end_part FROM message INDEXED BY long_message
             WHERE end_part > id + 1 AND id BETWEEN ? AND ?",
        )?;
        let wanted = |id| self.within.find(id).is_some() && !self.ranking.messages.contains(&id);
        let messages = long.query_map(span.into_inner(), |row| Ok(row.get(0)?..row.get(1)?))?;
        let messages =
            messages.filter(|row| row.as_ref().map_or(true, |parts| wanted(parts.start)));
        Ok(messages.collect::<Result<_, _>>()?)
    }

    /// Keeps the messages that may hold a word, and returns the parts to look in. Returns `None`
    /// where reading the messages is cheaper than asking the index.
    fn narrow(&self, messages: &mut Ranges, filter: &Filter) -> Result<Option<Ranges>> {
        let Some(reads) = self.index.reads_saved(filter, messages) else { return Ok(None) };
        let (mut kept, mut proposed) = (Vec::new(), Vec::new());
        // The words after this one exclude messages too, so it gets only a share.
        self.index.visit(filter, reads / 4, messages, |part| {
            kept.extend(messages.find(part).cloned());
            proposed.push(part..part + 1);
            Ok(ControlFlow::Continue(part))
        })?;
        kept.dedup();
        *messages = kept.into_iter().collect();
        Ok(Some(proposed.into_iter().collect()))
    }

    /// If the message has every word, judges it by the first.
    fn check_scattered(
        &self,
        message: Range<i64>,
        leads: &[(&String, Option<Ranges>)],
    ) -> Result<Option<Found>> {
        let mut folded = HashMap::new();
        let mut shown = None;
        'words: for (word, proposed) in leads {
            let likely = |&part: &i64| proposed.as_ref().is_none_or(|p| p.find(part).is_some());
            for part in message.clone().filter(likely) {
                let text = match folded.entry(part) {
                    hash_map::Entry::Occupied(known) => known.into_mut(),
                    hash_map::Entry::Vacant(new) => {
                        new.insert(text::fold(&read::part(self.db, part)?.1))
                    }
                };
                if memmem::find(text.as_bytes(), word.as_bytes()).is_some() {
                    shown.get_or_insert((part, *word));
                    continue 'words;
                }
            }
            return Ok(None);
        }
        let Some((part, word)) = shown else { return Ok(None) };
        Ok(Found::judge(self.query, slice::from_ref(word), part, read::part(self.db, part)?))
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
const SNIPPET_CHARS: usize = 300;
const LEAD_CHARS: usize = 100;
