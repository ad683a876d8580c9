//! The subcommands, a file for each.

mod estimate;
mod stats;

use std::process::ExitCode;

use ::config::Paths;

/// A local gateway that compacts long Claude Code sessions in the background.
#[derive(clap::Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what pauseless saved
    Stats(stats::Args),
    /// Estimate what it would have saved on your past sessions
    Estimate(estimate::Args),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let paths = &Paths::discover()?;
        match self.command {
            Command::Stats(args) => stats::run(args, paths)?,
            Command::Estimate(args) => estimate::run(args, paths)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
