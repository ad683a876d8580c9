//! Reading a message in pages.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::text::{self, PART_CHARS};
use super::{Archive, Entry, Error, Result, Scope};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub message: Entry,
    pub text: String,
    /// Where the next page starts, unless this is the last.
    pub next_offset: Option<usize>,
    /// The message before this one on its chain.
    pub before: Option<i64>,
    /// The message after it: in the scope, or without one, on the newest branch.
    pub after: Option<i64>,
}

impl Archive {
    /// Up to 12,000 characters of a message, from a character offset. `None` if the scope has no
    /// message with this id.
    pub fn read(&self, id: i64, scope: Option<&Scope>, offset: usize) -> Result<Option<Page>> {
        let visible = |turn: &i64| scope.is_none_or(|scope| scope.turns.contains(turn));
        self.reading(|db| {
            let turn = db
                .prepare_cached("SELECT turn FROM message WHERE id = ?")?
                .query_row([id], |row| row.get(0))
                .optional()?;
            let Some(turn) = turn.filter(visible) else { return Ok(None) };
            let message = entry(db, id)?;
            if offset > message.chars {
                return Err(Error::Offset { offset, chars: message.chars });
            }
            let end = message.chars.min(offset + PAGE_CHARS);
            Ok(Some(Page {
                text: excerpt(db, id, offset, end)?,
                next_offset: (end < message.chars).then_some(end),
                before: before(db, id, turn)?,
                after: after(db, id, turn, visible)?,
                message,
            }))
        })
    }
}

pub fn entry(db: &Connection, id: i64) -> Result<Entry> {
    let sql = "SELECT role, session, stored_at, chars
               FROM message JOIN turn ON turn.id = message.turn WHERE message.id = ?";
    Ok(db.prepare_cached(sql)?.query_row([id], |row| {
        Ok(Entry {
            id,
            role: row.get(0)?,
            session: row.get(1)?,
            archived_at: Timestamp::from_millisecond(row.get(2)?).unwrap_or_default(),
            chars: row.get::<_, i64>(3)? as usize,
        })
    })?)
}

/// A part's message, and its text.
pub fn part(db: &Connection, id: i64) -> Result<(i64, String)> {
    let mut statement = db.prepare_cached("SELECT message, text FROM part WHERE id = ?")?;
    Ok(statement.query_row([id], |row| row.try_into())?)
}

/// The characters `start..end` of a message that has them.
pub fn excerpt(db: &Connection, message: i64, mut start: usize, end: usize) -> Result<String> {
    let mut excerpt = String::new();
    while start < end {
        let (_, part) = part(db, message + (start / PART_CHARS) as i64)?;
        let skip = start % PART_CHARS;
        let take = (end - start).min(PART_CHARS - skip);
        excerpt.push_str(text::split(text::split(&part, skip).1, take).0);
        start += take;
    }
    Ok(excerpt)
}

fn before(db: &Connection, id: i64, turn: i64) -> Result<Option<i64>> {
    let mut last_before = db.prepare_cached(
        "SELECT parent, (SELECT max(id) FROM message
                         WHERE id >= first_part AND id < min(turn.end_part, ?))
         FROM turn WHERE id = ?",
    )?;
    let (mut next, mut limit) = (Some(turn), id);
    while let Some(turn) = next {
        let (parent, found): (_, Option<i64>) =
            last_before.query_row([limit, turn], |row| row.try_into())?;
        if found.is_some() {
            return Ok(found);
        }
        (next, limit) = (parent, i64::MAX);
    }
    Ok(None)
}

fn after(
    db: &Connection,
    id: i64,
    turn: i64,
    visible: impl Fn(&i64) -> bool,
) -> Result<Option<i64>> {
    let mut first_after = db.prepare_cached(
        "SELECT (SELECT min(id) FROM message WHERE id >= max(first_part, ?) AND id < turn.end_part)
         FROM turn WHERE id = ?",
    )?;
    let mut children = db.prepare_cached("SELECT id FROM turn WHERE parent = ? ORDER BY id")?;
    let (mut pending, mut limit) = (vec![turn], id + 1);
    while let Some(turn) = pending.pop() {
        if let Some(found) = first_after.query_row([limit, turn], |row| row.get(0))? {
            return Ok(Some(found));
        }
        for child in children.query_map([turn], |row| row.get(0))? {
            pending.extend(Some(child?).filter(&visible));
        }
        limit = 0;
    }
    Ok(None)
}

const PAGE_CHARS: usize = 12_000;
