//! The process of a session's client.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ClientProcess {
    pub pid: u32,
    /// Tells it from a process that has its id after a reboot.
    started: u64,
    /// Its executable. An editor's extension has one of its own.
    pub program: Option<PathBuf>,
}

impl ClientProcess {
    /// `None` if it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        let process = host::process::find(pid)?;
        Some(Self { pid, started: process.started, program: process.program })
    }

    pub fn is_running(&self) -> bool {
        host::process::is_same(self.pid, self.started)
    }
}
