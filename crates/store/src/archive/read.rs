//! Reading stored messages, their parts and their neighbours.

use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};

use super::text::{self, PART_CHARS};
use super::{Entry, Error, Message, Result, Scope};

/// A message that exists, and its turn.
pub fn entry(db: &Connection, id: i64) -> Result<(Entry, i64)> {
    find_entry(db, id)?.ok_or(Error::NoMessage(id))
}

pub fn find_entry(db: &Connection, id: i64) -> Result<Option<(Entry, i64)>> {
    let sql = "SELECT role, session, stored_at, chars, turn
               FROM message JOIN turn ON turn.id = message.turn WHERE message.id = ?";
    let found = db.prepare_cached(sql)?.query_row([id], |row| {
        let entry = Entry {
            id,
            role: row.get(0)?,
            session: row.get(1)?,
            archived_at: Timestamp::from_millisecond(row.get(2)?).unwrap_or_default(),
            chars: row.get::<_, i64>(3)? as usize,
        };
        Ok((entry, row.get(4)?))
    });
    Ok(found.optional()?)
}

pub fn is_visible(scope: Option<&Scope>, turn: i64) -> bool {
    scope.is_none_or(|scope| scope.turns.contains_key(&turn))
}

/// All of a turn's messages.
pub fn messages(db: &Connection, turn: i64) -> Result<Vec<Message>> {
    let mut select = db.prepare_cached(
        "SELECT message.id, role, chars FROM turn JOIN message
         ON message.id >= first_part AND message.id < turn.end_part
         WHERE turn.id = ? ORDER BY message.id",
    )?;
    let rows = select.query_map([turn], |row| <(i64, String, u32)>::try_from(row))?;
    rows.map(|row| {
        let (id, role, chars) = row?;
        Ok(Message { role, text: excerpt(db, id, 0..chars as usize)? })
    })
    .collect()
}

/// A part's message, and its text.
pub fn part(db: &Connection, id: i64) -> Result<(i64, String)> {
    let mut statement = db.prepare_cached("SELECT message, text FROM part WHERE id = ?")?;
    Ok(statement.query_row([id], |row| row.try_into())?)
}

/// These characters of a message that has them.
pub fn excerpt(db: &Connection, message: i64, chars: Range<usize>) -> Result<String> {
    let Range { mut start, end } = chars;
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

/// These characters of a message with secrets masked, also one that starts or ends outside them.
pub fn masked_excerpt(
    db: &Connection,
    message: &Entry,
    chars: Range<usize>,
    scanner: &mut mask::Scanner,
) -> Result<String> {
    let start = chars.start.saturating_sub(MASKED_CHARS_BEFORE);
    let text = excerpt(db, message.id, start..message.chars.min(chars.end + MASKED_CHARS_AFTER))?;
    let byte = |offset: usize| text::split(&text, offset - start).0.len();
    Ok(scanner.mask_part(&text, byte(chars.start)..byte(chars.end)))
}

pub fn before(db: &Connection, id: i64, turn: i64, scope: Option<&Scope>) -> Result<Option<i64>> {
    let mut last_before = db.prepare_cached(
        "SELECT parent, (SELECT max(id) FROM message
                         WHERE id >= first_part AND id < min(turn.end_part, ?))
         FROM turn WHERE id = ?",
    )?;
    let (mut next, mut limit) = (Some(turn), id);
    while let Some(turn) = next.filter(|turn| is_visible(scope, *turn)) {
        let (parent, found): (_, Option<i64>) =
            last_before.query_row([limit, turn], |row| row.try_into())?;
        if found.is_some() {
            return Ok(found);
        }
        (next, limit) = (parent, i64::MAX);
    }
    Ok(None)
}

pub fn after(db: &Connection, id: i64, turn: i64, scope: Option<&Scope>) -> Result<Option<i64>> {
    let mut first_after = db.prepare_cached(
        "SELECT (SELECT min(id) FROM message WHERE id >= max(first_part, ?) AND id < turn.end_part)
         FROM turn WHERE id = ?",
    )?;
    let mut children =
        db.prepare_cached("SELECT id FROM turn WHERE parent = ? AND kind != 2 ORDER BY id")?;
    let (mut pending, mut limit) = (vec![turn], id + 1);
    while let Some(turn) = pending.pop() {
        if let Some(found) = first_after.query_row([limit, turn], |row| row.get(0))? {
            return Ok(Some(found));
        }
        for child in children.query_map([turn], |row| row.get(0))? {
            pending.extend(Some(child?).filter(|child| is_visible(scope, *child)));
        }
        limit = 0;
    }
    Ok(None)
}

/// The start of a private key of 4,096 bits is at most this far before its last line.
const MASKED_CHARS_BEFORE: usize = 4_000;
const MASKED_CHARS_AFTER: usize = 600;
