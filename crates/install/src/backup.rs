//! The files that an enabled install depends on, in the supervisor's memory.
//!
//! A client's settings outlive the data folder. If that is deleted, the client would be left
//! with a dead port, and `disable` with no undo journal. None of these files has conversation text.

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use config::{Paths, files};

#[derive(Default)]
pub struct Backup {
    files: Vec<(PathBuf, Vec<u8>)>,
    /// When the watched paths had last changed, as of the copy.
    modified: [Option<SystemTime>; 4],
}

impl Backup {
    /// Reads the files again if one has changed.
    pub fn update(&mut self, paths: &Paths) {
        let watched = [paths.installation(), paths.journal(), paths.authority(), paths.routes()];
        let modified = watched.each_ref().map(|path| path.metadata().ok()?.modified().ok());
        if std::mem::replace(&mut self.modified, modified) == modified {
            return;
        }
        let routes = fs_err::read_dir(paths.routes()).into_iter().flatten().flatten();
        let all = watched.into_iter().chain(routes.map(|route| route.path()));
        // Reading a folder fails, which leaves it out.
        self.files =
            all.filter_map(|path| Some((path.clone(), fs_err::read(path).ok()?))).collect();
    }

    /// Writes those that are missing.
    pub fn restore(&self) -> io::Result<()> {
        let mut missing = self.files.iter().filter(|(path, _)| !path.exists());
        missing.try_for_each(|(path, contents)| files::write_private(path, contents))
    }
}
