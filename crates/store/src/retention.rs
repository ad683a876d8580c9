//! What lower limits on storage would delete, for the user to confirm.

use std::fmt;

use config::units::{Period, Size};
use config::{Edit, Paths, Settings, Storage, accepted};
use jiff::Timestamp;

use crate::archive::Archive;
use crate::checkpoints::Checkpoints;

/// One thing that a change of the settings deletes.
#[derive(Debug, PartialEq)]
enum Deletion {
    Sessions {
        count: usize,
        unused_for: Period,
    },
    Archive {
        size: Size,
        limit: Size,
    },
    /// The database cannot be read now. It will be pruned once it can.
    Unknown,
}

/// The question to ask before `edit` is applied. `None` if it deletes nothing that is stored now.
pub fn question(
    paths: &Paths,
    edit: Edit,
    now: Timestamp,
) -> Result<Option<String>, config::Error> {
    let new = edit.preview(paths)?.storage;
    let old = Settings::load(paths).ok().or_else(|| accepted::settings(paths));
    let old = old.map_or(Storage::UNLIMITED, |old| old.storage);
    let mut deletions = Vec::new();
    if new.keep < old.keep && paths.database().exists() {
        deletions.extend(by_age(paths, new.keep, now).unwrap_or(Some(Deletion::Unknown)));
    }
    if new.max_size < old.max_size && paths.archive().exists() {
        deletions.extend(by_size(paths, new.max_size).unwrap_or(Some(Deletion::Unknown)));
    }
    deletions.dedup();
    let deletions: Vec<_> = deletions.iter().map(ToString::to_string).collect();
    Ok((!deletions.is_empty())
        .then(|| format!("This deletes {}, for good.", deletions.join(", and "))))
}

fn by_age(paths: &Paths, keep: Period, now: Timestamp) -> Result<Option<Deletion>, crate::Error> {
    let since = now.checked_sub(keep.0).unwrap_or(Timestamp::MIN);
    let count = Checkpoints::open(Some(&paths.database()))?.unused_since(since)?.len();
    Ok((count > 0).then_some(Deletion::Sessions { count, unused_for: keep }))
}

fn by_size(paths: &Paths, limit: Size) -> Result<Option<Deletion>, crate::archive::Error> {
    let size = Size(Archive::open(Some(&paths.archive()))?.size()?);
    Ok((size > limit).then_some(Deletion::Archive { size, limit }))
}

impl fmt::Display for Deletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sessions { count, unused_for } => {
                let sessions = if *count == 1 { "session" } else { "sessions" };
                write!(
                    f,
                    "the summaries and archived text of {count} {sessions} unused for {unused_for}"
                )
            }
            Self::Archive { size, limit } => {
                write!(f, "the oldest {} of the archive's {size}", Size(size.0 - limit.0))
            }
            Self::Unknown => {
                f.write_str("an unknown amount of text, as a database cannot be read now")
            }
        }
    }
}
