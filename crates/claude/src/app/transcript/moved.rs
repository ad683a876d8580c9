//! Finding a transcript that Claude Code has moved.

use std::path::{Path, PathBuf};

/// A transcript is filed under the session's folder, and moves when the session enters or leaves a
/// worktree.
pub fn find_moved(transcript: &Path) -> Option<PathBuf> {
    let (projects, name) = (transcript.parent()?.parent()?, transcript.file_name()?);
    let projects = fs_err::read_dir(projects).ok()?.flatten();
    projects.map(|project| project.path().join(name)).find(|path| path.is_file())
}
