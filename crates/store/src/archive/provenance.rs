//! Where each turn comes from and where it has gone, which decides whether other sessions see it.

use std::path::Path;

use conversation::Digest;
use rusqlite::Connection;

use super::sessions::is_among;
use super::{Archive, Key, Result, Scope};

#[derive(Clone, Copy, Debug, Default)]
pub struct Provenance<'a> {
    pub repository: Option<&'a Path>,
    /// A word, of the same length for all of one client's, that names an upstream and an account.
    pub recipient: Option<&'a str>,
}

impl Archive {
    /// Records for a stored chain that its turns from one index on are the repository's, and that the
    /// recipient has had those from another on. A turn keeps its first repository, even if its session moves.
    pub fn record_provenance(
        &self,
        keys: &[Key],
        (first_shared, first_sent): (usize, usize),
        provenance: Provenance,
    ) -> Result<()> {
        self.writing(|db| record(db, keys, (first_shared, first_sent), provenance))
    }

    /// The turns of a repository that this recipient has had.
    pub fn scope_of_recipient(&self, repository: &Path, recipient: &str) -> Result<Scope> {
        let condition = "repository = ? AND instr(recipients, ?)";
        self.reading(|db| Scope::select(db, condition, (digest(repository), recipient)))
    }

    /// All turns of a repository. A turn that was archived with no repository, as by an earlier
    /// version, counts if it is of one of these `sessions`.
    pub fn scope_of_repository(&self, repository: &Path, sessions: &[&str]) -> Result<Scope> {
        let condition =
            format!("repository = ?1 OR repository ISNULL AND {}", is_among("session", 2));
        let sessions = serde_json::Value::from(sessions).to_string();
        self.reading(|db| Scope::select(db, &condition, (digest(repository), sessions)))
    }

    /// Whether the repository has text that went to a recipient whose name starts with `prefix`.
    /// With an empty prefix, any text counts.
    pub fn has_repository(&self, repository: &Path, prefix: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM turn
                   WHERE repository = ? AND end_part > first_part AND instr(' ' || recipients, ?)";
        let values = (digest(repository), format!(" {prefix}"));
        self.reading(|db| Ok(db.prepare_cached(sql)?.exists(values)?))
    }
}

pub(super) fn record(
    db: &Connection,
    keys: &[Key],
    (first_shared, first_sent): (usize, usize),
    Provenance { repository, recipient }: Provenance,
) -> Result<()> {
    if let Some(repository) = repository.map(digest) {
        let sql = "UPDATE turn SET repository = ? WHERE key = ? AND repository ISNULL";
        for key in keys.iter().skip(first_shared).rev() {
            // A turn that has a repository got it together with those of its ancestors that are shared.
            if db.prepare_cached(sql)?.execute((repository, key))? == 0 {
                break;
            }
        }
    }
    if let Some(recipient) = recipient {
        let sql = "UPDATE turn SET recipients = recipients || ' ' || ?1
                   WHERE key = ?2 AND NOT instr(recipients, ?1)";
        for key in keys.iter().skip(first_sent) {
            db.prepare_cached(sql)?.execute((recipient, key))?;
        }
    }
    Ok(())
}

fn digest(repository: &Path) -> Key {
    Digest::of(&[b"repository", repository.as_os_str().as_encoded_bytes()]).0
}
