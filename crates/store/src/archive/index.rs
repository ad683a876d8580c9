//! Finding the parts of a scope that may hold a needle.
//!
//! A segment answers from its posting lists. Text that no segment has yet is scanned, once for all
//! of a search's needles, so a search misses nothing and waits for nothing.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range, RangeInclusive};

use memchr::memmem::Finder;
use rusqlite::Connection;

use super::grams::{self, Term};
use super::scope::Ranges;
use super::segments::{self, Segment};
use super::{Result, text};

pub struct Index<'a> {
    db: &'a Connection,
    within: &'a Ranges,
    /// Those that have parts of the scope, the newest first.
    stretches: Vec<Stretch>,
    needles: HashMap<String, Needle>,
}

/// The parts that may hold a needle, among the newest of the scope.
pub struct Sample {
    pub parts: Vec<i64>,
    /// How many parts were looked among.
    pub among: i64,
}

/// Consecutive parts that have one segment, or none.
struct Stretch {
    parts: Range<i64>,
    segment: Option<Segment>,
}

struct Needle {
    lookups: Vec<Lookup>,
    /// The parts that may hold it, ascending, for each stretch where they are known.
    found: Vec<Option<Vec<i64>>>,
}

/// A range of terms, and what the segments have shown so far of how common it is.
struct Lookup {
    terms: RangeInclusive<Term>,
    postings: u32,
    among: u32,
}

impl<'a> Index<'a> {
    /// `needles` are all that will be asked for. Each is folded, and none is empty.
    pub fn new(db: &'a Connection, within: &'a Ranges, needles: Vec<String>) -> Result<Self> {
        let segments = segments::all(db)?;
        let gaps = segments::gaps(&segments).into_iter();
        let mut stretches: Vec<_> = gaps.map(|parts| Stretch { parts, segment: None }).collect();
        let indexed = |it: Segment| Stretch { parts: it.parts.clone(), segment: Some(it) };
        stretches.extend(segments.into_iter().map(indexed));
        stretches.retain(|stretch| within.among(&stretch.parts).next().is_some());
        stretches.sort_unstable_by_key(|stretch| -stretch.parts.start);
        let needles = needles.into_iter().map(|text| {
            let needle = Needle::new(&text, &stretches);
            (text, needle)
        });
        let needles = needles.collect();
        let mut index = Self { db, within, stretches, needles };
        index.scan_unindexed()?;
        Ok(index)
    }

    /// All the parts that may hold the needle, or if it is common, about `enough` of the newest.
    pub fn sample(&mut self, needle: &str, enough: usize) -> Result<Sample> {
        let (mut parts, mut first) = (Vec::new(), 0);
        for stretch in 0..self.stretches.len() {
            parts.extend(self.parts(needle, stretch)?);
            if parts.len() >= enough {
                first = self.stretches[stretch].parts.start;
                break;
            }
        }
        Ok(Sample { parts, among: self.within.count_from(first) })
    }

    /// Visits the parts that may hold all the needles, newest first. Give the rarest needle first.
    pub fn visit(
        &mut self,
        needles: &[&str],
        mut visitor: impl FnMut(i64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Some((rarest, others)) = needles.split_first() else { return Ok(()) };
        for stretch in 0..self.stretches.len() {
            let mut parts = self.parts(rarest, stretch)?.to_vec();
            for needle in others {
                if !parts.is_empty() {
                    let also = self.parts(needle, stretch)?;
                    parts.retain(|part| also.binary_search(part).is_ok());
                }
            }
            for part in parts.into_iter().rev() {
                if visitor(part)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn parts(&mut self, needle: &str, stretch: usize) -> Result<&[i64]> {
        let Needle { lookups, found } =
            self.needles.get_mut(needle).expect("the index was given every needle");
        if let (None, Some(segment)) = (&found[stretch], &self.stretches[stretch].segment) {
            let mut parts = intersect(self.db, segment, lookups)?;
            parts.retain(|part| self.within.contains(*part));
            found[stretch] = Some(parts);
        }
        Ok(found[stretch].get_or_insert_default())
    }

    fn scan_unindexed(&mut self) -> Result<()> {
        let sql = "SELECT id, text FROM part WHERE id >= ? AND id < ? ORDER BY id";
        let mut select = self.db.prepare_cached(sql)?;
        let mut needles: Vec<_> =
            self.needles.iter_mut().map(|(text, needle)| (Finder::new(text), needle)).collect();
        for (at, stretch) in self.stretches.iter().enumerate() {
            for ids in self.within.among(&stretch.parts).filter(|_| stretch.segment.is_none()) {
                let mut rows = select.query([ids.start, ids.end])?;
                while let Some(row) = rows.next()? {
                    let folded = text::fold(&row.get::<_, String>(1)?);
                    for (finder, needle) in &mut needles {
                        if finder.find(folded.as_bytes()).is_some() {
                            needle.found[at].get_or_insert_default().push(row.get(0)?);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl Needle {
    fn new(text: &str, stretches: &[Stretch]) -> Self {
        let cover = grams::cover(text);
        let stride = cover.len().div_ceil(MAX_MEASURED_LOOKUPS).max(1);
        let lookup = |terms| Lookup { terms, postings: 0, among: 0 };
        let lookups = cover.into_iter().step_by(stride).map(lookup).collect();
        Self { lookups, found: vec![None; stretches.len()] }
    }
}

/// The segment's parts that pass the look-ups: each that is not measured yet, and the rarest others.
fn intersect(db: &Connection, segment: &Segment, lookups: &mut [Lookup]) -> Result<Vec<i64>> {
    let share = |lookup: &Lookup| lookup.postings as f32 / lookup.among.max(1) as f32;
    lookups.sort_by(|left, right| share(left).total_cmp(&share(right)));
    let words = segment.width().div_ceil(u64::BITS) as usize;
    let (mut passed, mut count) = (vec![u64::MAX; words], u32::MAX);
    for (done, lookup) in lookups.iter_mut().enumerate() {
        let enough = if count <= FEW_PARTS { LOOKUPS_FOR_FEW_PARTS } else { MAX_LOOKUPS };
        if count == 0 || (done >= enough && lookup.among > 0) {
            break;
        }
        let mut having = vec![0u64; words];
        segment.postings(db, &lookup.terms, |at| having[at as usize / 64] |= 1 << (at % 64))?;
        lookup.postings += having.iter().map(|word| word.count_ones()).sum::<u32>();
        lookup.among += segment.width();
        passed.iter_mut().zip(having).for_each(|(passed, having)| *passed &= having);
        count = passed.iter().map(|word| word.count_ones()).sum();
    }
    let mut parts = Vec::new();
    for (first, mut word) in segment.parts.clone().step_by(64).zip(passed) {
        while word != 0 {
            parts.push(first + i64::from(word.trailing_zeros()));
            word &= word - 1;
        }
    }
    Ok(parts)
}

/// Of a long needle, only this many terms are tried.
const MAX_MEASURED_LOOKUPS: usize = 128;
/// For one needle in one segment, once it is known which of its terms are rare.
const MAX_LOOKUPS: usize = 12;
/// Reading this many parts costs about as much as the look-ups that might exclude them.
const FEW_PARTS: u32 = 2;
const LOOKUPS_FOR_FEW_PARTS: usize = 4;
