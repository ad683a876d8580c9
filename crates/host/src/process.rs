//! Other processes.

use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

/// Whether a process of this user's has this id.
pub fn is_alive(pid: u32) -> bool {
    i32::try_from(pid).is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None).is_ok())
}

/// How long ago a process started, in whole seconds.
pub async fn age(pid: u32) -> Option<Duration> {
    // The form is [[days-]hours:]minutes:seconds.
    let text = crate::program::ask("ps", &["-o", "etime=", "-p", &pid.to_string()]).await.ok()?;
    let parts = text.trim().rsplit([':', '-']).zip([1, 60, 3_600, 86_400]);
    parts.map(|(part, unit)| Some(Duration::from_secs(part.parse::<u64>().ok()? * unit))).sum()
}
