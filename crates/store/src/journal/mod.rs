//! The undo journal: how to take back each change to the computer, recorded before it is made.
//!
//! It is a JSON file and no database, so that a person can read it when all else has failed.

mod format;
mod patch;

use std::fs::File;
use std::io;
use std::path::PathBuf;

use config::{Paths, files};
use serde::{Deserialize, Serialize};

pub use patch::{Edit, Layout, Original, Patch};

/// The journal, locked against other writers for as long as it is open.
pub struct Journal {
    pub paths: Paths,
    entries: Vec<Entry>,
    _lock: File,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    /// The feature that made the change. Its changes are undone together, the newest first.
    pub feature: String,
    /// The id of the client that the change is for. One that serves them all has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// What was changed, for a person to read. No two entries have the same.
    pub what: String,
    pub undo: Undo,
}

/// How to take back a change. An undo does no harm if the change was never made, or is undone
/// already.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum Undo {
    /// Runs a program as the user. Its exit status is ignored.
    Run { command: Vec<String> },
    /// Removes a file, or a folder if it is empty.
    Remove { path: PathBuf },
    /// Takes our values out of a JSON or TOML file. A second patch stands here while it replaces the first.
    Unpatch { path: PathBuf, patches: Vec<Patch> },
    /// Deletes a secret from the keychain.
    Secret { name: String },
    /// Removes a service of the user's.
    UserService { name: String },
    /// Removes a system service, whose root-owned copy is given `root-NAME undo` on the way.
    /// The user can write this journal, so it never names a program for root to run.
    SystemService { name: String },
}

impl Entry {
    pub fn new(feature: &str, what: impl Into<String>, undo: Undo) -> Self {
        Self { feature: feature.to_owned(), client: None, what: what.into(), undo }
    }

    pub fn for_client(self, id: Option<&str>) -> Self {
        Self { client: id.map(str::to_owned), ..self }
    }
}

impl Journal {
    /// Waits for any other process that has it open.
    pub fn open(paths: &Paths) -> io::Result<Self> {
        let lock = files::lock(&paths.journal_lock())?;
        Ok(Self { paths: paths.clone(), entries: Self::read(paths)?, _lock: lock })
    }

    /// The entries, oldest first, with no lock taken and no file made.
    pub fn read(paths: &Paths) -> io::Result<Vec<Entry>> {
        let path = paths.journal();
        let Some(text) = files::read_text(&path)? else { return Ok(Vec::new()) };
        format::read(&text).map_err(|problem| {
            io::Error::other(format!("the undo journal {} {problem}", path.display()))
        })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Does nothing if the change is recorded already: only the first record knows the old value.
    pub fn record(&mut self, entry: Entry) -> io::Result<()> {
        match self.entries.iter().any(|it| it.what == entry.what) {
            true => Ok(()),
            false => self.replace(entry),
        }
    }

    /// Records a change, in the place of an earlier record of it.
    pub fn replace(&mut self, entry: Entry) -> io::Result<()> {
        match self.entries.iter_mut().find(|it| it.what == entry.what) {
            Some(earlier) => *earlier = entry,
            None => self.entries.push(entry),
        }
        self.save()
    }

    /// Forgets a change that has been undone.
    pub fn strike(&mut self, what: &str) -> io::Result<()> {
        self.entries.retain(|it| it.what != what);
        self.save()
    }

    fn save(&self) -> io::Result<()> {
        files::write_private(&self.paths.journal(), &format::write(&self.entries)?)
    }
}
