//! Running a program that must neither wait for a person nor run for ever. No shell is involved,
//! so arguments stay text.

use std::io;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Gives it `input`, and takes all that it prints. Past `limit` the error is `TimedOut`.
pub async fn output(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()), input, limit).await
}

/// The same with its output dropped, so what it leaves in the background is not waited for.
pub async fn status(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<ExitStatus> {
    Ok(finish(command.stdout(Stdio::null()).stderr(Stdio::null()), input, limit).await?.status)
}

/// What one of the system's own programs prints, if it answers at once.
pub(crate) async fn ask(name: &str, args: &[&str]) -> Result<String> {
    ask_with(name, args, "", AT_ONCE).await
}

pub(crate) async fn ask_with(
    name: &str,
    args: &[&str],
    input: &str,
    limit: Duration,
) -> Result<String> {
    let output = output(&mut command(name, args), input.as_bytes(), limit).await;
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{name} failed: {}", format!("{stdout}{stderr}").trim());
    Ok(stdout.into_owned())
}

/// One of the system's own programs.
pub(crate) fn command(name: &str, args: &[&str]) -> Command {
    // Some of them are in a folder that a user's PATH may lack.
    let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
    path.push(":/usr/sbin");
    let mut command = Command::new(name);
    command.args(args).env("PATH", path).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What follows `label` on the first line that has it.
pub(crate) fn after<'a>(output: &'a str, label: &str) -> Option<&'a str> {
    output.lines().find_map(|line| Some(line.split_once(label)?.1.trim()))
}

async fn finish(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id().map(|pid| Pid::from_raw(pid.cast_signed())));
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // It need not read its input.
            _ = stdin.write_all(input).await;
        }
    };
    let finish = async { tokio::join!(feed, child.wait_with_output()).1 };
    let output = tokio::time::timeout(limit, finish).await.map_err(|_| {
        io::Error::new(io::ErrorKind::TimedOut, format!("it did not finish in {limit:?}"))
    })?;
    group.0 = None;
    output
}

/// A program that is given up is ended, with all that it started.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // On SIGTERM git removes its lock files. One that was stopped for reading the terminal
        // takes the signal only once it goes on.
        for signal in [Signal::SIGTERM, Signal::SIGCONT] {
            _ = self.0.map(|group| killpg(group, signal));
        }
    }
}

pub(crate) const AT_ONCE: Duration = Duration::from_secs(15);

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn past_the_limit_its_children_are_ended_too() {
        let (mut ours, theirs) = tokio::net::UnixStream::pair().unwrap();
        let theirs = std::os::fd::OwnedFd::from(theirs.into_std().unwrap());
        let mut shell = command("sh", &["-c", "sleep 600 & wait"]);
        let outcome = finish(shell.stdout(theirs), b"", Duration::from_millis(300)).await;
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
        drop(shell);
        // The socket closes with the last process that has it.
        let closed = tokio::time::timeout(Duration::from_secs(60), ours.read(&mut [0])).await;
        assert_eq!(closed.unwrap().unwrap(), 0);
    }
}
