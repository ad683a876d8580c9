//! Lists of excluded folders, and the one matcher that they all use.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::checkout::counterparts;

/// Folders as the user wrote them. An entry that could never match is refused when it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Folders(Vec<String>);

impl Folders {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `folder` is one of them, below one, or in a worktree of one. It looks at the disk.
    pub fn covers(&self, folder: &Path) -> bool {
        self.matcher().covers(folder)
    }

    /// Resolves the listed folders on the disk, for many matches.
    pub fn matcher(&self) -> FolderMatcher {
        FolderMatcher(self.0.iter().flat_map(|entry| spellings(&expand(entry))).collect())
    }

    /// The entries that name no folder at present. One may be a typo, or a drive that is away.
    pub fn absent(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|entry| !expand(entry).exists())
    }

    /// The entries that name none of these folders, however they are spelt.
    pub(crate) fn without(&self, folders: &[&Path]) -> Vec<String> {
        let real: Vec<_> = folders.iter().map(|folder| resolve(folder)).collect();
        let mut entries = self.0.clone();
        entries.retain(|entry| !real.contains(&resolve(&expand(entry))));
        entries
    }
}

impl<'de> Deserialize<'de> for Folders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "write a list of folders, such as [\"~/work\", \"/srv/app\"]"
        )]
        enum OneOrMany {
            One(String),
            Many(Vec<String>),
        }
        let entries = match OneOrMany::deserialize(deserializer)? {
            OneOrMany::One(entry) => vec![entry],
            OneOrMany::Many(entries) => entries,
        };
        let entries = entries.into_iter().filter(|entry| !entry.trim().is_empty());
        let checked = entries.map(|entry| {
            check(&entry).map(str::to_owned).map_err(|fault| {
                de::Error::custom(format!("`{entry}` can never match a folder: {fault}"))
            })
        });
        checked.collect::<Result<_, _>>().map(Self)
    }
}

/// Matches whole path components, whatever their case, and through symlinks on either side.
#[derive(Clone, Debug, Default)]
pub struct FolderMatcher(Vec<PathBuf>);

impl FolderMatcher {
    /// Whether a listed folder covers `folder`. This reads the disk, but only at `folder` and its
    /// repository.
    pub fn covers(&self, folder: &Path) -> bool {
        let is_listed = |folder: &PathBuf| self.0.iter().any(|listed| folder.starts_with(listed));
        !self.0.is_empty()
            && counterparts(folder).iter().any(|it| spellings(it).iter().any(is_listed))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error("leave out the quotes")]
    Quoted,
    #[error("variables are not expanded, so write the whole path, or start it with `~/`")]
    Variable,
    #[error("write the whole path, starting with `/` or `~/`")]
    Relative,
    #[error(
        "give each folder an entry of its own, as in [\"/a\", \"/b\"], or on the page a line of its own"
    )]
    Several,
    #[error(
        "patterns are not expanded, and a folder covers all below it, so name the folder itself"
    )]
    Pattern,
    #[error("leave out the backslashes")]
    Escaped,
    #[error("it is a file, so name the folder that holds it")]
    File,
}

/// Returns the entry without the white space around it.
fn check(entry: &str) -> Result<&str, Fault> {
    let path = expand(entry);
    // Any of the characters below may be part of a real folder's name.
    if path.is_absolute() && path.is_dir() {
        return Ok(entry);
    }
    if entry != entry.trim() {
        return check(entry.trim());
    }
    let words = entry.split([',', ';', ':', ' ', '\t', '\n']);
    let fault = if entry.starts_with(QUOTES) || entry.ends_with(QUOTES) {
        Fault::Quoted
    } else if entry.contains('$') {
        Fault::Variable
    } else if !path.is_absolute() {
        Fault::Relative
    } else if entry.contains(['*', '?', '[', '{']) {
        Fault::Pattern
    } else if entry.contains([',', ';']) || words.skip(1).any(|word| word.starts_with(['/', '~'])) {
        Fault::Several
    } else if entry.contains('\\') {
        Fault::Escaped
    } else if path.is_file() {
        Fault::File
    } else {
        return Ok(entry);
    };
    Err(fault)
}

fn expand(entry: &str) -> PathBuf {
    match (Path::new(entry).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => entry.into(),
    }
}

/// The path as written and with symlinks followed, in lower case. On macOS the case means nothing,
/// and elsewhere excluding too much is the safer mistake.
fn spellings(path: &Path) -> [PathBuf; 2] {
    [normalise(path), resolve(path)].map(|path| path.to_string_lossy().to_lowercase().into())
}

/// Follows symlinks as far as the path exists.
fn resolve(path: &Path) -> PathBuf {
    let real = path
        .ancestors()
        .find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
    normalise(real.as_deref().unwrap_or(path))
}

/// The path without `.`, `..` and doubled or trailing slashes.
fn normalise(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            component => plain.push(component),
        }
    }
    plain
}

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
