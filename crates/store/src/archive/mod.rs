//! The text of all sessions, searchable.
//!
//! # Format
//!
//! A conversation is a chain of *turns*, each named by a digest of the history up to it. Forks and
//! rewinds make the chains a tree, in which a turn is stored once. When the client replaces its
//! history with a summary of its own, the new chain's root becomes a child of the old chain's last
//! turn. So "what this conversation may see" always means one turn and its ancestors: a [`Scope`].
//!
//! An *appendix* hangs on a turn, and holds text that no request has: a conversation's last reply,
//! or the findings of a summary. Each turn also has its *provenance*, by which other sessions may
//! see it: its repository, and the upstreams and accounts that it has gone to.
//!
//! A session has a *claim* on the end of each chain that it has used. A turn lives while a claim
//! lies on it or below it, so expiring and forgetting only drop claims, and then prune the tree.
//!
//! A message is stored in overlapping *parts*, so that neither a search nor a page has to load
//! megabytes. Parts are numbered in the order of storing, and a turn's are consecutive. That makes
//! a scope a list of id ranges, and "newest first" the index's own order.
//!
//! Text is stored first, and can be read and searched from then on. [`Archive::index_next`] later
//! adds it to an inverted index of n-grams (see `segments`, `postings` and `grams`). The index only
//! proposes parts; every hit is checked against the text. The `.sql` files have the tables.
//! Changing the parts, the folding, the grams or their encoding changes the format.
//!
//! # Searching
//!
//! `query` makes the terms, `candidates` asks the `index` for the parts that are worth reading,
//! `matching` finds the best place in each, `passage` adds its neighbours by each message's
//! `outline`, `search` ranks and pages, and `recall` prints.
//!
//! # Concurrency
//!
//! Every call blocks. Writes share one connection and take turns between bounded transactions.
//! Reads have connections of their own and wait for no write, except in an archive in memory,
//! which has only the one.

mod add;
mod appendix;
mod candidates;
mod grams;
mod index;
mod matching;
mod outline;
mod page;
mod passage;
mod postings;
mod provenance;
mod prune;
mod query;
mod read;
mod recall;
mod rekey;
mod rows;
mod scope;
mod search;
mod segments;
mod sessions;
mod subject;
mod text;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{FairMutex, Mutex};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use rusqlite_migration::M;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use add::Stream;
pub use appendix::Appendix;
pub use page::Page;
pub use provenance::Provenance;
pub use prune::{Amount, Forgotten};
pub use recall::{MAX_QUERIES, MAX_RESULT_CHARS, Request, Source, recall};
pub use scope::Scope;
pub use search::{Excerpt, Hit, Hits};
pub use sessions::session_of;
pub use subject::subject;

use crate::database;

pub struct Archive {
    path: Option<PathBuf>,
    // Declared first so that the writer closes last, and removes the WAL.
    idle_readers: Mutex<Vec<Connection>>,
    writer: FairMutex<Connection>,
}

/// A digest of a whole history, up to and including one turn.
pub type Key = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub role: String,
    pub text: String,
}

/// What is known of a stored message besides its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Never reused, and not consecutive.
    pub id: i64,
    pub role: String,
    /// The session that archived it, or once that is forgotten, one that still uses it.
    pub session: String,
    #[schemars(with = "String")]
    pub archived_at: Timestamp,
    /// The length of the whole message, in characters.
    pub chars: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the query is empty: give some words to search for")]
    EmptyQuery,
    #[error(
        "the query has {0} characters and the limit is {max}: search for a distinctive piece of it",
        max = text::MAX_QUERY_CHARS
    )]
    LongQuery(usize),
    #[error("there are {0} queries and the limit is {MAX_QUERIES}: ask the rest in another call")]
    ManyQueries(usize),
    #[error("there is no message with id {0}: search first, and take an id from a hit")]
    NoMessage(i64),
    #[error("offset {offset} is past the end of the message, which has {chars} characters")]
    Offset { offset: usize, chars: usize },
    #[error(
        "another program is reading the archive, so deleted text is still in its files: \
         close that program and try again"
    )]
    StillRead,
    #[error(transparent)]
    Database(#[from] database::Error),
}

impl From<Error> for database::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(error) => error,
            other => Self::Archive(other.into()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Archive {
    /// Opens or creates the archive in this file, or in memory for `None`.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let migrations =
            [include_str!("001.sql"), include_str!("002.sql"), include_str!("003.sql")].map(M::up);
        let writer = database::open_with(path, migrations.into(), PAGE_BYTES)?;
        // Commits are not synced one by one: `add` syncs once, when all its text is written.
        writer.pragma_update(None, "synchronous", "NORMAL")?;
        writer.busy_timeout(OTHER_PROCESS_WAIT)?;
        if path.is_none() {
            writer.execute("INSERT INTO sqlite_sequence VALUES ('part', ?)", [LAST_ID_ON_DISK])?;
        }
        Ok(Self {
            path: path.map(Path::to_owned),
            idle_readers: Mutex::default(),
            writer: FairMutex::new(writer),
        })
    }

    /// The size of the database in bytes, without its WAL.
    pub fn size(&self) -> Result<u64> {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        self.reading(|db| Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))? as u64))
    }

    /// Runs `work` on one snapshot.
    fn reading<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let Some(path) = &self.path else { return work(&self.writer.lock()) };
        let idle = self.idle_readers.lock().pop();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut reader = idle.map_or_else(|| Connection::open_with_flags(path, flags), Ok)?;
        let result = work(&*reader.transaction()?);
        self.idle_readers.lock().push(reader);
        result
    }

    /// Runs `work` as one transaction.
    fn writing<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}

/// The text that a transaction adds or deletes, give or take one turn, which is never split.
const TRANSACTION_BYTES: u64 = 256 << 10;

/// A page takes several whole parts. Smaller pages leave a tenth more of the text's size unused.
const PAGE_BYTES: u32 = 16 << 10;

/// An archive in memory counts from here, so that an id says which of two archives it is from.
pub const LAST_ID_ON_DISK: i64 = 1_000_000_000;

/// Long enough for another process to finish a `forget`.
const OTHER_PROCESS_WAIT: Duration = Duration::from_secs(30);
