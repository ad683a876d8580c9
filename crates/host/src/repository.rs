//! Git repositories.

use std::path::{Path, PathBuf};

/// The root of the work tree that a folder is in, or else the folder.
pub fn repository(folder: &Path) -> PathBuf {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder).to_owned()
}
