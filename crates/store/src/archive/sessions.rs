//! Whole sessions. The archive names a conversation `SESSION`, or `SESSION/AGENT` for a subagent's.

use jiff::Timestamp;

use super::rows::rows;
use super::{Archive, Key, Result, read};

impl Archive {
    /// The sessions that use anything.
    pub fn sessions(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT {} FROM claim", session_in("session"));
        self.reading(|db| rows(db, &sql, [], |row| row.get(0)))
    }

    pub fn has_session(&self, session: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM claim WHERE {OF_SESSION}");
        self.reading(|db| Ok(db.prepare_cached(&sql)?.exists([session])?))
    }

    /// Takes from `other` the newest chain of each of a session's conversations, with the chains
    /// that are linked before it. Returns whether there was any.
    pub fn copy_from(&self, other: &Self, session: &str) -> Result<bool> {
        let sql = format!("SELECT session, turn, used_at FROM claim WHERE newest AND {OF_SESSION}");
        let claims: Vec<(String, i64, i64)> =
            other.reading(|db| rows(db, &sql, [session], |row| row.try_into()))?;
        for (conversation, tip, used_at) in &claims {
            let turns: Vec<(Key, i64)> =
                other.reading(|db| rows(db, ANCESTRY, [tip], |row| row.try_into()))?;
            let keys: Vec<_> = turns.iter().map(|(key, _)| *key).collect();
            let used_at = Timestamp::from_millisecond(*used_at).unwrap_or_default();
            let render = |index: usize| other.reading(|db| read::messages(db, turns[index].1));
            self.try_add(conversation, &keys, render, used_at)?;
        }
        Ok(!claims.is_empty())
    }
}

pub fn session_of(conversation: &str) -> &str {
    conversation.split_once('/').map_or(conversation, |(session, _)| session)
}

/// SQL for "the conversation in `column` is of a session in the JSON array `?parameter`".
pub fn is_among(column: &str, parameter: u8) -> String {
    format!("{} IN (SELECT value FROM json_each(?{parameter}))", session_in(column))
}

fn session_in(column: &str) -> String {
    format!("substr({column}, 1, instr({column} || '/', '/') - 1)")
}

/// Uses the index: `0` is the character after `/`.
const OF_SESSION: &str = "(session = ?1 OR (session > ?1 || '/' AND session < ?1 || '0'))";

const ANCESTRY: &str = "
    WITH RECURSIVE chain (id) AS (
        SELECT ?1 UNION ALL SELECT parent FROM turn JOIN chain USING (id) WHERE parent NOT NULL)
    SELECT key, id FROM turn WHERE id IN chain ORDER BY id";
