//! The gateway's log: a few small files that take turns. At every level it holds ids, sizes and
//! reasons, and never a credential or conversation text.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::OnceLock;

use config::{LogLevel, Paths, env};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use parking_lot::Mutex;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

/// Logs to the file if its folder can be written, and to standard error if `echo` is set.
pub fn start(paths: &Paths, echo: bool) {
    let variable = std::env::var(env::LOG).unwrap_or_default().trim().to_lowercase();
    let fixed = match variable.as_str() {
        "debug" => Some(LogLevel::Debug),
        "info" => Some(LogLevel::Info),
        _ => None,
    };
    let (filter, handle) = reload::Layer::new(targets(fixed.unwrap_or_default()));
    let log = LOG.get_or_init(|| Log {
        file: Mutex::new(open(paths)),
        echo,
        filter: fixed.is_none().then_some(handle),
    });
    let lines = layer().with_target(false).log_internal_errors(false).with_writer(move || log);
    tracing_subscriber::registry().with(filter).with(lines).init();
    if fixed.is_none() && !variable.is_empty() {
        tracing::warn!("{} takes `debug` or `info`, and is ignored", env::LOG);
    }
}

/// Takes effect at once, unless the variable has fixed the level.
pub(crate) fn set_level(level: LogLevel) {
    if let Some(Log { filter: Some(filter), .. }) = LOG.get() {
        _ = filter.reload(targets(level));
    }
}

/// Starts a new file in place of one that was deleted.
pub(crate) fn reopen(paths: &Paths) {
    if let Some(log) = LOG.get() {
        *log.file.lock() = open(paths);
    }
}

struct Log {
    file: Mutex<Option<FileRotate<AppendCount>>>,
    echo: bool,
    /// `None` if the variable has fixed the level.
    filter: Option<reload::Handle<Targets, Registry>>,
}

/// A full disk or a closed terminal costs the line, and nothing else.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut *self.file.lock() {
            _ = file.write_all(line);
        }
        if self.echo {
            _ = io::stderr().write_all(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open(paths: &Paths) -> Option<FileRotate<AppendCount>> {
    config::files::create_private_dir(&paths.data).ok()?;
    let mut options = std::fs::OpenOptions::new();
    options.read(true).create(true).append(true).mode(0o600);
    let limit = ContentLimit::BytesSurpassed(MAX_FILE_BYTES);
    let older = AppendCount::new(MAX_OLDER_FILES);
    Some(FileRotate::new(paths.log(), older, limit, Compression::None, Some(options)))
}

/// Only our own crates log, since a library may log what passes through it.
fn targets(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    Targets::new().with_target("pauseless", level)
}

static LOG: OnceLock<Log> = OnceLock::new();
const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_OLDER_FILES: usize = 2;
