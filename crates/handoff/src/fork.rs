//! The writer: a fork of the session, in the client itself, that is asked for the handoff.

use std::io;
use std::process::Output;
use std::time::Duration;

use client::ClientApp;
use client::fork::{ForkError, ForkSpec};
use tokio::process::Command;

use crate::{Draft, mask};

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

pub async fn write(client: &dyn ClientApp, fork: &ForkSpec<'_>) -> Result<Draft, Failure> {
    let program = client.spec().program;
    let mut command = Command::from(client.fork_command(fork));
    let prompt = include_str!("instructions.md");
    let output = host::program::output(&mut command, prompt.as_bytes(), LIMIT).await;
    let output = output.map_err(|error| {
        Failure::Other(match error.kind() {
            io::ErrorKind::NotFound => format!("`{program}` is not on the session's PATH"),
            _ => format!("cannot run `{program}`: {error}"),
        })
    })?;
    read(client, fork, &output)
}

fn read(client: &dyn ClientApp, fork: &ForkSpec<'_>, output: &Output) -> Result<Draft, Failure> {
    let failed = format!("`{}` failed", client.spec().program);
    let hide = |text: &str| {
        let secrets = fork.secrets.0.values().filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, mask::MASKED))
    };
    let reason = |words: &str| mask(&hide(words)).lines().next().unwrap_or(&failed).to_owned();
    let answer = client.read_fork(output).map_err(|error| match error {
        ForkError::Crashed => {
            Failure::Other(format!("{failed}: {}", hide(&mask::complaint(output))))
        }
        ForkError::Unusable(why) => Failure::Final(why.into()),
        ForkError::SignIn(words) => Failure::SignIn(reason(&words)),
        ForkError::Failed(words) => Failure::Other(reason(&words)),
    })?;
    Draft::read(&hide(&answer)).ok_or(Failure::Final("the reply held no handoff".into()))
}

const LIMIT: Duration = Duration::from_secs(15 * 60);
const MIN_SECRET_BYTES: usize = 8;
