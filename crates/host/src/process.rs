//! Other processes.

use std::path::PathBuf;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub struct Process {
    /// In seconds. It tells the process from one that has its id after a reboot.
    pub started: u64,
    pub program: Option<PathBuf>,
    /// With the program's name first.
    pub arguments: Vec<std::ffi::OsString>,
    /// `NAME=value`, as it was given them at its start.
    pub variables: Vec<std::ffi::OsString>,
}

/// `None` if it has ended.
pub fn find(pid: u32) -> Option<Process> {
    let (mut system, id) = (System::new().ok()?, sysinfo::Pid::from_u32(pid));
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted
        .with_exe(UpdateKind::Always)
        .with_environ(UpdateKind::Always)
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, wanted);
    let process = system.process(id).filter(|it| it.status() != ProcessStatus::Zombie)?;
    let (program, variables) = (process.exe().map(Into::into), process.environ().to_vec());
    Some(Process {
        started: process.start_time(),
        program,
        arguments: process.cmd().to_vec(),
        variables,
    })
}

/// Whether the process that started at that time still has this id.
pub fn is_same(pid: u32, started: u64) -> bool {
    // Linux counts the start from the time of boot, which moves when the clock is set.
    find(pid).is_some_and(|now| now.started.abs_diff(started) <= 30)
}

/// Whether a process of this user's has this id.
pub fn is_alive(pid: u32) -> bool {
    i32::try_from(pid).is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None).is_ok())
}
