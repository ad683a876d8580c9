//! Installing for good, checking the result, and undoing it.

mod doctor;
mod enable;
mod live;
mod manual;
mod purge;
mod uninstall;

use std::net::SocketAddr;
use std::process::ExitCode;

use config::{Paths, Settings};
use install::{Installation, Plan, hosts};
use serde_json::json;
use store::journal::Journal;

use super::status::Section;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make plain `claude` use the gateway
    Enable(enable::Args),
    /// Undo `enable`; open sessions keep working
    Disable,
    /// Undo every change that pauseless has made to this machine
    Uninstall(uninstall::Args),
    /// Find what is wrong, and say how to fix it
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Started by the service manager or by a hook: holds the port and keeps the gateway running
    #[command(hide = true)]
    Keep {
        #[arg(long)]
        detach: bool,
    },
    /// Run by root in hosts mode
    #[command(hide = true, subcommand)]
    RootHosts(RootHosts),
}

#[derive(clap::Subcommand)]
pub enum RootHosts {
    Serve { gateway: SocketAddr, user: u32 },
    Release,
    Undo,
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<ExitCode> {
    match command {
        Command::Enable(args) => enable::run(args, paths)?,
        Command::Disable => uninstall::disable(paths)?,
        Command::Uninstall(args) => uninstall::run(args, paths)?,
        Command::Doctor(args) => return doctor::run(args, paths),
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man => manual::page()?,
        Command::Keep { detach } => {
            if detach {
                // So that it outlives the hook and the terminal that started it.
                _ = nix::unistd::setsid();
            }
            install::supervisor::run(paths)?
        }
        Command::RootHosts(RootHosts::Serve { gateway, user }) => {
            hosts::serve(gateway, user, crate::CLIENT.spec().api_host)?
        }
        Command::RootHosts(RootHosts::Release) => hosts::release()?,
        Command::RootHosts(RootHosts::Undo) => hosts::undo()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What `pauseless status` says of this feature.
pub fn status(paths: &Paths) -> Section {
    let Some(installation) = Installation::load(paths) else {
        let problems = match Journal::read(paths) {
            Ok(entries) if entries.iter().all(|it| it.feature != install::FEATURE) => Vec::new(),
            Ok(_) => vec!["an install was left half done: `pauseless disable` undoes it".into()],
            Err(error) => vec![error.to_string()],
        };
        return Section { problems, ..Section::default() };
    };
    let plan = || Plan::new(paths, &Settings::load(paths)?, crate::CLIENT, &Journal::read(paths)?);
    let mode = installation.mode;
    let (line, problems) = match plan() {
        Ok(plan) => {
            let drift = plan.steps.iter().map(|step| {
                format!("the install has drifted; `pauseless doctor --fix` will {}", step.summary())
            });
            (format!("{mode} mode, started by {}", starter(&plan)), drift.collect())
        }
        Err(error) => (format!("{mode} mode"), vec![format!("{error:#}")]),
    };
    let json = json!({ "mode": mode, "in_order": problems.is_empty(), "keeper_pid": control::daemon::supervisor_pid(paths) });
    Section { lines: vec![("Enabled", line)], problems, json }
}

fn starter(plan: &Plan) -> String {
    plan.manager.map_or("Claude Code's hooks".into(), |manager| manager.to_string())
}
