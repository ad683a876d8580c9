//! Storing turns, and recording which session uses them.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::scope::{self, Turn};
use super::{Archive, Key, Message, Result, TRANSACTION_BYTES, appendix, text};

/// A message whose text comes in pieces, so that no more than a few need be in memory.
pub struct Stream<'a> {
    pub role: String,
    /// About how long the text is.
    pub bytes: u64,
    pub pieces: Box<dyn Iterator<Item = String> + 'a>,
}

impl From<Message> for Stream<'_> {
    fn from(Message { role, text }: Message) -> Self {
        Self { role, bytes: text.len() as u64, pieces: Box::new(std::iter::once(text)) }
    }
}

impl Archive {
    /// Stores a chain, given whole from its root, and makes it the session's newest.
    /// The text is not indexed yet. `render(index)` is called only for turns that are not stored yet, with no lock held.
    pub fn add<'a, M: Into<Stream<'a>>>(
        &self,
        session: &str,
        keys: &[Key],
        mut render: impl FnMut(usize) -> Vec<M>,
        now: Timestamp,
    ) -> Result<()> {
        let mut has_written = false;
        let mut start = self.reading(|db| scope::prefix(db, keys, |turn| turn.stored))?.0;
        loop {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while start + batch.len() < keys.len() && bytes < TRANSACTION_BYTES {
                let turn: Vec<_> = render(start + batch.len()).into_iter().map(M::into).collect();
                bytes += turn.iter().map(|message| message.bytes).sum::<u64>() + ROW_BYTES;
                batch.push(turn);
            }
            let end = self.writing(|db| {
                // Others may have added or deleted turns of this chain during the rendering.
                let (mut end, mut tip) = scope::prefix(db, keys, |turn| turn.stored)?;
                while let Some(turn) = end.checked_sub(start).and_then(|at| batch.get_mut(at)) {
                    tip.map(|parent| appendix::empty_last_reply(db, parent)).transpose()?;
                    tip = Some(insert(db, session, &keys[end], tip, turn, now)?);
                    end += 1;
                    has_written = true;
                }
                claim(db, session, tip, now)?;
                Ok(end)
            })?;
            if end == keys.len() {
                break;
            }
            start = end;
        }
        if has_written {
            // A checkpoint syncs the WAL. After its own compaction, a client never sends this again.
            self.writer.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        }
        Ok(())
    }

    /// Records that the chain which starts with `root` continues the session's newest chain, and
    /// makes it the newest. A root that is already known keeps the ancestors that it has.
    pub fn link(&self, session: &str, root: &Key, now: Timestamp) -> Result<()> {
        self.writing(|db| {
            let id = match scope::find(db, root)? {
                Some(turn) => turn.id,
                None => create(db, session, root, scope::newest(db, session)?)?,
            };
            claim(db, session, Some(id), now)
        })
    }
}

pub(super) fn insert(
    db: &Connection,
    session: &str,
    key: &Key,
    parent: Option<i64>,
    messages: &mut [Stream],
    now: Timestamp,
) -> Result<i64> {
    let turn = match scope::find(db, key)? {
        Some(Turn { id, stored: true }) => return Ok(id),
        Some(linked_root) => linked_root.id,
        None => create(db, session, key, parent)?,
    };
    let first_part: i64 = db
        .prepare_cached("SELECT seq + 1 FROM sqlite_sequence WHERE name = 'part'")?
        .query_row([], |row| row.get(0))
        .optional()?
        .unwrap_or(1);
    let (mut part, mut bytes) = (first_part, 0);
    for message in messages.iter_mut() {
        let (id, mut chars) = (part, 0);
        let counted = message.pieces.by_ref().inspect(|piece| {
            chars += piece.chars().count() as i64;
            bytes += piece.len() as i64;
        });
        for text in text::parts(counted) {
            db.prepare_cached("INSERT INTO part VALUES (?, ?, ?)")?.execute((part, id, text))?;
            part += 1;
        }
        let row = (id, part, turn, &message.role, chars);
        db.prepare_cached("INSERT INTO message VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
    }
    let count = messages.len() as i64;
    db.prepare_cached(
        "UPDATE turn SET stored_at = ?, first_part = ?, end_part = ?, messages = ?, bytes = ?
         WHERE id = ?",
    )?
    .execute((now.as_millisecond(), first_part, part, count, bytes, turn))?;
    Ok(turn)
}

fn create(db: &Connection, session: &str, key: &Key, parent: Option<i64>) -> Result<i64> {
    let sql = "INSERT INTO turn (key, parent, session) VALUES (?, ?, ?)";
    Ok(db.prepare_cached(sql)?.insert((key, parent, session))?)
}

/// Makes `tip` the session's newest claim. With `None`, its newest chain has nothing archived.
fn claim(db: &Connection, session: &str, tip: Option<i64>, now: Timestamp) -> Result<()> {
    db.prepare_cached("UPDATE claim SET newest = 0 WHERE session = ? AND newest")?
        .execute([session])?;
    if let Some(tip) = tip {
        db.prepare_cached("INSERT OR REPLACE INTO claim VALUES (?, ?, ?, 1)")?.execute(params![
            session,
            tip,
            now.as_millisecond()
        ])?;
    }
    Ok(())
}

/// What a turn counts for besides its text, so that a batch of tiny turns is bounded too.
pub const ROW_BYTES: u64 = 256;
