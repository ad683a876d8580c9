//! `pauseless overflow`.

mod report;
mod setup;

use std::process::ExitCode;
use std::time::Duration;

use config::overflow::{Mode, NOT_SET_UP};
use config::{Paths, Settings};
use control::Check;

use crate::terminal::say;
pub use report::status;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose the provider, its key and a daily spending cap
    Setup(Box<setup::Args>),
    /// Try a streamed tool call on the provider, step by step
    Test {
        /// How long each request may take [default: 30, or 180 for a local server]
        #[arg(long, value_name = "SECONDS", value_parser = 1..=900)]
        timeout: Option<i64>,
    },
    /// Show the plan's limits, where requests go, and what was spent
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Send every request to the provider, limit or not
    On,
    /// Never overflow
    Off,
    /// Overflow while a limit is reached (the default)
    Auto,
    /// Delete the provider's settings, and the stored keys
    Remove,
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<ExitCode> {
    match command {
        Command::Setup(args) => setup::run(*args, paths)?,
        Command::Test { timeout } => return test(timeout, paths),
        Command::Status { json } => report::print(json, paths)?,
        Command::On => force(Mode::On, paths)?,
        Command::Off => force(Mode::Off, paths)?,
        Command::Auto => force(Mode::Auto, paths)?,
        Command::Remove => setup::remove(paths)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn force(mode: Mode, paths: &Paths) -> anyhow::Result<()> {
    let settings = config::overflow::set_mode(paths, mode)?;
    Ok(say(format!("Overflow: {}", report::headline(&settings.overflow)))?)
}

fn test(timeout: Option<i64>, paths: &Paths) -> anyhow::Result<ExitCode> {
    let secondary = Settings::load(paths)?.overflow.secondary();
    let secondary = secondary.ok_or(anyhow::anyhow!(NOT_SET_UP))?;
    say(format!("Testing {} with two small requests.", secondary.name))?;
    let gateway = control::daemon::ensure_running(paths, None)?.with_timeout(TEST_TIME);
    let query = timeout.map(|seconds| format!("?seconds={seconds}")).unwrap_or_default();
    let checks: Vec<Check> = gateway.post(&format!("/overflow/test{query}"), &())?;
    checks.iter().try_for_each(say)?;
    Ok(if checks.iter().all(|check| check.ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Above the longest that the gateway can be told to wait.
const TEST_TIME: Duration = Duration::from_secs(35 * 60);
