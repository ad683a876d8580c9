//! Writing the files that pauseless generates for Claude Code.

use std::io;
use std::path::Path;

use config::files;

/// Writes a private file, unless it has this text already, as it does at nearly every start.
pub fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    match files::read_text(path)? {
        Some(old) if old == text => Ok(()),
        _ => files::write_private(path, text.as_bytes()),
    }
}
