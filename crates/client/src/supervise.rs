//! Supervising the client's process: passing signals on to it, and keeping the gateway alive
//! meanwhile.

use std::io;
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;
use config::Paths;
use control::{daemon, port};
use nix::sys::signal::{Signal, kill, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::ClientApp;

/// Runs the client to its end, and returns its exit code, or 128 plus the signal that ended it.
pub fn run(client: &dyn ClientApp, command: &mut Command) -> anyhow::Result<u8> {
    let (program, name) = (client.spec().program, client.name());
    let mut signals =
        SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow::anyhow!("`{program}` is not on PATH: install {name} first")
        }
        _ => anyhow::Error::new(error).context(format!("cannot start `{program}`")),
    })?;
    let pid = Pid::from_raw(child.id().cast_signed());
    std::thread::spawn(move || {
        for signal in &mut signals {
            // The terminal sends a typed Ctrl-C to the client as well, so that signal is not passed
            // on.
            let typed = matches!(signal.signal, SIGINT | SIGQUIT)
                && signal.process.is_none_or(|it| it.pid == 0);
            if !typed {
                _ = Signal::try_from(signal.signal).and_then(|signal| kill(pid, signal));
            }
        }
    });
    loop {
        match waitpid(pid, Some(WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(_, code)) => return Ok(code as u8),
            Ok(WaitStatus::Signaled(_, signal, _)) => return Ok(128 + signal as u8),
            // The client was suspended. The shell takes the terminal back only once this process
            // has stopped too.
            Ok(WaitStatus::Stopped(..)) => {
                _ = raise(Signal::SIGTSTP);
                _ = kill(pid, Signal::SIGCONT);
            }
            Ok(_) | Err(nix::errno::Errno::EINTR) => {}
            Err(error) => return Err(error).context(format!("lost track of `{program}`")),
        }
    }
}

/// Restarts the gateway whenever it ends, and keeps its port reserved, for as long as this process
/// lives.
pub fn keep_gateway_alive(paths: Paths, address: SocketAddr) {
    let reservation = port::reserve(address);
    std::thread::spawn(move || {
        let _reservation = reservation;
        loop {
            let since = Instant::now();
            _ = daemon::wait_until_gone(&paths);
            // The short wait lets an upgrade start the new gateway first. The long one keeps a
            // gateway that dies at once from being restarted in a tight loop.
            let steady = since.elapsed() > Duration::from_secs(1);
            std::thread::sleep(Duration::from_millis(if steady { 100 } else { 1_000 }));
            _ = daemon::ensure_running(&paths, Some(address));
        }
    });
}
