//! The process of a session's client.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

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
        let (mut system, id) = (System::new().ok()?, Pid::from_u32(pid));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, wanted);
        let process = system.process(id).filter(|it| it.status() != ProcessStatus::Zombie)?;
        // The client's own installer keeps it as claude/versions/NUMBER.
        let program = process.exe().filter(|path| {
            path.file_stem().is_some_and(|name| name == "claude")
                || path.parent().is_some_and(|folder| folder.ends_with("claude/versions"))
        });
        Some(Self { pid, started: process.start_time(), program: program.map(Into::into) })
    }

    pub fn is_running(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started.abs_diff(self.started) <= CLOCK_DRIFT)
    }
}

/// Seconds. Linux counts the start from the time of boot, which moves when the clock is set.
const CLOCK_DRIFT: u64 = 30;
