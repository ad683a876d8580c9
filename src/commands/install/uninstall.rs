//! `pauseless disable` and `pauseless uninstall`.

use std::time::Duration;

use anyhow::Context;
use config::units::counted;
use config::{Paths, Settings};
use control::daemon;
use install::{FEATURE, Installation, leftovers, sessions, undo};
use store::journal::{Entry, Journal, Undo};

use super::agents::{self, Client};
use crate::CLIENTS;
use crate::commands::agent::Agent;
use crate::commands::release;
use crate::terminal::{confirm, printable, say, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the settings, the stored conversations and all else of pauseless's own
    #[arg(long)]
    purge: bool,
    /// Go on although outgrown sessions were not released
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    outgrown: Outgrown,
}

#[derive(clap::Args)]
pub struct DisableArgs {
    #[command(flatten)]
    agent: Agent,
    #[command(flatten)]
    outgrown: Outgrown,
}

/// What becomes of the sessions that have outgrown the model's window.
#[derive(clap::Args)]
struct Outgrown {
    /// Only list the sessions that have outgrown the window, and do not release them
    #[arg(long)]
    no_release: bool,
}

pub fn disable(DisableArgs { agent, outgrown }: DisableArgs, paths: &Paths) -> anyhow::Result<()> {
    let (entries, installation) = (Journal::read(paths)?, Installation::load(paths));
    let mut clients = agent.named.map_or(CLIENTS.all.to_vec(), |client| vec![client]);
    clients.retain(|client| {
        installation.as_ref().is_some_and(|it| it.has(*client))
            || entries.iter().any(|entry| entry.client.as_deref() == Some(client.id()))
            || leftovers::exist(paths, *client, &entries)
    });
    let has_remnant = agent.named.is_none() && entries.iter().any(|it| it.feature == FEATURE);
    if clients.is_empty() && !has_remnant {
        return Ok(say("Not enabled. Nothing was changed.")?);
    }
    // The install may be all that knows the upstream, so the sessions are released while it stands.
    outgrown.release(paths, &clients);
    take_out(paths, &clients)?;
    say(match clients.is_empty() {
        true => "Disabled.".into(),
        false => format!(
            "Disabled: new {} sessions no longer use the gateway.",
            agents::programs(&clients)
        ),
    })?;
    clients.iter().filter_map(|it| it.installer().ok()?.open_sessions_note()).try_for_each(say)?;
    match &agents::enabled(Installation::load(paths).as_ref())[..] {
        [] => let_go(paths),
        others => Ok(say(format!("The gateway stays, for {}.", agents::programs(others)))?),
    }
}

/// Leaves these clients' files with nothing of ours, whether the journal knew of it or not.
pub fn take_out(paths: &Paths, clients: &[Client]) -> anyhow::Result<()> {
    let mut journal = Journal::open(paths)?;
    adopt(&mut journal, clients)?;
    undo::disable(&mut journal, clients, report)
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    anyhow::ensure!(
        !args.purge || sessions::open(paths) == 0,
        "sessions are open and need what --purge would delete: close them first, or leave it out"
    );
    if !args.outgrown.release(paths, CLIENTS.all) {
        let question = match args.purge {
            true => "Uninstall, and delete the summaries that they need, all the same?",
            false => "Uninstall all the same?",
        };
        confirm(question, args.yes).context("pauseless is still installed")?;
    }
    let gateway = daemon::greet(paths).map(|(_, health)| health.pid);
    let entries = Journal::read(paths)?;
    if !entries.is_empty() || CLIENTS.iter().any(|client| leftovers::exist(paths, client, &entries))
    {
        let mut journal = Journal::open(paths)?;
        adopt(&mut journal, CLIENTS.all)?;
        undo::replay(&mut journal, |_| true, report)?;
    }
    // A gateway that stays for open sessions must not go on holding the computer.
    if Settings::load(paths).is_ok_and(|it| it.awake.enabled || it.hotspot.name.is_some()) {
        config::unset(paths, "awake.enabled")?;
        config::unset(paths, "hotspot.name")?;
    }
    let_go(paths)?;
    say("No change of pauseless's is left on this computer.")?;
    if args.purge {
        // It writes its files for a moment after it has let go of the port.
        let has_ended = || (!gateway.is_some_and(host::process::is_alive)).then_some(());
        daemon::wait_for(Duration::from_secs(10), has_ended);
        super::purge::run(paths)?;
    } else if paths.data.exists() {
        say(format!("Your data stays in {}; --purge deletes it.", paths.data.display()))?;
    }
    Ok(say(format!("The program itself is {}.", daemon::program()?.display()))?)
}

fn adopt(journal: &mut Journal, clients: &[Client]) -> anyhow::Result<()> {
    leftovers::adopt(journal, clients)?.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}

fn report(entry: &Entry) {
    if !matches!(entry.undo, Undo::Remove { .. }) {
        eprintln!("- undo {}", entry.what);
    }
}

/// Ends the gateway, unless sessions still need it.
fn let_go(paths: &Paths) -> anyhow::Result<()> {
    match sessions::open(paths) {
        0 => {
            install::supervisor::nudge(paths);
            daemon::wait_for(Duration::from_secs(30), || {
                (!daemon::is_supervised(paths)).then_some(())
            });
            match daemon::stop(paths) {
                Ok(()) | Err(control::Error::NotRunning) => Ok(()),
                Err(error) => Err(error.into()),
            }
        }
        1 => Ok(say("The gateway keeps serving the session that is open until it exits.")?),
        open => {
            Ok(say(format!("The gateway keeps serving the {open} open sessions until they exit."))?)
        }
    }
}

impl Outgrown {
    /// Releases these clients' outgrown sessions, and names each that is left. Returns whether none is.
    fn release(&self, paths: &Paths, clients: &[Client]) -> bool {
        // With the storage off, only a running gateway knows the sessions.
        if !paths.database().exists() && !daemon::is_claimed(paths) {
            return true;
        }
        let found = daemon::ensure_running(paths, None)
            .and_then(|gateway| Ok((release::outgrown(&gateway)?, gateway)));
        let (mut outgrown, gateway) = match found {
            Ok(found) => found,
            Err(error) => {
                warn(format!(
                    "cannot tell whether a session has outgrown the window: {error}\n  Once the \
                     gateway starts, `pauseless release --all` releases any that has."
                ));
                return true;
            }
        };
        outgrown.retain(|session| {
            let own = CLIENTS.find(Some(&session.client));
            clients.iter().any(|client| client.id() == own.id())
        });
        if outgrown.is_empty() {
            return true;
        }
        let have = counted(outgrown.len(), "session has", "sessions have");
        if self.no_release {
            warn(format!(
                "{have} outgrown the model's window. To resume without the gateway, run:"
            ));
            for session in &outgrown {
                let line = format!("pauseless release {}  # {}", session.short_id(), session.label);
                eprintln!("  {}", printable(&line));
            }
            return false;
        }
        eprintln!(
            "{have} outgrown the model's window. The agent now compacts each, with at most one \
             summary, so that it resumes without the gateway. --no-release skips this."
        );
        release::release_all(&outgrown, &gateway, paths) == 0
    }
}
