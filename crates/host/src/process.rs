//! Other processes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub struct Process {
    /// In seconds. It tells the process from one that has its id after a reboot.
    pub started: u64,
    pub parent: Option<u32>,
    pub program: Option<PathBuf>,
    /// With the program's name first.
    pub arguments: Vec<std::ffi::OsString>,
    /// `NAME=value`, as it was given them at its start.
    pub variables: Vec<std::ffi::OsString>,
}

impl Process {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find_map(|it| it.to_str()?.strip_prefix(name)?.strip_prefix('='))
    }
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
        parent: process.parent().map(sysinfo::Pid::as_u32),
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

/// The process of this user's that has a TCP connection from `from` to `to`, both on this computer.
pub fn connected(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    if cfg!(target_os = "macos") {
        let mut lsof = Command::new("/usr/sbin/lsof");
        let output =
            lsof.args(["-nPb", "-Fpn", &format!("-iTCP:{}", from.port())]).output().ok()?;
        // A line `pPID` comes before those of that process's files.
        let text = String::from_utf8_lossy(&output.stdout);
        let (before, _) = text.split_once(&format!("\nn{from}->{to}\n"))?;
        return before.lines().rev().find_map(|line| line.strip_prefix('p')?.parse().ok());
    }
    let table = if from.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" };
    let ports = [from, to].map(|address| format!(":{:04X}", address.port()));
    let socket = std::fs::read_to_string(table).ok()?.lines().find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, _, _, inode, ..] = fields[..] else { return None };
        let is_it = local.ends_with(&ports[0]) && remote.ends_with(&ports[1]) && inode != "0";
        is_it.then(|| PathBuf::from(format!("socket:[{inode}]")))
    })?;
    std::fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let mut files = std::fs::read_dir(process.path().join("fd")).ok()?.flatten();
        files.any(|file| file.path().read_link().is_ok_and(|it| it == socket)).then_some(pid)
    })
}
