//! The gateway's log: a few small files that rotate. At every level the log holds ids, sizes and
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
        file: open(paths).map(Mutex::new),
        echo,
        filter: fixed.is_none().then_some(handle),
    });
    let lines = layer().with_target(false).log_internal_errors(false).with_writer(move || log);
    tracing_subscriber::registry().with(filter).with(lines).init();
    if fixed.is_none() && !variable.is_empty() {
        tracing::warn!("{} takes `debug` or `info`, and is ignored", env::LOG);
    }
}

/// Changes the level at once, unless `PAUSELESS_LOG` has fixed it.
pub(crate) fn set_level(level: LogLevel) {
    if let Some(Log { filter: Some(filter), .. }) = LOG.get() {
        _ = filter.reload(targets(level));
    }
}

struct Log {
    file: Option<Mutex<FileRotate<AppendCount>>>,
    echo: bool,
    /// The handle that changes the level, or `None` if `PAUSELESS_LOG` has fixed it.
    filter: Option<reload::Handle<Targets, Registry>>,
}

/// A full disk or a closed terminal costs the line, and nothing else.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(file) = &self.file {
            _ = file.lock().write_all(line);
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
