//! The process of a session's client.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ClientProcess {
    pub pid: u32,
    /// Tells it from a process that has its id after a reboot.
    started: u64,
    /// An editor's extension has a binary of its own. `None` where an interpreter runs the client.
    pub(crate) program: Option<PathBuf>,
}

impl ClientProcess {
    /// `None` if it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        let process = host::process::find(pid)?;
        // The client's own installer keeps it as claude/versions/NUMBER.
        let program = process.program.filter(|path| {
            path.file_stem().is_some_and(|name| name == "claude")
                || path.parent().is_some_and(|folder| folder.ends_with("claude/versions"))
        });
        Some(Self { pid, started: process.started, program })
    }

    pub fn is_running(&self) -> bool {
        host::process::is_same(self.pid, self.started)
    }
}
