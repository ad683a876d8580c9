//! Running the system's own programs. No shell is involved, so arguments stay text.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// What a program that answers at once prints.
pub async fn ask(name: &str, args: &[&str]) -> Result<String> {
    run(name, args, Duration::from_secs(15)).await
}

/// Errors name no argument, since one may be a password.
pub async fn run(name: &str, args: &[&str], limit: Duration) -> Result<String> {
    let output = tokio::time::timeout(limit, command(name, args).output()).await;
    let output = output.ok().with_context(|| format!("{name} did not end within {limit:?}"))?;
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{name} failed: {}", format!("{stdout}{stderr}").trim());
    Ok(stdout.into_owned())
}

pub fn command(name: &str, args: &[&str]) -> Command {
    // Some of them are in a folder that a user's PATH may lack.
    let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
    path.push(":/usr/sbin");
    let mut command = Command::new(name);
    command.args(args).env("PATH", path).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What follows `label` on the first line that has it.
pub fn after<'a>(output: &'a str, label: &str) -> Option<&'a str> {
    output.lines().find_map(|line| Some(line.split_once(label)?.1.trim()))
}
