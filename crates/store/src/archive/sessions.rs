//! Whole sessions. The archive names a conversation `SESSION`, or `SESSION/AGENT` for a subagent's.

use super::rows::rows;
use super::{Archive, Result};

impl Archive {
    /// The sessions that use anything.
    pub fn sessions(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT {} FROM claim", session_in("session"));
        self.reading(|db| rows(db, &sql, [], |row| row.get(0)))
    }

    pub fn has_conversation(&self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM claim WHERE session = ?";
        self.reading(|db| Ok(db.prepare_cached(sql)?.exists([name])?))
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
