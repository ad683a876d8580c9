//! What `enable` changes for a client. The crate `install` makes the changes, and undoes them.

use std::io;
use std::path::{Path, PathBuf};

use config::{Intercept, Paths, Upstream};
use serde_json::Value;

/// Reads a JSON file of the client's as it would be without our entries.
pub type ReadOriginal<'a> = &'a dyn Fn(&Path) -> anyhow::Result<Value>;

pub struct InstallEdits {
    /// The mode that was asked for, unless the user's setup rules it out.
    pub mode: Intercept,
    /// Where the requests go from the gateway.
    pub upstream: Upstream,
    pub own_files: Box<dyn OwnFiles>,
    /// In order. The last is the one that turns sessions to the gateway.
    pub files: Vec<FileEdit>,
}

/// A change to the client's files.
pub enum FileEdit {
    /// Our commands, by file name. A file that is there already stays as it is.
    Commands { folder: PathBuf, files: Vec<(String, String)> },
    /// Entries to merge into a JSON file.
    Json { path: PathBuf, ours: Value },
}

/// Files in our own folder that the edits name, such as a route or a certificate.
pub trait OwnFiles {
    fn are_written(&self, paths: &Paths) -> io::Result<bool>;

    fn write(&self, paths: &Paths) -> io::Result<()>;
}
