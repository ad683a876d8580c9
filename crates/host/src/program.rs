//! Running a program that must neither wait for a person nor run for ever. No shell is involved,
//! so arguments stay text.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::time::timeout;

/// Gives the program `input`, and takes all that it prints. Past `limit` the error is `TimedOut`.
/// What the program leaves running in the background is neither waited for nor ended.
pub async fn output(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    output_until(End::Exit, command, input, limit).await
}

/// When a program counts as finished.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Exit,
    /// The program has exited, and all that it left in the background has closed its output.
    ClosedOutput,
}

/// Like [`output`], up to this `end`.
pub async fn output_until(
    end: End,
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<Output> {
    finish(command.stdout(Stdio::piped()).stderr(Stdio::piped()), input, limit, end).await
}

/// Like [`output`], with what the program prints dropped.
pub async fn status(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<ExitStatus> {
    Ok(finish(command.stdout(Stdio::null()).stderr(Stdio::null()), input, limit, End::Exit)
        .await?
        .status)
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

async fn finish(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
    end: End,
) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id().map(|pid| Pid::from_raw(pid.cast_signed())));
    let (stdin, mut stdout, mut stderr) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut printed, mut complained) = (Vec::new(), Vec::new());
    let exit = async {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // The program need not read its input.
                _ = stdin.write_all(input).await;
            }
        };
        let pipes = async {
            tokio::join!(feed, read(&mut stdout, &mut printed), read(&mut stderr, &mut complained));
        };
        if end == End::ClosedOutput {
            pipes.await;
        } else {
            tokio::select! { _ = child.wait() => {}, () = pipes => {} }
        }
        child.wait().await
    };
    let status = timeout(limit, exit).await.map_err(|_| {
        io::Error::new(io::ErrorKind::TimedOut, format!("it did not finish in {limit:?}"))
    })??;
    group.0 = None;

    let rest =
        async { tokio::join!(read(&mut stdout, &mut printed), read(&mut stderr, &mut complained)) };
    if timeout(LATE_OUTPUT_TIME, rest).await.is_err() {
        let open = [stdout.map(ChildStdout::into_owned_fd), stderr.map(ChildStderr::into_owned_fd)];
        open.into_iter().flatten().flatten().for_each(discard_rest);
    }
    Ok(Output { status, stdout: printed, stderr: complained })
}

/// Reads a pipe to its end, and then closes it. If this is cancelled, nothing that was read is lost.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) {
    while let Some(open) = pipe {
        bytes.reserve(READ_BYTES);
        if !open.read_buf(bytes).await.is_ok_and(|count| count > 0) {
            *pipe = None;
        }
    }
}

/// Keeps a reader on a pipe that a process in the background still has, even after our own exit.
/// Without one, that process would die of SIGPIPE at its next write.
fn discard_rest(pipe: OwnedFd) {
    let mut cat = Command::new("/bin/cat");
    cat.stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
    _ = cat.spawn();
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
/// How long output is still taken after the program's exit. Claude Code allows its hooks as long.
const LATE_OUTPUT_TIME: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 8 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_childs_late_output_is_taken_if_that_is_asked_for() {
        let mut shell = command("sh", &["-c", "(sleep 1; echo late) &"]);
        let output = output_until(End::ClosedOutput, &mut shell, b"", Duration::from_secs(60));
        assert_eq!(output.await.unwrap().stdout, b"late\n");
    }

    #[tokio::test]
    async fn a_child_that_holds_every_pipe_is_not_waited_for() {
        // The input is larger than a pipe, and the child neither reads nor closes it.
        let mut shell = command("sh", &["-c", "exec 3<&0; sleep 600 <&3 & echo $!; echo oh >&2"]);
        let output = output(&mut shell, &[0; 1 << 20], Duration::from_secs(60)).await.unwrap();
        let child = String::from_utf8(output.stdout).unwrap().trim().parse().unwrap();
        nix::sys::signal::kill(Pid::from_raw(child), Signal::SIGKILL).expect("it still runs");
        assert!(output.status.success() && output.stderr == b"oh\n");
    }

    #[tokio::test]
    async fn past_the_limit_its_children_are_ended_too() {
        let (mut ours, theirs) = tokio::net::UnixStream::pair().unwrap();
        let theirs = std::os::fd::OwnedFd::from(theirs.into_std().unwrap());
        let mut shell = command("sh", &["-c", "sleep 600 & wait"]);
        let outcome =
            finish(shell.stdout(theirs), b"", Duration::from_millis(300), End::Exit).await;
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
        drop(shell);
        // The socket closes with the last process that has it.
        let closed = timeout(Duration::from_secs(60), ours.read(&mut [0])).await;
        assert_eq!(closed.unwrap().unwrap(), 0);
    }
}
