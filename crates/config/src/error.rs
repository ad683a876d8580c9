//! The error of reading or changing the settings.

use std::io;
use std::path::PathBuf;

use crate::files;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", files::without_error_numbers(&.0.to_string()))]
    Io(#[from] io::Error),
    #[error("{}, line {line}: {problem}", path.display())]
    Invalid { path: PathBuf, line: usize, problem: String },
    /// A name or value that was given to `get` or `set`.
    #[error("{0}")]
    Refused(String),
}
