//! Finding a history in the tree, and what it may see.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params};

use super::rows::rows;
use super::{Archive, Key, Result};

/// A set of archived turns, as they were when the scope was made.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The ids of each turn's parts, by the turn's id.
    pub(super) turns: HashMap<i64, Range<i64>>,
    pub(super) parts: Ranges,
    /// The text is of other sessions than the reader's, so secrets in it are masked.
    pub(super) is_foreign: bool,
}

impl Scope {
    /// Whether it holds no message.
    pub fn is_empty(&self) -> bool {
        self.parts.0.is_empty()
    }

    /// The turns of this scope that are not in `own`, as the text of other sessions.
    pub fn foreign_to(mut self, own: &Self) -> Self {
        self.turns.retain(|turn, _| !own.turns.contains_key(turn));
        Self { is_foreign: true, ..Self::new(self.turns) }
    }

    pub fn intersection(mut self, other: &Self) -> Self {
        self.turns.retain(|turn, _| other.turns.contains_key(turn));
        Self { is_foreign: self.is_foreign, ..Self::new(self.turns) }
    }

    /// The turns that meet a condition in SQL.
    pub(super) fn select(db: &Connection, condition: &str, values: impl Params) -> Result<Self> {
        let sql = format!("SELECT id, first_part, end_part FROM turn WHERE {condition}");
        let turns = rows(db, &sql, values, |row| Ok((row.get(0)?, row.get(1)?..row.get(2)?)))?;
        Ok(Self::new(turns.into_iter().collect()))
    }

    fn new(turns: HashMap<i64, Range<i64>>) -> Self {
        Self { parts: turns.values().cloned().collect(), turns, is_foreign: false }
    }
}

impl Archive {
    /// What a conversation with this history may see: its own turns, and those linked before them.
    pub fn scope(&self, keys: &[Key]) -> Result<Scope> {
        self.reading(|db| ancestry(db, tip(db, keys)?))
    }

    /// The conversation that first stored the last of these turns that is known.
    pub fn newest_owner(&self, keys: &[Key]) -> Result<Option<String>> {
        self.reading(|db| {
            let mut select = db.prepare_cached("SELECT session FROM turn WHERE key = ?")?;
            let owners = keys.iter().rev().map(|key| select.query_row([key], |row| row.get(0)));
            Ok(owners.filter_map(|owner| owner.optional().transpose()).next().transpose()?)
        })
    }

    pub fn has_turn(&self, key: &Key) -> Result<bool> {
        self.reading(|db| Ok(find(db, key)?.is_some()))
    }

    /// The scope of the chain that the session last added or linked.
    pub fn scope_of_session(&self, session: &str) -> Result<Scope> {
        self.reading(|db| ancestry(db, newest(db, session)?))
    }

    /// Every chain that the session or one of its subagents has used, rewound ones too.
    pub fn scope_of_whole_session(&self, session: &str) -> Result<Scope> {
        let sql = "SELECT turn FROM claim WHERE session = ?1 OR session > ?1 || '/' AND session < ?1 || '0'";
        self.reading(|db| ancestry(db, rows(db, sql, [session], |row| row.get(0))?))
    }

    /// The turns that were archived at this time or later.
    pub fn scope_since(&self, time: Timestamp) -> Result<Scope> {
        self.reading(|db| Scope::select(db, "stored_at >= ?", [time.as_millisecond()]))
    }

    /// The scope of every chain that the session has used, rewound ones too.
    pub fn scope_of_all_branches(&self, session: &str) -> Result<Scope> {
        let sql = "SELECT turn FROM claim WHERE session = ?";
        self.reading(|db| ancestry(db, rows(db, sql, [session], |row| row.get(0))?))
    }
}

/// Ranges of part ids: ascending, disjoint and none empty.
#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Range<i64>>);

impl Ranges {
    /// From the archive's first part to its last.
    pub fn everything(db: &Connection) -> Result<Self> {
        let sql = "SELECT coalesce((SELECT min(id) FROM part), 0),
                          coalesce((SELECT max(id) + 1 FROM part), 0)";
        let all = db.prepare_cached(sql)?.query_row([], |row| Ok(row.get(0)?..row.get(1)?))?;
        Ok(Self::from_iter(Some(all)))
    }

