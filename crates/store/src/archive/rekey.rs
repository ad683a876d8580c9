//! Giving stored turns the keys that this version computes for them.

use rusqlite::Connection;

use super::{Archive, Key, Message, Result, read, scope};

impl Archive {
    /// Follows a chain by its `old` keys for as long as `is_same(index, messages)` accepts the
    /// text, and moves those turns to their `new` keys. Both lists start with the same root.
    /// Returns the old keys of the turns that were accepted.
    pub fn rekey(
        &self,
        old: &[Key],
        new: &[Key],
        is_same: impl Fn(usize, &[Message]) -> bool,
    ) -> Result<Vec<Key>> {
        let (mut accepted, mut moves) = (Vec::new(), Vec::new());
        self.reading(|db| {
            let (mut parent, mut stored_twice) = (None, false);
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                let under_new = scope::find(db, new)?;
                let under_old = if old == new { None } else { scope::find(db, old)? };
                let Some(turn) = under_old else {
                    // It is the root, or an earlier call has moved it.
                    let Some(moved) = under_new else { break };
                    parent = Some(moved.id);
                    continue;
                };
                let select = "SELECT parent FROM turn WHERE id = ?";
                let follows = parent == db.query_row(select, [turn.id], |row| row.get(0))?;
                if !follows || !is_same(index, &messages(db, turn.id)?) {
                    break;
                }
                accepted.push(*old);
                // A turn under a new key must have all its ancestors under theirs.
                stored_twice |= under_new.is_some();
                if !stored_twice {
                    moves.push((old, new));
                }
                parent = Some(turn.id);
            }
            Ok(())
        })?;
        if !moves.is_empty() {
            self.writing(|db| {
                let mut update = db.prepare("UPDATE OR IGNORE turn SET key = ?2 WHERE key = ?1")?;
                Ok(moves.iter().try_for_each(|keys| update.execute(*keys).map(drop))?)
            })?;
        }
        Ok(accepted)
    }
}

fn messages(db: &Connection, turn: i64) -> Result<Vec<Message>> {
    let mut select = db.prepare_cached(
        "SELECT message.id, role, chars FROM turn JOIN message
         ON message.id >= first_part AND message.id < turn.end_part
         WHERE turn.id = ? ORDER BY message.id",
    )?;
    let rows = select.query_map([turn], |row| <(i64, String, u32)>::try_from(row))?;
    rows.map(|row| {
        let (id, role, chars) = row?;
        Ok(Message { role, text: read::excerpt(db, id, 0, chars as usize)? })
    })
    .collect()
}
