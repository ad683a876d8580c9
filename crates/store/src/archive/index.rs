//! Asking the full-text index which parts may hold a text.
//!
//! FTS5 walks the whole list of every term in a query, however rare the rarest is. So each term's
//! frequency is sampled first, and the query gets only those that are worth their walk.

use std::collections::HashMap;
use std::ops::ControlFlow;

use rusqlite::Connection;

use super::scope::Ranges;
use super::{Result, grams};

pub struct Index<'a> {
    db: &'a Connection,
    first_part: i64,
    /// From the first part's id to the last's. Deleted ids count, as they do in the samples.
    parts: i64,
    /// About how many parts have each term that was sampled.
    frequencies: HashMap<u32, i64>,
}

/// Terms that a part must have to hold some needles, each with its frequency, the rarest first.
pub struct Filter(Vec<(i64, u32)>);

impl Filter {
    /// About how many parts have its rarest term.
    pub fn parts(&self) -> i64 {
        self.0[0].0
    }

    /// The rarest term, and as many more as cost less to walk than reading `reads` parts would.
    fn affordable(&self, reads: i64) -> String {
        let mut steps = (reads.min(self.parts()) * STEPS_PER_READ).min(MAX_STEPS).max(self.parts());
        let terms = self.0.iter().take(MAX_TERMS).map_while(|&(parts, term)| {
            steps -= parts;
            (steps >= 0).then_some(term)
        });
        grams::spell(&terms.collect::<Vec<_>>())
    }
}

impl<'a> Index<'a> {
    pub fn new(db: &'a Connection) -> Result<Self> {
        let sql = "SELECT coalesce((SELECT min(id) FROM part), 0),
                          coalesce((SELECT max(id) FROM part), 0)";
        let (first_part, last): (i64, i64) =
            db.prepare_cached(sql)?.query_row([], |row| row.try_into())?;
        Ok(Self { db, first_part, parts: last - first_part + 1, frequencies: HashMap::new() })
    }

    /// The needles are folded, and none is empty.
    pub fn filter(&mut self, needles: &[String]) -> Result<Filter> {
        let mut terms = Vec::new();
        for term in needles.iter().flat_map(|needle| grams::cover(needle)) {
            let parts = self.frequency(term)?;
            terms.push((parts, term));
            if parts <= FEW_PARTS {
                break;
            }
        }
        terms.sort_unstable();
        terms.dedup();
        Ok(Filter(terms))
    }

    /// About how many parts must be read to find a word in each of these long messages, or `None`
    /// if that is quicker than asking the index.
    pub fn reads_saved(&self, filter: &Filter, messages: &Ranges) -> Option<i64> {
        let until_found = (self.parts / (filter.parts() * FULL_PART_DENSITY).max(1)).max(1);
        let reads = messages.iter().map(|parts| until_found.min(parts.end - parts.start)).sum();
        (reads * STEPS_PER_READ > filter.parts() * STEPS_PER_ROW).then_some(reads)
    }

    /// Visits the matching parts, newest first, and spends about as much on excluding others as
    /// `reads` read parts are worth. The visitor says below which id to go on.
    pub fn visit(
        &self,
        filter: &Filter,
        reads: i64,
        within: &Ranges,
        mut visitor: impl FnMut(i64) -> Result<ControlFlow<(), i64>>,
    ) -> Result<()> {
        let mut matching = self.db.prepare_cached(
            "SELECT rowid FROM gram WHERE gram MATCH ? AND rowid >= ? AND rowid <= ?
             ORDER BY rowid DESC",
        )?;
        let terms = filter.affordable(reads);
        let mut below = i64::MAX;
        'seek: while let Some(span) = within.span_below(below) {
            let mut rows = matching.query((&terms, span.start(), span.end()))?;
            let mut passed = 0;
            while let Some(row) = rows.next()? {
                let part = row.get(0)?;
                if part < below && within.find(part).is_some() {
                    let ControlFlow::Continue(limit) = visitor(part)? else { return Ok(()) };
                    (below, passed) = (limit, 0);
                } else if passed < SEEK_AFTER {
                    passed += 1;
                } else {
                    below = below.min(part);
                    continue 'seek;
                }
            }
            break;
        }
        Ok(())
    }

    /// Exact for a rare term; otherwise scaled up from how soon its list reaches [`SAMPLE`] parts.
    fn frequency(&mut self, term: u32) -> Result<i64> {
        if let Some(&known) = self.frequencies.get(&term) {
            return Ok(known);
        }
        let sql = "SELECT count(*), coalesce(max(rowid), 0)
                   FROM (SELECT rowid FROM gram WHERE gram MATCH ? LIMIT ?)";
        let (mut parts, last): (i64, i64) = self
            .db
            .prepare_cached(sql)?
            .query_row((grams::spell(&[term]), SAMPLE), |row| row.try_into())?;
        if parts == SAMPLE {
            parts = SAMPLE * self.parts / (last - self.first_part + 1);
        }
        self.frequencies.insert(term, parts);
        Ok(parts)
    }
}

const SAMPLE: i64 = 200;

/// So few that reading them all is quicker than sampling on.
const FEW_PARTS: i64 = 40;

/// Reading and checking a part takes about as long as this many steps along a term's list.
const STEPS_PER_READ: i64 = 200;
/// And taking a match from the index, about this many.
const STEPS_PER_ROW: i64 = 4;
/// A full part is about this much more likely to have a term than the average part.
const FULL_PART_DENSITY: i64 = 3;
const MAX_STEPS: i64 = 500_000;
const MAX_TERMS: usize = 16;

/// After passing this many unwanted parts in a row, a new look-up is likely to be quicker.
const SEEK_AFTER: usize = 1000;
