//! The subcommands, a file for each.

mod agent;
mod config;
mod dashboard;
mod demo;
pub(crate) mod estimate;
mod forget;
mod handoff;
mod help;
mod hook;
mod install;
mod lid;
mod overflow;
mod pins;
mod recall;
mod release;
mod run;
mod section;
mod serve;
mod session;
mod stats;
mod status;
mod statusline;
mod stop;
mod swap_task;
mod target;
mod usage;

use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use ::config::Paths;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches};
use control::session::SessionCommand;
use serde::de::DeserializeOwned;
use target::Target;

/// A local gateway that compacts long Claude Code and Codex sessions in the background.
#[derive(clap::Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run `claude` through the gateway, or `codex` after --agent codex
    #[command(disable_help_flag = true)]
    Run(run::Args),
    /// Watch it work against a simulated API, with no account and no network
    Demo(demo::Args),
    /// Run the gateway in the foreground
    Serve(serve::Args),
    /// Stop the gateway
    Stop,
    /// Show the gateway, its sessions, and anything that is wrong
    Status(status::Args),
    /// Read and change settings
    #[command(subcommand)]
    Config(config::Command),
    /// Summarise a session now, in the background
    Compact {
        #[command(flatten)]
        target: Target,
        /// What the summary should give most room to
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        focus: Option<String>,
        /// Also summarise the part of a very long history that was left out; its notice has the price
        #[arg(long, conflicts_with = "focus")]
        all: bool,
    },
    /// Go back to a session's full history, or as far back as fits
    Restore(Target),
    /// Show what fills a session's context now
    Context {
        #[command(flatten)]
        target: Target,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a session's summary
    Summary {
        #[command(flatten)]
        target: Target,
        /// Print all that the model is sent in place of the summarised messages
        #[arg(long)]
        full: bool,
    },
    #[command(flatten)]
    Pins(pins::Command),
    /// Turn down the summary that is held for an idle session
    Decline(Target),
    /// Turn compaction off for a session or a repository
    Off(session::Switch),
    /// Turn compaction on again
    On(session::Switch),
    /// Search the text of all sessions
    Recall(recall::Args),
    /// Make an outgrown session resumable without the gateway
    Release(release::Args),
    /// Delete what is stored of a session, or of all
    Forget(forget::Args),
    /// Show where your money or your plan's limit went
    Usage(usage::Args),
    /// Show what pauseless saved
    Stats(stats::Args),
    /// Estimate what it would have saved on your past sessions
    Estimate(estimate::Args),
    /// Open the dashboard in your browser, signed in
    Dashboard(dashboard::Opening),
    /// Carry the working state from one session to the next, in HANDOFF.md
    #[command(subcommand)]
    Handoff(handoff::Command),
    #[command(flatten)]
    Install(install::Command),
    #[command(flatten)]
    Lid(lid::Command),
    /// Keep working on a second provider when the plan's limit is reached
    #[command(subcommand)]
    Overflow(overflow::Command),
    /// Print one line about a session, for a status bar
    Statusline(statusline::Args),
    /// Called by the agent's hooks
    #[command(hide = true)]
    Hook(agent::Agent),
    /// Called by the gateway, in the environment of a session that it compacts
    #[command(hide = true, name = control::swap::SUBCOMMAND)]
    SwapTask,
    /// Called by the agent as an MCP server
    #[command(hide = true)]
    Mcp(agent::Agent),
}

impl Cli {
    /// It prints help or a mistake itself, and then exits.
    pub fn from_arguments() -> Self {
        let mut command = help::grouped(Self::command());
        let matches = command.try_get_matches_from_mut(std::env::args_os());
        let parsed = matches.and_then(|matches| Self::from_arg_matches(&matches));
        parsed.unwrap_or_else(|error| help::exit(error, &command))
    }

    pub fn run(self) -> anyhow::Result<ExitCode> {
        let paths = &Paths::discover()?;
        let is_for_root = matches!(
            self.command,
            Command::Install(install::Command::RootHosts(_))
                | Command::Lid(lid::Command::RootLid(_))
        );
        anyhow::ensure!(
            is_for_root || !is_misusing_sudo(paths),
            "run this without sudo: pauseless asks by itself when a step needs root"
        );
        match self.command {
            Command::Run(args) => return run::run(args, paths),
            Command::Demo(args) => demo::run(args)?,
            Command::Serve(args) => serve::run(args, paths)?,
            Command::Stop => stop::run(paths)?,
            Command::Status(args) => status::run(args, paths)?,
            Command::Config(command) => config::run(command, paths)?,
            Command::Compact { target, all: true, .. } => {
                session::order(&target, SessionCommand::CompactAll, paths)?
            }
            Command::Compact { target, focus, .. } => {
                session::order(&target, SessionCommand::Compact { focus }, paths)?
            }
            Command::Restore(target) => session::order(&target, SessionCommand::Restore, paths)?,
            Command::Summary { target, full } => {
                let order =
                    if full { SessionCommand::SummaryInFull } else { SessionCommand::Summary };
                session::order(&target, order, paths)?
            }
            Command::Context { target, json: true } => session::print_context_json(&target, paths)?,
            Command::Context { target, .. } => {
                session::order(&target, SessionCommand::Context, paths)?
            }
            Command::Pins(command) => pins::run(command, paths)?,
            Command::Decline(target) => session::order(&target, SessionCommand::Decline, paths)?,
            Command::Off(switch) => switch.set(true, paths)?,
            Command::On(switch) => switch.set(false, paths)?,
            Command::Recall(args) => recall::run(args, paths)?,
            Command::Release(args) => release::run(args, paths)?,
            Command::Forget(args) => forget::run(args, paths)?,
            Command::Usage(args) => usage::run(args, paths)?,
            Command::Stats(args) => stats::run(args, paths)?,
            Command::Estimate(args) => estimate::run(args, paths)?,
            Command::Dashboard(opening) => dashboard::run(opening, paths)?,
            Command::Handoff(command) => handoff::run(command, paths)?,
            Command::Install(command) => return install::run(command, paths),
            Command::Lid(command) => lid::run(command, paths)?,
            Command::Overflow(command) => return overflow::run(command, paths),
            Command::Statusline(args) => statusline::run(args, paths)?,
            Command::Hook(agent) => hook::run(agent.client(), paths),
            Command::SwapTask => swap_task::run()?,
            Command::Mcp(agent) => client::mcp::serve(paths.clone(), agent.client().spec())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Parses an option that takes one of the words of a setting.
fn keyword<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words)
        .try_map(|word| serde_json::from_value(word.to_lowercase().into()))
}

/// Under `sudo`, root would act on a user's journal, or serve itself and not the user. Someone who
/// works in a root shell, with root's own home, is left alone.
fn is_misusing_sudo(paths: &Paths) -> bool {
    let Ok(command) = std::env::var("SUDO_COMMAND") else { return false };
    let is_direct =
        command.split(' ').next().is_some_and(|program| program.ends_with("/pauseless"));
    let home = paths.data.ancestors().find_map(|folder| folder.metadata().ok());
    nix::unistd::geteuid().is_root() && (is_direct || home.is_some_and(|it| it.uid() != 0))
}
