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

/// The parts that have a filter's terms, among the newest of a scope.
pub struct Sample {
    pub parts: Vec<i64>,
    /// How many parts were looked among.
    pub among: i64,
    pub steps: i64,
}

impl Filter {
    /// For parts that pass every one of these.
    pub fn all(filters: &[Self]) -> Self {
        // The rarest term of each needle excludes more than the second of any.
        let mut terms: Vec<_> =
            filters.iter().flat_map(|filter| filter.0.iter().enumerate()).collect();
        terms.sort_unstable();
        Self(terms.into_iter().map(|(_, term)| *term).collect())
    }

    /// About how many parts have its rarest term.
    pub fn parts(&self) -> i64 {
        self.0[0].0
    }

    /// The first term and those others that fit into `steps`, with the steps that they take.
    fn affordable(&self, steps: i64) -> (String, i64) {
        let (mut terms, mut taken) = (Vec::new(), 0);
        for &(parts, term) in self.0.iter().take(MAX_TERMS) {
            if terms.is_empty() || taken + parts <= steps {
                terms.push(term);
                taken += parts;
            }
        }
        (grams::spell(&terms), taken)
    }
}

impl<'a> Index<'a> {
    pub fn new(db: &'a Connection) -> Result<Self> {
        let all = Ranges::everything(db)?.span_below(i64::MAX).unwrap_or(0..=0);
        let (first_part, parts) = (*all.start(), all.end() - all.start() + 1);
        Ok(Self { db, first_part, parts, frequencies: HashMap::new() })
    }

    /// The needle is folded, and not empty.
    pub fn filter(&mut self, needle: &str) -> Result<Filter> {
        let mut terms = Vec::new();
        for term in grams::cover(needle) {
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

    /// Lists the filter's parts in about `steps`: all of them, or if it is common, the newest.
    pub fn sample(&self, filter: &Filter, steps: i64, within: &Ranges) -> Result<Sample> {
        let Some(span) = within.span_below(i64::MAX) else {
            return Ok(Sample { parts: Vec::new(), among: 0, steps: 0 });
        };
        let width = span.end() - span.start() + 1;
        let for_rows = filter.parts() * STEPS_PER_ROW;
        // With too few terms, a rare word made of common pieces would seem common.
        let at_least = filter.0.iter().take(MIN_SAMPLED_TERMS).map(|(parts, _)| parts).sum();
        let (terms, for_terms) =
            filter.affordable((steps * self.parts / width - for_rows).max(at_least));
        let affordable_width = (steps * self.parts / (for_terms + for_rows).max(1)).clamp(1, width);
        let first = span.end() + 1 - affordable_width;
        let sql = "SELECT rowid FROM gram WHERE gram MATCH ? AND rowid >= ? AND rowid <= ?";
        let mut parts = Vec::new();
        for part in
            self.db.prepare_cached(sql)?.query_map((terms, first, span.end()), |row| row.get(0))?
        {
            parts.extend(Some(part?).filter(|part| within.find(*part).is_some()));
        }
        let steps = (for_terms + for_rows) * affordable_width / self.parts;
        Ok(Sample { parts, among: within.count_from(first), steps })
    }

    /// Visits the matching parts, newest first, and spends at most about `steps` on excluding others.
    pub fn visit(
        &self,
        filter: &Filter,
        steps: i64,
        within: &Ranges,
        mut visitor: impl FnMut(i64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut matching = self.db.prepare_cached(
            "SELECT rowid FROM gram WHERE gram MATCH ? AND rowid >= ? AND rowid <= ?
             ORDER BY rowid DESC",
        )?;
        let (terms, _) = filter.affordable(steps.min(filter.parts() * STEPS_PER_READ));
        let mut below = i64::MAX;
        'seek: while let Some(span) = within.span_below(below) {
            let mut rows = matching.query((&terms, span.start(), span.end()))?;
            let mut passed = 0;
            while let Some(row) = rows.next()? {
                let part = row.get(0)?;
                if within.find(part).is_some() {
                    if visitor(part)?.is_break() {
                        return Ok(());
                    }
                    passed = 0;
                } else if passed < SEEK_AFTER {
                    passed += 1;
                } else {
                    below = part;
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
const MIN_SAMPLED_TERMS: usize = 2;
const MAX_TERMS: usize = 16;

/// After passing this many unwanted parts in a row, a new look-up is likely to be quicker.
const SEEK_AFTER: usize = 1000;
