//! Other processes.

use nix::sys::signal::kill;
use nix::unistd::Pid;

/// Whether a process of this user's has this id.
pub fn is_alive(pid: u32) -> bool {
    i32::try_from(pid).is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None).is_ok())
}
