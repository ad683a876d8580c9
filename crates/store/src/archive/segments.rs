//! Building the index, after the text is stored.
//!
//! The index is a list of segments, each for a range of parts, and each written once. New text
//! gets a small segment. When neighbouring small segments are many or have enough text, one replaces
//! them. Deleting a part deletes its segment, so no trace of it stays, and the other parts of that
//! segment are indexed again.

use std::ops::{Range, RangeInclusive};

use rusqlite::{Connection, ffi};

use super::grams::{self, TERM_BITS, Term};
use super::rows::rows;
use super::{Archive, Result, TRANSACTION_BYTES, postings, text};

#[derive(Clone)]
pub struct Segment {
    id: i64,
    pub parts: Range<i64>,
    is_full: bool,
}

/// The parts that the next segment is to index.
struct Plan {
    parts: Range<i64>,
    count: i64,
    bytes: i64,
    is_full: bool,
}

impl Archive {
    /// Builds one segment, if one is due, and returns whether it did. Only the final write holds a
    /// lock for long. Searches find the same text before and after: the index makes them faster.
    pub fn index_next(&self) -> Result<bool> {
        let Some(plan) = self.reading(next_plan)? else { return Ok(false) };
        let Range { start, end } = plan.parts;
        let (mut builder, mut next) = (postings::Builder::new(), start);
        while let batch = self.reading(|db| read_batch(db, next..end))?
            && let Some((last, _)) = batch.last()
        {
            next = last + 1;
            for (part, text) in batch {
                let offset = (part - start) as u16;
                grams::document(&text::fold(&text), |term| builder.add(term, offset));
            }
        }
        let rows = builder.into_rows((end - start) as u32);
        self.writing(|db| {
            // A part that was deleted meanwhile must not come back as postings.
            let sql = "SELECT count(*) FROM part WHERE id >= ? AND id < ?";
            if db.query_row(sql, [start, end], |row| row.get::<_, i64>(0))? != plan.count {
                return Ok(());
            }
            delete_overlapping(db, &plan.parts)?;
            let sql = "INSERT INTO segment (first_part, end_part, is_full) VALUES (?, ?, ?)";
            let segment = db.prepare_cached(sql)?.insert((start, end, plan.is_full))?;
            let mut insert = db.prepare_cached("INSERT INTO posting VALUES (?, ?)")?;
            for row in rows {
                insert.execute((row_id(segment, row.last_term), row.lists))?;
            }
            Ok(())
        })?;
        Ok(true)
    }
}

impl Segment {
    pub fn width(&self) -> u32 {
        (self.parts.end - self.parts.start) as u32
    }

    /// Visits the offset of each part that has one of these terms, once for each such term.
    pub fn postings(
        &self,
        db: &Connection,
        terms: &RangeInclusive<Term>,
        mut visit: impl FnMut(u32),
    ) -> Result<()> {
        let mut select =
            db.prepare_cached("SELECT id, lists FROM posting WHERE id >= ? AND id < ?")?;
        let mut rows = select.query([row_id(self.id, *terms.start()), row_id(self.id + 1, 0)])?;
        while let Some(row) = rows.next()? {
            let last_term = (row.get::<_, i64>(0)? - row_id(self.id, 0)) as Term;
            let lists = row.get_ref(1)?.as_blob().unwrap_or_default();
            postings::read(lists, last_term, self.width(), terms, &mut visit).ok_or_else(|| {
                rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), None)
            })?;
            if last_term >= *terms.end() {
                break;
            }
        }
        Ok(())
    }
}

/// In the order of their parts.
pub fn all(db: &Connection) -> Result<Vec<Segment>> {
    let sql = "SELECT id, first_part, end_part, is_full FROM segment ORDER BY end_part";
    rows(db, sql, [], |row| {
        Ok(Segment { id: row.get(0)?, parts: row.get(1)?..row.get(2)?, is_full: row.get(3)? })
    })
}

