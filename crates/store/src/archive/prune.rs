//! Expiring and forgetting: dropping claims, then the turns that no claim holds.

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::{Deserialize, Serialize};

use super::add::ROW_BYTES;
use super::rows::rows;
use super::sessions::{is_among, session_of};
use super::{Archive, Error, Key, Result, TRANSACTION_BYTES, segments};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub messages: u64,
    /// Of their text.
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forgotten {
    pub deleted: Amount,
    /// What stays, because other sessions use it.
    pub kept: Amount,
    /// Those sessions.
    pub heirs: BTreeSet<String>,
}

impl Archive {
    /// Deletes what was last used more than `keep` ago, then the least recently used until the
    /// file is no larger than `max_bytes`. What a live session has used stays, even over the cap.
    pub fn expire(
        &self,
        now: Timestamp,
        keep: Duration,
        max_bytes: u64,
        live_sessions: &[impl AsRef<str>],
    ) -> Result<Amount> {
        let live =
            serde_json::Value::from_iter(live_sessions.iter().map(AsRef::as_ref)).to_string();
        let keep = i64::try_from(keep.as_millis()).unwrap_or(i64::MAX);
        let sql =
            format!("DELETE FROM claim WHERE used_at < ?1 AND NOT {}", is_among("session", 2));
        self.writing(|db| {
            Ok(db.execute(&sql, (now.as_millisecond().saturating_sub(keep), &live))?)
        })?;
        let mut deleted = self.prune_all()?;
        loop {
            self.shrink()?;
            let size = self.size()?;
            if size <= max_bytes {
                return Ok(deleted);
            }
            // Only shrinking shows what a deletion saved, so estimate from the text's share.
            let sql = "SELECT total(bytes) FROM turn";
            let text: f64 = self.reading(|db| Ok(db.query_row(sql, [], |row| row.get(0))?))?;
            let excess = (text * (1.0 - max_bytes as f64 / size as f64)) as u64;
            let goal = deleted.bytes + excess;
            while deleted.bytes <= goal {
                let Some(turn) = self.writing(|db| drop_oldest_claim(db, &live))? else {
                    self.shrink()?;
                    return Ok(deleted);
                };
                deleted += self.prune(vec![turn])?;
            }
        }
    }

    /// Deletes what only these sessions and their subagents use, and leaves no trace of it in the
    /// files.
    pub fn forget(&self, sessions: &[&str]) -> Result<Forgotten> {
        let sessions = serde_json::Value::from(sessions).to_string();
        let (kept, heirs) = self.writing(|db| disown(db, &sessions))?;
        let deleted = self.prune_all()?;
        self.scrub()?;
        Ok(Forgotten { deleted, kept, heirs })
    }

    /// The keys of the first turns with text that only these sessions use, or of all sessions' for
    /// `None`. A history that has such a turn continues one of those sessions.
    pub fn first_own_turns(&self, sessions: Option<&[&str]>) -> Result<Vec<Key>> {
        let goes = format!("(?1 ISNULL OR {})", is_among("session", 1));
        let sql = format!(
            "WITH RECURSIVE
               kept (id) AS (
                 SELECT turn FROM claim WHERE NOT {goes}
                 UNION SELECT parent FROM turn JOIN kept USING (id) WHERE parent NOT NULL)
             SELECT own.key FROM turn AS own JOIN turn AS parent ON parent.id = own.parent
             WHERE own.id IN (SELECT id FROM turn WHERE {goes}) AND own.kind = 0
               AND own.id NOT IN kept AND own.messages > 0
               AND (parent.messages = 0 OR parent.id IN kept)"
        );
        let sessions = sessions.map(|it| serde_json::Value::from(it).to_string());
        self.reading(|db| rows(db, &sql, [sessions], |row| row.get(0)))
    }

    /// Deletes everything, and leaves no trace of it in the files.
    pub fn forget_all(&self) -> Result<Amount> {
        let deleted = self.writing(|db| {
            let sql = "SELECT coalesce(sum(messages), 0), coalesce(sum(bytes), 0) FROM turn";
            let deleted = db.query_row(sql, [], |row| amount(row, 0))?;
            // Zeroing the pages would copy the whole archive to the WAL, on a disk that may be
            // full. The scrub cuts them off instead.
            db.pragma_update(None, "secure_delete", "OFF")?;
            let emptied = db.execute_batch(
                "DELETE FROM claim; DELETE FROM message; DELETE FROM part; DELETE FROM turn;
                 DELETE FROM segment; DELETE FROM posting; UPDATE upkeep SET deletions = 0;",
            );
            db.pragma_update(None, "secure_delete", "ON")?;
            emptied?;
            Ok(deleted)
        })?;
        self.scrub()?;
        Ok(deleted)
    }

    /// Prunes from every loose end, so it also finishes what a crash interrupted.
    fn prune_all(&self) -> Result<Amount> {
        let sql = format!("SELECT id FROM turn WHERE {UNUSED}");
        self.prune(self.reading(|db| rows(db, &sql, [], |row| row.get(0)))?)
    }

    /// Deletes these turns and their ancestors, as far as nothing holds them. Children go first,
    /// so the tree is whole after every transaction.
    fn prune(&self, mut pending: Vec<i64>) -> Result<Amount> {
        let mut deleted = Amount::default();
        while !pending.is_empty() {
            self.writing(|db| {
                let mut work = 0;
                while work < TRANSACTION_BYTES
                    && let Some(turn) = pending.pop()
                {
                    if let Some((parent, amount)) = delete_if_unused(db, turn)? {
                        pending.extend(parent);
                        deleted += amount;
                        work += amount.bytes + ROW_BYTES;
                    }
                }
                Ok(())
            })?;
        }
        Ok(deleted)
    }

