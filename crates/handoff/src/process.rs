//! Running a program that must neither wait for a person nor run for ever.

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Gives it `input`, and waits for its end. Past `limit` the error is `TimedOut`.
pub async fn run(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn()?;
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

/// The end of what a program that failed has said, as one line.
pub fn complaint(output: &Output) -> String {
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let masked = crate::mask(&said.join(" "));
    let line = masked.split_whitespace().collect::<Vec<_>>().join(" ");
    match &line[line.ceil_char_boundary(line.len().saturating_sub(LONGEST_COMPLAINT))..] {
        "" => output.status.to_string(),
        end => end.to_owned(),
    }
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

const LONGEST_COMPLAINT: usize = 300;
