//! What the user has chosen for single sessions, and what they have had forgotten.
//!
//! It has a file of its own, so that it outlasts a damaged or deleted `pauseless.db`. It holds
//! digests, and so names no session and no text.

use std::path::Path;

use conversation::Digest;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::{Error, database};

/// What holds for a session for good, whether or not its text is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// Compaction is turned off.
    pub off: bool,
}

#[derive(Debug, Default)]
pub struct Rows {
    /// Sessions, and turns of their histories, that must not be stored again.
    pub forgotten: Vec<Digest>,
    pub choices: Vec<(Digest, Choices)>,
}

pub struct ChoiceStore(Mutex<Connection>);

impl ChoiceStore {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self(Mutex::new(database::open(Some(path), &[SCHEMA])?)))
    }

    pub fn read(&self) -> Result<Rows, Error> {
        let connection = self.0.lock();
        let forgotten = connection
            .prepare("SELECT key FROM forgotten")?
            .query_map([], |row| row.get(0).map(Digest))?
            .collect::<Result<_, _>>()?;
        let choices = connection
            .prepare("SELECT session, off FROM choices")?
            .query_map([], |row| Ok((Digest(row.get(0)?), Choices { off: row.get(1)? })))?
            .collect::<Result<_, _>>()?;
        Ok(Rows { forgotten, choices })
    }

    /// Adds these rows. They are on the disk when it returns.
    pub fn write(&self, rows: &Rows) -> Result<(), Error> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for key in &rows.forgotten {
            transaction.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [key.0])?;
        }
        for (session, choices) in &rows.choices {
            transaction.execute("REPLACE INTO choices VALUES (?, ?)", (session.0, choices.off))?;
        }
        Ok(transaction.commit()?)
    }
}

const SCHEMA: &str = "
    CREATE TABLE forgotten (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
    CREATE TABLE choices (session BLOB PRIMARY KEY, off INTEGER NOT NULL) STRICT, WITHOUT ROWID;";
