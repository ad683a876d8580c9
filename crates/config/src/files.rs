//! Reading the files that users save, and writing the ones that only they may read.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;

/// The text of a file, whatever byte order mark it has. `None` if there is no such file.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    match fs_err::read(path) {
        Ok(bytes) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Creates a folder, and those above it, for the user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| naming(path, error))
}

/// Replaces a file in one step, with mode 0600. A symlink is followed, so dotfile managers keep theirs.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = real(path);
    let dir = path.parent().unwrap_or(Path::new("."));
    create_private_dir(dir)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|error| naming(&path, error))
}

/// Opens a lock file, and makes it if need be.
pub fn open_lock(path: &Path) -> io::Result<File> {
    path.parent().map(create_private_dir).transpose()?;
    Ok(fs_err::OpenOptions::new().create(true).write(true).mode(0o600).open(path)?.into_file())
}

/// Waits for a lock, which is held until the file is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = open_lock(path)?;
    file.lock().map(|()| file)
}

/// The path with its symlinks followed, or the path unchanged if it does not exist.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// An error's text without the ` (os error 2)` that the standard library adds to the system's words.
pub fn without_error_numbers(text: &str) -> String {
    let mut parts = text.split(" (os error ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + part.split_once(')').map_or(part, |(_, rest)| rest))
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        without_error_numbers(&format!("cannot write {}: {error}", path.display())),
    )
}
