//! Handoff jobs, kept so that they outlive the gateway. They hold no conversation text.

use config::Paths;
use parking_lot::Mutex;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, database};

pub struct Jobs(Mutex<Connection>);

impl Jobs {
    pub fn open(paths: &Paths) -> Result<Self, Error> {
        database::open(Some(&paths.handoffs()), &[SCHEMA]).map(|db| Self(Mutex::new(db)))
    }

    /// Reads all jobs, the oldest first. This creates no file for a user who has no handoffs.
    pub fn read<T: DeserializeOwned>(paths: &Paths) -> Result<Vec<T>, Error> {
        if !paths.handoffs().exists() {
            return Ok(Vec::new());
        }
        Self::open(paths)?.all()
    }

    /// All jobs, the oldest first.
    pub fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        let connection = self.0.lock();
        let mut statement = connection.prepare("SELECT record FROM jobs ORDER BY id")?;
        let records = statement.query_map([], |row| row.get::<_, String>(0))?;
        records.map(|record| Ok(serde_json::from_str(&record?)?)).collect()
    }

    /// Makes all the changes or none. A job that comes with `None` is deleted.
    pub fn update<T: Serialize>(&self, changes: &[(i64, Option<T>)]) -> Result<(), Error> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for (id, record) in changes {
            match record.as_ref().map(serde_json::to_string).transpose()? {
                Some(record) => {
                    transaction.execute("REPLACE INTO jobs VALUES (?, ?)", (id, record))
                }
                None => transaction.execute("DELETE FROM jobs WHERE id = ?", [id]),
            }?;
        }
        Ok(transaction.commit()?)
    }
}

const SCHEMA: &str = "CREATE TABLE jobs (id INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT";
