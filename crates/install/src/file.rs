//! Writing in the user's folders so that a kill at any moment leaves nothing that undoing misses.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fs_err::os::unix::fs::OpenOptionsExt;

/// The text with its byte order mark, or `None` if there is no file.
pub fn read(path: &Path) -> anyhow::Result<Option<String>> {
    match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => String::from_utf8(bytes?).map(Some).with_context(|| {
            format!("{} is not UTF-8, and is unchanged: save it as UTF-8", path.display())
        }),
    }
}

/// Replaces the file in one step. It keeps its mode, and a symlink to it stays one.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let (real, draft) = with_draft(path);
    anyhow::ensure!(
        !real.is_symlink(),
        "{} is a link to a file that does not exist",
        path.display()
    );
    config::files::create_private_dir(real.parent().unwrap_or(&real))?;
    discard_draft(path)?;
    let mut file =
        fs_err::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = real.metadata() {
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()?;
    Ok(fs_err::rename(draft, real)?)
}

/// Removes what an interrupted [`write`] has left.
pub fn discard_draft(path: &Path) -> io::Result<()> {
    let draft = with_draft(path).1;
    if draft.exists() { fs_err::remove_file(draft) } else { Ok(()) }
}

/// Removes a file, or a folder if it is empty.
pub fn remove(path: &Path) -> io::Result<()> {
    discard_draft(path)?;
    let removed = if path.is_dir() { fs_err::remove_dir(path) } else { fs_err::remove_file(path) };
    removed.or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory => Ok(()),
        _ => Err(error),
    })
}

fn with_draft(path: &Path) -> (PathBuf, PathBuf) {
    let real = config::files::real(path);
    let draft = real.with_added_extension("pauseless-new");
    (real, draft)
}
