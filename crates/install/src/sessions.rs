//! The clients that still need the gateway. A gateway that has restarted knows only those that have
//! called since, so each also leaves a file with its process id for a name, and its start in it.

use std::path::Path;
use std::time::Duration;

use config::{Paths, files};
use control::session::Conversation;
use control::{Client, Status};

/// Notes in `folder` the process of the client that has run a hook.
pub(crate) fn register(folder: &Path, pid: u32) {
    if !running(folder).contains(&pid)
        && let Some(process) = host::process::find(pid)
    {
        _ = files::write_private(
            &folder.join(pid.to_string()),
            process.started.to_string().as_bytes(),
        );
    }
}

/// How many sessions are open, at the least.
pub fn open(paths: &Paths) -> usize {
    let status = Client::connect(paths)
        .and_then(|client| client.with_timeout(Duration::from_secs(3)).get::<Status>("/status"));
    // Of a client whose hooks are off, only its requests are known.
    let is_open = |it: &&Conversation| {
        let unused = jiff::Timestamp::now().duration_since(it.last_used);
        it.agent.is_none() && (it.open || it.folder.is_none() && unused.as_hours() < 1)
    };
    let known = status.map_or(0, |status| status.conversations.iter().filter(is_open).count());
    known.max(registered(paths).len())
}

pub fn registered(paths: &Paths) -> Vec<u32> {
    running(&paths.clients())
}

/// The processes noted in `folder` that are still running. The files of the others are deleted.
pub(crate) fn running(folder: &Path) -> Vec<u32> {
    let files = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let alive = files.filter_map(|file| {
        let pid = file.file_name().to_str()?.parse().ok()?;
        let started = fs_err::read_to_string(file.path()).ok().and_then(|it| it.parse().ok());
        let pid = started.is_some_and(|it| host::process::is_same(pid, it)).then_some(pid);
        pid.or_else(|| fs_err::remove_file(file.path()).ok().and(None))
    });
    alive.collect()
}
