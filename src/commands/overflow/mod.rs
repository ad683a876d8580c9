//! `pauseless overflow`.

mod key;
mod questions;
mod report;
mod setup;

use std::process::ExitCode;
use std::time::Duration;

use config::overflow::Mode;
use config::{Paths, Settings};
use control::Check;

use super::agent::Agent;
use crate::terminal::say;
pub use key::findings as key_findings;
pub use report::status;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose the provider, its key and a daily spending cap
    Setup(Box<setup::Args>),
    /// Try a streamed tool call on each provider, step by step
    Test {
        #[command(flatten)]
        agent: Agent,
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
    /// Delete the settings and stored keys of one agent's provider, or of all
    Remove {
        #[command(flatten)]
        agent: Agent,
    },
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<ExitCode> {
    match command {
        Command::Setup(args) => setup::run(*args, paths)?,
        Command::Test { agent, timeout } => return test(agent, timeout, paths),
        Command::Status { json } => report::print(json, paths)?,
        Command::On => force(Mode::On, paths)?,
        Command::Off => force(Mode::Off, paths)?,
        Command::Auto => force(Mode::Auto, paths)?,
        Command::Remove { agent } => setup::remove(agent, paths)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn force(mode: Mode, paths: &Paths) -> anyhow::Result<()> {
    let settings = config::change::set_overflow_mode(paths, mode)?;
    Ok(say(format!("Overflow: {}", report::headline(&settings)))?)
}

fn test(agent: Agent, timeout: Option<i64>, paths: &Paths) -> anyhow::Result<ExitCode> {
    let (settings, mut outcome) = (Settings::load(paths)?, None);
    for client in agent.named_or_all() {
        let Some(secondary) = report::secondary_of(client, &settings) else { continue };
        say(format!("Testing {} with two small requests.", secondary.name))?;
        let gateway = control::daemon::ensure_running(paths, None)?.with_timeout(TEST_TIME);
        let seconds = timeout.map(|seconds| format!("&seconds={seconds}")).unwrap_or_default();
        let path = format!("/overflow/test?agent={}{seconds}", client.id());
        let checks: Vec<Check> = gateway.post(&path, &())?;
        checks.iter().try_for_each(say)?;
        *outcome.get_or_insert(true) &= checks.iter().all(|check| check.ok);
    }
    let Some(has_passed) = outcome else {
        let command = agent.client().overflow()?.slot().setup_command();
        anyhow::bail!("no secondary is set up: `{command}` chooses one");
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Above the longest that the gateway can be told to wait.
const TEST_TIME: Duration = Duration::from_secs(35 * 60);
