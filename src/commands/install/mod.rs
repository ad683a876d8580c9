//! Installing for good, checking the result, and undoing it.

mod agents;
mod doctor;
mod enable;
mod findings;
mod live;
mod manual;
mod purge;
mod uninstall;

use std::net::SocketAddr;
use std::process::ExitCode;

use config::{Paths, Settings};
use install::{Installation, Plan, hosts, leftovers};
use serde_json::json;
use store::journal::Journal;

use super::section::Section;
use crate::CLIENTS;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make plain `claude` or `codex` use the gateway
    Enable(enable::Args),
    /// Undo `enable`, and release outgrown sessions; open sessions keep working
    Disable(uninstall::DisableArgs),
    /// Undo every change that pauseless has made to this computer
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
        Command::Disable(args) => uninstall::disable(args, paths)?,
        Command::Uninstall(args) => uninstall::run(args, paths)?,
        Command::Doctor(args) => return doctor::run(args, paths),
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man => manual::page()?,
        Command::Keep { detach } => {
            if detach {
                // So that it outlives the hook and the terminal that started it.
                _ = nix::unistd::setsid();
            }
            install::supervisor::run(paths, CLIENTS)?
        }
        Command::RootHosts(RootHosts::Serve { gateway, user }) => {
            hosts::serve(gateway, user, CLIENTS.intercepted().api_host())?
        }
        Command::RootHosts(RootHosts::Release) => hosts::release()?,
        Command::RootHosts(RootHosts::Undo) => hosts::undo()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What `pauseless status` says of this feature.
pub fn status(paths: &Paths) -> Section {
    let installation = Installation::load(paths);
    let enabled = agents::enabled(installation.as_ref());
    let others = CLIENTS.iter().filter(|it| installation.as_ref().is_none_or(|all| !all.has(*it)));
    let mut problems: Vec<_> = others.filter_map(|it| leftovers::problem(paths, it)).collect();
    let Some(installation) = installation else {
        match Journal::read(paths) {
            Ok(entries) if entries.iter().all(|it| it.feature != install::FEATURE) => {}
            Ok(_) => {
                problems.push("an install was left half done: `pauseless disable` undoes it".into())
            }
            Err(error) => problems.push(error.to_string()),
        }
        return Section { problems, ..Section::default() };
    };
    // One by one, so that trouble with one agent does not hide the other's.
    let (mut names, mut start) = (Vec::new(), String::new());
    for &client in &enabled {
        let plan = || Plan::new(paths, &Settings::load(paths)?, &[client], &Journal::read(paths)?);
        let found = plan().map_or_else(
            |error| vec![format!("{error:#}")],
            |plan| {
                start = format!(", started by {}", starter(&plan));
                let fix = "the install has drifted; `pauseless doctor --fix` will";
                plan.steps.iter().map(|step| format!("{fix} {}", step.summary())).collect()
            },
        );
        for problem in found {
            problems.extend(Some(problem).filter(|it| !problems.contains(it)));
        }
        names.push(match client.has_modes() {
            true => format!("{} in {} mode", client.name(), installation.mode),
            false => client.name().to_owned(),
        });
    }
    let json = json!({
        "mode": installation.mode,
        "agents": installation.clients,
        "in_order": problems.is_empty(),
        "keeper_pid": control::daemon::supervisor_pid(paths),
    });
    Section { lines: vec![("Enabled", names.join(" and ") + &start)], problems, json }
}

fn starter(plan: &Plan) -> String {
    plan.manager.map_or("the agent's hooks".into(), |manager| manager.to_string())
}