    /// Gives back the pages that deletions have freed.
    fn shrink(&self) -> Result<()> {
        let sql = "SELECT deletions FROM upkeep";
        let deletions: i64 = self.reading(|db| Ok(db.query_row(sql, [], |row| row.get(0))?))?;
        if deletions == 0 {
            return Ok(());
        }
        let vacuum = format!("PRAGMA incremental_vacuum({STEP_PAGES})");
        while !self.writing(|db| rows(db, &vacuum, [], |_| Ok(())))?.is_empty() {}
        let sql = "UPDATE upkeep SET deletions = 0 WHERE deletions = ?";
        self.writing(|db| Ok(db.execute(sql, [deletions])?))?;
        // A reader that holds this up only delays the shrinking.
        empty_wal(&self.writer.lock()).map(drop)
    }

    /// `secure_delete` misses the copies that a row leaves behind when it moves between pages.
    /// Only rebuilding the file removes those. Other writes wait for it; reads do not.
    fn scrub(&self) -> Result<()> {
        self.shrink()?;
        let writer = self.writer.lock();
        writer.execute_batch("VACUUM")?;
        if empty_wal(&writer)? { Ok(()) } else { Err(Error::StillRead) }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.bytes += other.bytes;
    }
}

fn drop_oldest_claim(db: &Connection, live: &str) -> Result<Option<i64>> {
    let sql = format!(
        "DELETE FROM claim WHERE (session, turn) = (
             SELECT session, turn FROM claim WHERE NOT {} ORDER BY used_at LIMIT 1
         ) RETURNING turn",
        is_among("session", 1)
    );
    Ok(db.prepare_cached(&sql)?.query_row([live], |row| row.get(0)).optional()?)
}

/// Drops the sessions' claims, and hands the turns that they share to the others that use them.
/// Returns how much that is, and who those others are.
fn disown(db: &Connection, sessions: &str) -> Result<(Amount, BTreeSet<String>)> {
    let goes = is_among("session", 1);
    // `heir` pairs each of their turns with each other conversation that has a claim below it.
    let sql = format!(
        "WITH RECURSIVE
           own (id) AS (
             SELECT turn FROM claim WHERE {goes} UNION SELECT id FROM turn WHERE {goes}
             UNION SELECT parent FROM turn JOIN own USING (id) WHERE parent NOT NULL),
           heir (id, session) AS (
             SELECT turn, session FROM claim WHERE NOT {goes}
             UNION SELECT parent, heir.session FROM turn JOIN heir USING (id) WHERE parent NOT NULL)
         SELECT id, heir.session, messages, bytes FROM heir JOIN turn USING (id)
         WHERE id IN own ORDER BY id, heir.session"
    );
    let shared = rows(db, &sql, [sessions], |row| {
        Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?, amount(row, 2)?))
    })?;
    let hand_over = format!("UPDATE turn SET session = ?2 WHERE id = ?3 AND {goes}");
    let mut kept = Amount::default();
    for heirs in shared.chunk_by(|left, right| left.0 == right.0) {
        let (turn, heir, amount) = &heirs[0];
        kept += *amount;
        db.prepare_cached(&hand_over)?.execute((sessions, heir, turn))?;
    }
    db.execute(&format!("DELETE FROM claim WHERE {goes}"), [sessions])?;
    let with_text = shared.iter().filter(|(.., amount)| amount.messages > 0);
    Ok((kept, with_text.map(|(_, heir, _)| session_of(heir).to_owned()).collect()))
}

/// Returns the deleted turn's parent and size.
fn delete_if_unused(db: &Connection, turn: i64) -> Result<Option<(Option<i64>, Amount)>> {
    let sql = format!(
        "SELECT parent, first_part, end_part, messages, bytes FROM turn WHERE id = ? AND {UNUSED}"
    );
    let unused = db
        .prepare_cached(&sql)?
        .query_row([turn], |row| Ok((row.get(0)?, row.get(1)?..row.get(2)?, amount(row, 3)?)))
        .optional()?;
    let Some((parent, parts, amount)) = unused else { return Ok(None) };
    segments::delete_overlapping(db, &parts)?;
    for table in ["part", "message"] {
        let sql = format!("DELETE FROM {table} WHERE id >= ? AND id < ?");
        db.prepare_cached(&sql)?.execute([parts.start, parts.end])?;
    }
    db.prepare_cached("DELETE FROM turn WHERE id = ?")?.execute([turn])?;
    db.prepare_cached("UPDATE upkeep SET deletions = deletions + 1")?.execute([])?;
    Ok(Some((parent, amount)))
}

/// Returns false if a reader kept the WAL from being emptied.
fn empty_wal(db: &Connection) -> Result<bool> {
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}

fn amount(row: &Row, column: usize) -> rusqlite::Result<Amount> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    Ok(Amount { messages: count(column)?, bytes: count(column + 1)? })
}

const UNUSED: &str = "NOT EXISTS (SELECT 1 FROM turn AS child WHERE child.parent = turn.id)
                      AND NOT EXISTS (SELECT 1 FROM claim WHERE claim.turn = turn.id)";

/// The pages that one transaction frees.
const STEP_PAGES: i64 = 500;