    /// How many of the ids are `first` or above.
    pub fn count_from(&self, first: i64) -> i64 {
        self.0.iter().map(|range| (range.end - range.start.max(first)).max(0)).sum()
    }

    pub fn contains(&self, part: i64) -> bool {
        self.among(&(part..part + 1)).next().is_some()
    }

    /// The ranges, cut to these ids.
    pub fn among(&self, ids: &Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let later = &self.0[self.0.partition_point(|range| range.end <= ids.start)..];
        let overlapping = later.iter().take_while(|range| range.start < ids.end);
        overlapping.map(|range| range.start.max(ids.start)..range.end.min(ids.end))
    }
}

impl FromIterator<Range<i64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<i64>>>(disjoint: I) -> Self {
        let mut ranges: Vec<_> = disjoint.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let touches = joined.end == next.start;
            if touches {
                joined.end = next.end;
            }
            touches
        });
        Self(ranges)
    }
}

#[derive(Clone, Copy)]
pub struct Turn {
    pub id: i64,
    /// False for a linked root whose text has not arrived.
    pub stored: bool,
}

pub fn find(db: &Connection, key: &Key) -> Result<Option<Turn>> {
    Ok(db
        .prepare_cached("SELECT id, stored_at NOT NULL FROM turn WHERE key = ?")?
        .query_row([key], |row| Ok(Turn { id: row.get(0)?, stored: row.get(1)? }))
        .optional()?)
}

/// How many leading keys name a turn that counts, and the last such turn. A turn is never there
/// without its ancestors, so bisection finds it.
pub fn prefix(
    db: &Connection,
    keys: &[Key],
    counts: impl Fn(&Turn) -> bool,
) -> Result<(usize, Option<i64>)> {
    let (mut low, mut high, mut last) = (0, keys.len(), None);
    while low < high {
        let middle = low.midpoint(high);
        match find(db, &keys[middle])?.filter(&counts) {
            Some(turn) => (low, last) = (middle + 1, Some(turn.id)),
            None => high = middle,
        }
    }
    Ok((low, last))
}

/// The last turn of this chain that the archive knows.
pub fn tip(db: &Connection, keys: &[Key]) -> Result<Option<i64>> {
    Ok(prefix(db, keys, |_| true)?.1)
}

pub fn newest(db: &Connection, session: &str) -> Result<Option<i64>> {
    Ok(db
        .prepare_cached("SELECT turn FROM claim WHERE session = ? AND newest")?
        .query_row([session], |row| row.get(0))
        .optional()?)
}

fn ancestry(db: &Connection, tips: impl IntoIterator<Item = i64>) -> Result<Scope> {
    // A parent is older than its child, so one scan backwards meets them all. It starts anew where
    // other conversations' turns lie between.
    let mut older = db.prepare_cached(
        "SELECT id, parent, first_part, end_part FROM turn WHERE id <= ? ORDER BY id DESC",
    )?;
    let mut turns = HashMap::new();
    let mut starts = Vec::from_iter(tips);
    while let Some(start) = starts.pop() {
        let mut rows = older.query([start])?;
        while let Some(row) = rows.next()? {
            let (id, parent): (i64, Option<i64>) = (row.get(0)?, row.get(1)?);
            if turns.insert(id, row.get(2)?..row.get(3)?).is_some() {
                break;
            }
            if parent != Some(id - 1) {
                starts.extend(parent);
                break;
            }
        }
    }
    let sql =
        "SELECT id, parent, first_part, end_part FROM turn INDEXED BY findings_turn WHERE kind = 2";
    for (id, parent, start, end) in rows(db, sql, [], |row| <(i64, i64, _, _)>::try_from(row))? {
        if turns.contains_key(&parent) {
            turns.insert(id, start..end);
        }
    }
    Ok(Scope::new(turns))
}
