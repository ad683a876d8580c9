//! Checkpoints, views, and what is known of each conversation. A write is on the disk when it returns.

mod migrations;

use std::any::type_name;
use std::path::Path;

use conversation::view::{InsertedMessages, Summary};
use conversation::{ConversationId, Digest};
use engine::catalog::{Catalog, Checkpoint, View};
use engine::label::Label;
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, database};

pub struct Checkpoints(Mutex<Connection>);

impl Checkpoints {
    /// `None` keeps them in memory.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        Ok(Self(Mutex::new(database::open_with(path, migrations::all(), database::PAGE_BYTES)?)))
    }

    /// Every checkpoint and view that can be read.
    pub fn catalog(&self) -> Result<Catalog, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare("SELECT kind = 'view', head FROM records")?;
        let mut rows = select.query([])?;
        let mut catalog = Catalog::default();
        while let Some(row) = rows.next()? {
            if row.get(0)? {
                if let Some(view) = readable(row, 1) {
                    catalog.add_view(view);
                }
            } else if let Some(checkpoint) = readable(row, 1) {
                catalog.add_checkpoint(checkpoint);
            }
        }
        Ok(catalog)
    }

    pub fn add_checkpoint(
        &self,
        session: &str,
        head: &Checkpoint,
        text: &Summary,
    ) -> Result<(), Error> {
        self.add(session, head.key, "checkpoint", head, text)
    }

    pub fn add_view(
        &self,
        session: &str,
        head: &View,
        text: &InsertedMessages,
    ) -> Result<(), Error> {
        self.add(session, head.key, "view", head, text)
    }

    pub fn update_checkpoint(&self, head: &Checkpoint) -> Result<(), Error> {
        self.update(head.key, head)
    }

    pub fn update_view(&self, head: &View) -> Result<(), Error> {
        self.update(head.key, head)
    }

    pub fn remove_view(&self, key: Digest) -> Result<(), Error> {
        self.0.lock().execute("DELETE FROM records WHERE key = ?1 AND kind = 'view'", [key.0])?;
        Ok(())
    }

    pub fn contains(&self, key: Digest) -> Result<bool, Error> {
        Ok(self.0.lock().prepare_cached("SELECT 1 FROM records WHERE key = ?1")?.exists([key.0])?)
    }

    /// The [`Summary`] of a checkpoint, or the [`InsertedMessages`] of a view. `None` if it is gone or
    /// cannot be read.
    pub fn text<T: DeserializeOwned>(&self, key: Digest) -> Result<Option<T>, Error> {
        let select = "SELECT text FROM records WHERE key = ?1";
        let text = self.0.lock().query_row(select, [key.0], |row| Ok(readable(row, 0)));
        Ok(text.optional()?.flatten())
    }

    /// Stores what a secondary gave with its replies. A row that is replaced keeps its session.
    pub fn add_originals(&self, session: &str, rows: &[(Digest, String)]) -> Result<(), Error> {
        let insert =
            "INSERT INTO originals VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET text = ?3";
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for (key, text) in rows {
            transaction.execute(insert, params![key.0, session, text])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn original(&self, key: Digest) -> Result<Option<String>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare_cached("SELECT text FROM originals WHERE key = ?1")?;
        Ok(select.query_row([key.0], |row| Ok(row.get(0).ok())).optional()?.flatten())
    }

    /// The keys of the records that a session has made or used.
    pub fn used_by(&self, session: &str) -> Result<Vec<Digest>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare_cached("SELECT key FROM uses WHERE session = ?1")?;
        Ok(select.query_map([session], |row| row.get(0).map(Digest))?.collect::<Result<_, _>>()?)
    }

    /// The records that a session uses, each with every other session that uses it too.
    pub fn shared(&self, session: &str) -> Result<Vec<(Digest, String)>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare(
            "SELECT key, session FROM uses
             WHERE session != ?1 AND key IN (SELECT key FROM uses WHERE session = ?1)",
        )?;
        let rows = select.query_map([session], |row| Ok((Digest(row.get(0)?), row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Stores a conversation's state, if one is given, and that its session uses certain records.
    pub fn save_conversation<T: Serialize>(
        &self,
        id: &ConversationId,
        now: Timestamp,
        state: Option<&T>,
        uses: &[Digest],
    ) -> Result<(), Error> {
        let state = state.map(serde_json::to_string).transpose()?;
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        if let Some(state) = state {
            transaction.execute(
                "REPLACE INTO conversations VALUES (?1, ?2, ?3, ?4)",
                params![id.session, agent(id), now.as_second(), state],
            )?;
        }
        for key in uses {
            transaction.execute(USE, params![id.session, key.0])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn conversation<T: DeserializeOwned>(
        &self,
        id: &ConversationId,
    ) -> Result<Option<T>, Error> {
        let select = "SELECT state FROM conversations WHERE session = ?1 AND agent = ?2";
        self.json(select, [&id.session, agent(id)])
    }

    /// Every stored conversation whose state can be read.
    pub fn conversations<T: DeserializeOwned>(&self) -> Result<Vec<(ConversationId, T)>, Error> {
        let connection = self.0.lock();
        let mut select = connection
            .prepare_cached("SELECT session, nullif(agent, ''), state FROM conversations")?;
        let (mut rows, mut list) = (select.query([])?, Vec::new());
        while let Some(row) = rows.next()? {
            if let (Ok(session), Ok(agent), Some(state)) =
                (row.get(0), row.get(1), readable(row, 2))
            {
                list.push((ConversationId { session, agent }, state));
            }
        }
        Ok(list)
    }

    /// The sessions that have anything stored.
    pub fn sessions(&self) -> Result<Vec<String>, Error> {
        self.unused_since(Timestamp::MAX)
    }

    /// The sessions whose record says that their client is running.
    pub fn open_sessions(&self) -> Result<Vec<String>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare(
            "SELECT session FROM conversations
             WHERE agent = '' AND iif(json_valid(state), state ->> '$.session.open', FALSE)",
        )?;
        Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The labels in the records of the sessions that have sent something.
    pub fn labels(&self) -> Result<Vec<Label>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare(
            "SELECT session, state ->> '$.session.repository', state ->> '$.session.client_id',
                    state ->> '$.session.name', state ->> '$.title', state ->> '$.session.branch'
             FROM conversations
             WHERE agent = '' AND iif(json_valid(state), state ->> '$.model' NOT NULL, FALSE)",
        )?;
        let rows = select.query_map([], |row| {
            let text = |column: usize| row.get::<_, Option<String>>(column);
            Ok(Label {
                client: text(2)?.unwrap_or_default(),
                name: text(3)?,
                title: text(4)?,
                branch: text(5)?,
                ..Label::new(&row.get::<_, String>(0)?, text(1)?.map(Into::into))
            })
        })?;
        // A record that cannot be read is skipped.
        Ok(rows.flatten().collect())
    }

    /// The sessions that nothing has used since `time`, and those that have only records.
    pub fn unused_since(&self, time: Timestamp) -> Result<Vec<String>, Error> {
        let connection = self.0.lock();
        let mut select = connection.prepare(
            "SELECT session FROM conversations GROUP BY session HAVING max(used) < ?1
             UNION SELECT session FROM uses WHERE session NOT IN (SELECT session FROM conversations)
             UNION SELECT session FROM originals
             WHERE session NOT IN (SELECT session FROM conversations)",
        )?;
        Ok(select.query_map([time.as_second()], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Deletes a session, or all for `None`. Returns the keys of the records that no one else used.
    pub fn forget(&self, session: Option<&str>) -> Result<Vec<Digest>, Error> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for table in ["conversations", "uses", "originals"] {
            let delete = format!("DELETE FROM {table} WHERE ?1 IS NULL OR session = ?1");
            transaction.execute(&delete, [session])?;
        }
        let gone = transaction
            .prepare("DELETE FROM records WHERE key NOT IN (SELECT key FROM uses) RETURNING key")?
            .query_map([], |row| row.get(0).map(Digest))?
            .collect::<Result<_, _>>()?;
        transaction.commit()?;
        connection.execute_batch("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")?;
        Ok(gone)
    }

    /// Rebuilds the file. `secure_delete` misses the copy that a row leaves when it changes pages.
    pub fn scrub(&self) -> Result<(), Error> {
        Ok(self.0.lock().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
    }

    /// Fails unless a record of a summary's size could be stored now.
    pub fn probe(&self) -> Result<(), Error> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        transaction.execute_batch(
            "REPLACE INTO records VALUES (x'', 'view', '', hex(zeroblob(65536)));
             DELETE FROM records WHERE key = x'';",
        )?;
        Ok(transaction.commit()?)
    }

    fn add(
        &self,
        session: &str,
        key: Digest,
        kind: &str,
        head: &impl Serialize,
        text: &impl Serialize,
    ) -> Result<(), Error> {
        let values =
            params![key.0, kind, serde_json::to_string(head)?, serde_json::to_string(text)?];
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        transaction.execute(ADD, values)?;
        transaction.execute(USE, params![session, key.0])?;
        Ok(transaction.commit()?)
    }

    fn update(&self, key: Digest, head: &impl Serialize) -> Result<(), Error> {
        let values = params![key.0, serde_json::to_string(head)?];
        self.0.lock().execute("UPDATE records SET head = ?2 WHERE key = ?1", values)?;
        Ok(())
    }

    fn json<T: DeserializeOwned>(
        &self,
        select: &str,
        values: impl rusqlite::Params,
    ) -> Result<Option<T>, Error> {
        let json: Option<String> =
            self.0.lock().query_row(select, values, |row| row.get(0)).optional()?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }
}

/// The JSON in this column. One damaged row costs only itself, so it is no error.
fn readable<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    let json = row.get_ref(column).ok().and_then(|value| value.as_bytes().ok());
    let value = serde_json::from_slice(json.unwrap_or_default());
    // The error's own text may quote the row.
    let skipped = |error: &serde_json::Error| {
        tracing::warn!(kind = type_name::<T>(), cause = ?error.classify(), "skipped a stored row that cannot be read");
    };
    value.inspect_err(skipped).ok()
}

fn agent(id: &ConversationId) -> &str {
    id.agent.as_deref().unwrap_or_default()
}

const ADD: &str = "REPLACE INTO records VALUES (?1, ?2, ?3, ?4)";
const USE: &str = "INSERT OR IGNORE INTO uses VALUES (?1, ?2)";
