//! The writer: a fork of the session, in the client itself, that is asked for the handoff.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use client::ClientApp;
use client::fork::{ForkError, ForkSpec, Forker};
use host::blocking;
use mask::{mask, mask_known};
use tokio::process::Command;

use crate::{Draft, secrets};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the sign-in was refused: {0}")]
    SignIn(String),
    /// Trying again would change nothing, and might cost again.
    #[error("{0}")]
    Final(String),
    #[error("{0}")]
    Other(String),
}

pub async fn write(client: &'static dyn ClientApp, fork: ForkSpec) -> Result<Draft, Failure> {
    let (program, credentials) = (client.spec().program, credentials(&fork));
    let forker = client.forker().map_err(|error| Failure::Final(error.to_string()))?;
    let transcript = fork.transcript.clone();
    let command = blocking(move || forker.command(&fork)).await;
    let mut command =
        Command::from(command.map_err(|error| failure(error, &credentials, program))?);
    let prompt = include_str!("instructions.md");
    let output = host::program::output(&mut command, prompt.as_bytes(), TIMEOUT).await;
    let output = output.map_err(|error| {
        Failure::Other(match error.kind() {
            io::ErrorKind::NotFound => format!("`{program}` is not on the session's PATH"),
            _ => format!("cannot run `{program}`: {error}"),
        })
    })?;
    blocking(move || read(forker, program, &output, &credentials, &transcript)).await
}

/// The session's credential, and the values of the headers that the user has added.
fn credentials(fork: &ForkSpec) -> Vec<String> {
    let lines = fork.secrets.0.values().flat_map(|value| value.lines());
    let values = lines.map(|line| line.split_once(": ").map_or(line, |(_, value)| value));
    values.filter(|value| value.len() >= MIN_SECRET_BYTES).map(String::from).collect()
}

fn read(
    forker: &dyn Forker,
    program: &str,
    output: &Output,
    credentials: &[String],
    transcript: &Path,
) -> Result<Draft, Failure> {
    let failed = format!("`{program}` failed");
    let answer = forker.read_answer(output).map_err(|error| {
        let crash = format!("{failed}: {}", secrets::failure_line(output, credentials));
        failure(error, credentials, &crash)
    })?;
    let mut repeated = HashSet::new();
    for path in forker.history_files(transcript) {
        let found =
            client::transcript::open(&path).and_then(|it| secrets::repeated_in(&answer, it));
        repeated.extend(found.map_err(|error| {
            Failure::Other(format!("the reply cannot be checked for secrets: {error}"))
        })?);
    }
    let answer = mask_known(&answer, credentials.iter().chain(&repeated));
    Draft::read(&answer).ok_or(Failure::Final("the reply held no handoff".into()))
}

/// `crash` is what to say if the client has said nothing.
fn failure(error: ForkError, credentials: &[String], crash: &str) -> Failure {
    let reason = |words: &str| {
        mask(&mask_known(words, credentials)).lines().next().unwrap_or(crash).to_owned()
    };
    match error {
        ForkError::Crashed => Failure::Other(crash.into()),
        ForkError::Unusable(why) => Failure::Final(why.into()),
        ForkError::SignIn(words) => Failure::SignIn(reason(&words)),
        ForkError::Failed(words) => Failure::Other(reason(&words)),
    }
}

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MIN_SECRET_BYTES: usize = 8;
