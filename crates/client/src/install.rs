//! What `enable` changes for a client. The crate `install` makes the changes, and undoes them.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use config::{Intercept, Paths, Settings, Upstream};
use host::process::Process;
use serde_json::Value;

/// A client's files, as far as `enable`, `disable` and `doctor` need them. Nothing here writes.
pub trait Installer: Sync {
    /// What makes the plain program use the gateway. `program` is pauseless itself.
    fn edits(
        &self,
        paths: &Paths,
        settings: &Settings,
        program: &Path,
        read: ReadFile<'_>,
    ) -> anyhow::Result<InstallEdits>;

    /// Whether `intercept` applies to it. Otherwise it always gets a base URL.
    fn has_modes(&self) -> bool {
        false
    }

    /// The JSON or TOML files that those edits would merge into.
    fn files(&self) -> Vec<PathBuf>;

    /// Our values in such a file, by their form. It may have come from a backup or another
    /// machine, so the journal may never have known them. What could be the user's is left out.
    fn recognise(&self, path: &Path, content: &Value, context: &Context<'_>) -> Recognised;

    /// Whole files in the client's folder that are just as `enable` writes them.
    fn our_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether a process of the client's is known from its start to refuse our authority.
    fn distrusts_authority(&self, _paths: &Paths, _process: &Process) -> bool {
        false
    }

    /// What `enable` and `disable` mean for sessions that are open, if that is worth saying.
    fn open_sessions_note(&self) -> Option<&'static str> {
        None
    }
}

pub type ReadFile<'a> = &'a dyn Fn(&Path) -> anyhow::Result<Contents>;

/// A JSON or TOML file of the client's.
pub struct Contents {
    pub now: Value,
    /// As it would be without our entries.
    pub theirs: Value,
}

pub struct InstallEdits {
    /// The mode that was asked for, unless the user's setup rules it out.
    pub mode: Intercept,
    /// Where the requests go from the gateway.
    pub upstream: Upstream,
    /// The same for the user to read, with no secret in it.
    pub destination: String,
    pub own_files: Box<dyn OwnFiles>,
    /// In order. The last is the one that turns sessions to the gateway.
    pub files: Vec<FileEdit>,
}

/// A change to the client's files.
pub enum FileEdit {
    /// Our commands, by file name. A file that is there already stays as it is.
    Commands { folder: PathBuf, files: Vec<(String, String)> },
    /// Entries to merge into a JSON or TOML file, after the user's own.
    Merge {
        path: PathBuf,
        ours: Value,
        /// For entries that name their own position: the same, for the positions that they have in
        /// the file now. A file that has these is in order.
        in_place: Option<Value>,
    },
}

/// Files in our own folder that the edits name, such as a route or a certificate.
pub trait OwnFiles {
    fn are_written(&self, paths: &Paths) -> io::Result<bool>;

    fn write(&self, paths: &Paths) -> io::Result<()>;
}

/// What this machine knows, for [`Installer::recognise`].
pub struct Context<'a> {
    pub paths: &'a Paths,
    /// The one in the settings.
    pub upstream: &'a Upstream,
    /// Whether an address is the one that this machine's gateway has when it runs.
    pub is_gateway: &'a dyn Fn(SocketAddr) -> bool,
}

#[derive(Default)]
pub struct Recognised {
    pub found: Vec<Found>,
    /// Where our values send the client.
    pub gateway: Option<SocketAddr>,
    /// Entries of the user's that name a position, each with the name that it needs once ours are
    /// out. In the order in which they can be renamed.
    pub renames: Vec<(Vec<String>, String)>,
}

/// `at` is the names that lead from the top of the file to the place.
pub enum Found {
    Value {
        at: Vec<String>,
        before: Before,
    },
    /// An element of the array there.
    Item {
        at: Vec<String>,
        item: Value,
    },
    /// With whatever has been added to it since.
    Table {
        at: Vec<String>,
    },
}

/// What a value of ours has replaced.
#[derive(Clone)]
pub enum Before {
    Nothing,
    Theirs(Value),
    /// Perhaps a setting of the user's, of which this machine has no record.
    Unknown,
}

impl From<Option<Value>> for Before {
    fn from(value: Option<Value>) -> Self {
        value.filter(|it| !it.is_null()).map_or(Self::Nothing, Self::Theirs)
    }
}

/// The names of a place in a file.
pub fn at(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

/// Whether an earlier value may be noted in the file that it stood in, where `enable --dry-run`
/// shows it. A URL's login or query may be a secret.
pub fn may_be_noted(value: &Value) -> bool {
    !value.as_str().is_some_and(|text| text.contains(['@', '?']))
}

/// The variable, in a client's own file, that says what our values there have replaced. So a copy
/// of that file can be restored on any machine.
pub const REPLACED: &str = "PAUSELESS_REPLACED";
