//! Giving stored turns the keys that this version computes for them.

use super::{Archive, Key, Message, Result, read, scope};

impl Archive {
    /// Follows a chain by its `old` keys for as long as `is_same(index, messages)` accepts the
    /// text, and moves those turns to their `new` keys. A turn may have had either of two keys. The
    /// lists leave out the root. Returns the indexes of the turns that were accepted.
    pub fn rekey(
        &self,
        old: &[[Key; 2]],
        new: &[Key],
        is_same: impl Fn(usize, &[Message]) -> bool,
    ) -> Result<Vec<usize>> {
        let (mut accepted, mut moves) = (Vec::new(), Vec::new());
        self.reading(|db| {
            let (mut previous, mut stored_twice) = (None, false);
            for (index, ([first, second], new)) in old.iter().zip(new).enumerate() {
                let under_new = scope::find(db, new)?;
                let Some(turn) = scope::find(db, first)?.or(scope::find(db, second)?) else {
                    let Some(moved_earlier) = under_new else { break };
                    previous = Some(moved_earlier.id);
                    continue;
                };
                let select = "SELECT parent FROM turn WHERE id = ?";
                let parent = db.query_row(select, [turn.id], |row| row.get(0))?;
                let follows = previous.is_none() || previous == parent;
                if !follows || !is_same(index, &read::messages(db, turn.id)?) {
                    break;
                }
                accepted.push(index);
                // A turn under a new key must have all its ancestors under theirs.
                stored_twice |= under_new.is_some();
                if !stored_twice {
                    moves.push((turn.id, new));
                }
                previous = Some(turn.id);
            }
            Ok(())
        })?;
        if !moves.is_empty() {
            self.writing(|db| {
                let mut update = db.prepare("UPDATE OR IGNORE turn SET key = ?2 WHERE id = ?1")?;
                Ok(moves.iter().try_for_each(|values| update.execute(*values).map(drop))?)
            })?;
        }
        Ok(accepted)
    }
}