/// The ranges of ids that none of these segments has, ascending. The last has no end.
pub fn gaps<'a>(segments: impl IntoIterator<Item = &'a Segment>) -> Vec<Range<i64>> {
    let (mut gaps, mut start) = (Vec::new(), 0);
    for Segment { parts, .. } in segments {
        gaps.extend((start < parts.start).then_some(start..parts.start));
        start = parts.end;
    }
    gaps.push(start..i64::MAX);
    gaps
}

/// Deletes the segments that index any of these parts.
pub fn delete_overlapping(db: &Connection, parts: &Range<i64>) -> Result<()> {
    if parts.is_empty() {
        return Ok(());
    }
    let mut delete = db
        .prepare_cached("DELETE FROM segment WHERE end_part > ? AND first_part < ? RETURNING id")?;
    let deleted = delete.query_map([parts.start, parts.end], |row| row.get(0))?;
    for segment in deleted.collect::<Result<Vec<i64>, _>>()? {
        db.prepare_cached("DELETE FROM posting WHERE id >= ? AND id < ?")?
            .execute([row_id(segment, 0), row_id(segment + 1, 0)])?;
    }
    Ok(())
}

/// The newest text comes first, since it is searched most.
fn next_plan(db: &Connection) -> Result<Option<Plan>> {
    let segments = all(db)?;
    let between_full = gaps(segments.iter().filter(|segment| segment.is_full));
    for gap in gaps(&segments).into_iter().rev() {
        let is_growing = gap.end == i64::MAX;
        let is_due = |plan: &Plan| !is_growing || plan.is_full || plan.bytes >= MIN_SEGMENT_BYTES;
        if let Some(small) = plan(db, &gap)?.filter(is_due) {
            let around = between_full.iter().find(|it| it.contains(&gap.start)).unwrap_or(&gap);
            let neighbours = segments.iter().filter(|it| around.contains(&it.parts.start)).count();
            let joined = plan(db, around)?.filter(|it| it.is_full || neighbours >= MAX_NEIGHBOURS);
            return Ok(joined.or(Some(small)));
        }
    }
    Ok(None)
}

/// As many of the first parts among these ids as a segment takes. `None` if there is no part.
fn plan(db: &Connection, ids: &Range<i64>) -> Result<Option<Plan>> {
    let sql = "SELECT id, octet_length(text) FROM part WHERE id >= ? AND id < ?";
    let mut select = db.prepare_cached(sql)?;
    let mut plan = None;
    for row in select.query_map([ids.start, ids.end], |row| <(i64, i64)>::try_from(row))? {
        let (part, bytes) = row?;
        let plan =
            plan.get_or_insert(Plan { parts: part..part, count: 0, bytes: 0, is_full: false });
        plan.is_full =
            plan.bytes >= FULL_SEGMENT_BYTES || part - plan.parts.start > u16::MAX.into();
        if plan.is_full {
            break;
        }
        plan.parts.end = part + 1;
        plan.count += 1;
        plan.bytes += bytes;
    }
    Ok(plan)
}

/// The first few parts among these ids. A long read would hold up a deletion.
fn read_batch(db: &Connection, ids: Range<i64>) -> Result<Vec<(i64, String)>> {
    let sql = "SELECT id, text FROM part WHERE id >= ? AND id < ? LIMIT ?";
    let limit = TRANSACTION_BYTES as i64 / text::PART_CHARS as i64;
    rows(db, sql, [ids.start, ids.end, limit], |row| row.try_into())
}

fn row_id(segment: i64, term: Term) -> i64 {
    segment << TERM_BITS | i64::from(term)
}

/// Scanning less new text than this takes a search a fraction of a millisecond.
const MIN_SEGMENT_BYTES: i64 = 64 << 10;
/// This many small segments in a row are joined, even if they do not make a full one.
const MAX_NEIGHBOURS: usize = 24;
/// A search asks each segment, and building one takes about three times its text in memory.
const FULL_SEGMENT_BYTES: i64 = 8 << 20;
