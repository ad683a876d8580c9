//! Storing text that belongs to a conversation, and that none of its requests holds.

use jiff::Timestamp;
use rusqlite::Connection;

use super::provenance::{self, Provenance};
use super::{Archive, Key, Message, Result, add, scope};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Appendix {
    /// The reply that ended a turn. If the conversation ends there, no request ever repeats it.
    LastReply = 1,
    /// The decisions and the state of a summary.
    Findings = 2,
}

impl Archive {
    /// Hangs `text` on the stored turn `parent`. Nothing is stored if that turn has been deleted.
    pub fn add_appendix(
        &self,
        session: &str,
        parent: &Key,
        (kind, text): (Appendix, &str),
        provenance: Provenance,
        now: Timestamp,
    ) -> Result<()> {
        let key = conversation::Digest::of(&[parent, &[kind as u8], text.as_bytes()]).0;
        self.writing(|db| {
            let Some(parent) = scope::find(db, parent)?.map(|turn| turn.id) else { return Ok(()) };
            let sql = "SELECT 1 FROM turn WHERE parent = ? AND kind = 0";
            if kind == Appendix::LastReply && db.prepare_cached(sql)?.exists([parent])? {
                return Ok(());
            }
            let role = if kind == Appendix::LastReply { "assistant" } else { "summary" };
            let message = Message { role: role.to_owned(), text: text.to_owned() };
            let turn = add::insert(db, session, &key, Some(parent), &mut [message.into()], now)?;
            db.prepare_cached("UPDATE turn SET kind = ? WHERE id = ?")?
                .execute((kind as u8, turn))?;
            db.prepare_cached("INSERT OR REPLACE INTO claim VALUES (?, ?, ?, 0)")?.execute((
                session,
                turn,
                now.as_millisecond(),
            ))?;
            provenance::record(db, &[key], (0, 0), provenance)
        })
    }
}

/// Empties the last reply of a turn that is about to get a child, since the child has that reply.
/// The parts stay as empty rows, because deleting one would mean indexing its segment again.
pub(super) fn empty_last_reply(db: &Connection, parent: i64) -> Result<()> {
    let sql =
        "UPDATE turn SET messages = 0, bytes = 0 WHERE parent = ? AND kind = 1 AND messages > 0
               RETURNING first_part, end_part";
    for parts in super::rows::rows(db, sql, [parent], |row| <(i64, i64)>::try_from(row))? {
        db.prepare_cached("UPDATE part SET text = '' WHERE id >= ? AND id < ?")?.execute(parts)?;
        db.prepare_cached("DELETE FROM message WHERE id >= ? AND id < ?")?.execute(parts)?;
    }
    Ok(())
}
