//! The gateway's log: a few small files that take turns. It holds ids, sizes and reasons, and
//! never a credential or conversation text.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;

use config::Paths;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

/// Logs to the file if its folder can be written, and to standard error if `echo` is set.
pub fn start(paths: &Paths, echo: bool) {
    let file = config::files::create_private_dir(&paths.data).ok().map(|()| {
        let mut options = std::fs::OpenOptions::new();
        options.read(true).create(true).append(true).mode(0o600);
        let limit = ContentLimit::BytesSurpassed(FILE_SIZE);
        let older = AppendCount::new(OLDER_FILES);
        Box::new(FileRotate::new(paths.log(), older, limit, Compression::None, Some(options))) as _
    });
    let echo = echo.then(|| Box::new(io::stderr()) as _);
    let to = |writer: Box<dyn Write + Send>| {
        layer().with_target(false).log_internal_errors(false).with_writer(Mutex::new(writer))
    };
    // Libraries may log what passes through them.
    let ours = Targets::new().with_target("pauseless", LevelFilter::INFO);
    let writers: Vec<_> = file.into_iter().chain(echo).map(to).collect();
    tracing_subscriber::registry().with(writers).with(ours).init();
}

const FILE_SIZE: usize = 2 << 20;
const OLDER_FILES: usize = 2;
