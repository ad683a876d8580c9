//! Git repositories.

use std::path::{Path, PathBuf};

/// The root of the work tree that a folder is in, or else the folder.
pub fn repository(folder: &Path) -> PathBuf {
    config::checkout::work_tree(folder).to_owned()
}
