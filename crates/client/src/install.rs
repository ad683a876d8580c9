//! What `enable` changes for a client. The crate `install` makes the changes, and undoes them.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use config::{Intercept, Paths, Settings, Upstream};
use host::process::Process;
use serde_json::Value;

/// Describes a client's settings files to `enable`, `disable` and `doctor`. No method writes to
/// them.
pub trait Installer: Sync {
    /// Returns the edits that make the client use the gateway when it is started without `pauseless
    /// run`. `program` is the path of pauseless itself.
    fn edits(
        &self,
        paths: &Paths,
        settings: &Settings,
        program: &Path,
        read: ReadFile<'_>,
    ) -> anyhow::Result<InstallEdits>;

    /// Whether the setting `intercept` applies to the client. If not, the client always gets a base
    /// URL.
    fn has_modes(&self) -> bool {
        false
    }

    /// The JSON or TOML files into which [`edits`](Self::edits) would merge entries.
    fn files(&self) -> Vec<PathBuf>;

    /// Finds our values in one of the client's files by their form, because a file from a backup or
    /// from another computer has values that the undo journal never saw. A value that could be the
    /// user's own is not reported.
    fn recognise(&self, path: &Path, content: &Value, context: &Context<'_>) -> Recognised;

    /// The files in the client's folder whose whole content is exactly what `enable` writes.
    fn our_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether the way in which this client process was started shows that it will refuse our
    /// certificate authority.
    fn distrusts_authority(&self, _paths: &Paths, _process: &Process) -> bool {
        false
    }

    /// A sentence for the user about what `enable` and `disable` mean for sessions that are already
    /// open.
    fn open_sessions_note(&self) -> Option<&'static str> {
        None
    }
}

pub type ReadFile<'a> = &'a dyn Fn(&Path) -> anyhow::Result<Contents>;

/// The parsed content of one of the client's JSON or TOML files.
pub struct Contents {
    pub now: Value,
    /// The content as it would be without our entries.
    pub theirs: Value,
}

pub struct InstallEdits {
    /// The mode that was asked for, unless the user's setup rules it out.
    pub mode: Intercept,
    /// The upstream to which the gateway will send this client's requests.
    pub upstream: Upstream,
    /// A description of the upstream for the user, with no secret in it.
    pub destination: String,
    pub own_files: Box<dyn OwnFiles>,
    /// The edits, in the order in which to make them. The last is the one that sends sessions to
    /// the gateway, so that a failure before it leaves the client working.
    pub files: Vec<FileEdit>,
}

/// A change to the client's files.
pub enum FileEdit {
    /// Writes our commands into a folder, as pairs of file name and text. An existing file is left
    /// as it is.
    Commands { folder: PathBuf, files: Vec<(String, String)> },
    /// Merges entries into a JSON or TOML file, after the user's own.
    Merge {
        path: PathBuf,
        ours: Value,
        /// Some entries have their own position in their name. This is `ours` with the positions
        /// that those entries have in the file now. A file that already holds this value needs no
        /// edit.
        in_place: Option<Value>,
    },
}

/// The files in pauseless's own folder that the edits refer to, such as a route or a certificate.
pub trait OwnFiles {
    fn are_written(&self, paths: &Paths) -> io::Result<bool>;

    fn write(&self, paths: &Paths) -> io::Result<()>;
}

/// The facts about this installation that [`Installer::recognise`] compares values with.
pub struct Context<'a> {
    pub paths: &'a Paths,
    /// The upstream in pauseless's settings.
    pub upstream: &'a Upstream,
    /// Tells whether an address is the one at which this installation's gateway listens when it
    /// runs.
    pub is_gateway: &'a dyn Fn(SocketAddr) -> bool,
}

#[derive(Default)]
pub struct Recognised {
    pub found: Vec<Found>,
    /// The gateway address to which our values send the client.
    pub gateway: Option<SocketAddr>,
    /// The user's entries that have a position in their name, each with the name that it needs once
    /// our entries are removed. Renaming them in this order causes no collision.
    pub renames: Vec<(Vec<String>, String)>,
}

/// Something of ours in a client's file. `at` is the path of keys from the top of the file to the
/// place.
pub enum Found {
    Value {
        at: Vec<String>,
        before: Before,
    },
    /// One element of the array at that path.
    Item {
        at: Vec<String>,
        item: Value,
    },
    /// The whole table at that path, with anything that has been added to it since.
    Table {
        at: Vec<String>,
    },
}

/// What a value of ours has replaced.
#[derive(Clone)]
pub enum Before {
    Nothing,
    Theirs(Value),
    /// Our value may have replaced a setting of the user's, but this computer has no record of one.
    Unknown,
}

impl From<Option<Value>> for Before {
    fn from(value: Option<Value>) -> Self {
        value.filter(|it| !it.is_null()).map_or(Self::Nothing, Self::Theirs)
    }
}

/// Builds a path of keys for [`Found`].
pub fn at(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

/// Whether a value that we replace may be noted in the client's file, where `enable --dry-run`
/// would show it. A URL with a login or a query may hold a secret, so it may not.
pub fn may_be_noted(value: &Value) -> bool {
    !value.as_str().is_some_and(|text| text.contains(['@', '?']))
}

/// The name of a variable that we add to a client's file, which lists the values that ours have
/// replaced. With it, a copy of the file can be restored on any computer.
pub const REPLACED: &str = "PAUSELESS_REPLACED";
