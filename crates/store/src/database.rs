//! Opening a database: private, durable, and migrated to this version's format.

use std::io;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{} was written by a newer pauseless: upgrade to use it", .0.display())]
    Newer(PathBuf),
    #[error("{0}{remedy}", remedy = remedy(.0))]
    Sqlite(rusqlite::Error),
    #[error("a stored record is damaged, and cannot be read")]
    Record(serde_json::Error),
    #[error("the database cannot be brought to this version's format: {0}")]
    Migration(Box<rusqlite_migration::Error>),
    /// An error of the archive that is not about its database.
    #[error(transparent)]
    Archive(Box<dyn std::error::Error + Send + Sync>),
}

// Neither is a `source`, which would be printed again, in the library's terms, after the remedy.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Record(error)
    }
}

/// Opens the file with mode 0600, or a database in memory for `None`. `migrations` holds the SQL
/// of each format version, oldest first; one that was released never changes.
pub fn open(path: Option<&Path>, migrations: &[&str]) -> Result<Connection, Error> {
    open_with(path, migrations.iter().map(|sql| M::up(sql)).collect(), PAGE_BYTES)
}

/// Works as [`open`] does, where a migration needs code or rows are large. `page_bytes` applies to
/// a new database.
pub fn open_with(
    path: Option<&Path>,
    migrations: Vec<M>,
    page_bytes: u32,
) -> Result<Connection, Error> {
    let mut connection = match path {
        None => Connection::open_in_memory()?,
        Some(path) => {
            config::files::create_private_dir(path.parent().unwrap_or(Path::new(".")))?;
            // SQLite gives its side files this file's mode. An existing file is not opened here:
            // closing it would drop the locks that this process's other connections hold.
            if !path.exists() {
                fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            }
            Connection::open(path)?
        }
    };
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > migrations.len() {
        return Err(Error::Newer(path.unwrap_or(Path::new("")).to_owned()));
    }
    if version == 0 {
        connection.pragma_update(None, "page_size", page_bytes)?;
        // This takes the write lock, which a reader must not wait for.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;
         PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4000000;",
    )?;
    let is_upgrade = (1..migrations.len()).contains(&(version as usize));
    Migrations::new(migrations).to_latest(&mut connection).map_err(|error| match error {
        rusqlite_migration::Error::RusqliteError { err, .. } => Error::Sqlite(err),
        other => Error::Migration(other.into()),
    })?;
    if is_upgrade {
        // What a migration has removed is overwritten in the main file now.
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(connection)
}

fn remedy(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "; the file is damaged: run `pauseless stop`, move it away, and start again"
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "; free some disk space",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "; make its folder writable",
        _ => "",
    }
}

/// SQLite's default.
pub const PAGE_BYTES: u32 = 4096;
