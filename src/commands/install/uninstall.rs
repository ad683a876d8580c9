//! `pauseless disable` and `pauseless uninstall`.

use std::time::Duration;

use config::{Paths, Settings};
use control::daemon;
use control::session::Conversation;
use install::{FEATURE, Installation, leftovers, sessions, undo};
use store::journal::{Entry, Journal, Undo};

use super::agents::{self, Client};
use crate::CLIENTS;
use crate::commands::agent::Agent;
use crate::terminal::{confirm, printable, say};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the settings, the stored conversations and all else of pauseless's own
    #[arg(long)]
    purge: bool,
    /// Go on although sessions have outgrown the window
    #[arg(long, short)]
    yes: bool,
}

pub fn disable(agent: Agent, paths: &Paths) -> anyhow::Result<()> {
    let (entries, installation) = (Journal::read(paths)?, Installation::load(paths));
    let mut clients = agent.named.map_or(CLIENTS.to_vec(), |client| vec![client]);
    clients.retain(|client| {
        installation.as_ref().is_some_and(|it| it.has(*client))
            || entries.iter().any(|entry| entry.client.as_deref() == Some(client.id()))
            || leftovers::exist(paths, *client, &entries)
    });
    let has_remnant = agent.named.is_none() && entries.iter().any(|it| it.feature == FEATURE);
    if clients.is_empty() && !has_remnant {
        return Ok(say("Not enabled. Nothing was changed.")?);
    }
    warn_of_outgrown(paths, &clients);
    take_out(paths, &clients)?;
    say(match clients.is_empty() {
        true => "Disabled.".into(),
        false => format!(
            "Disabled: new {} sessions no longer use the gateway.",
            agents::programs(&clients)
        ),
    })?;
    clients.iter().filter_map(|it| it.installer().open_sessions_note()).try_for_each(say)?;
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
    if warn_of_outgrown(paths, CLIENTS) {
        confirm("Uninstall all the same?", args.yes)?;
    }
    let gateway = daemon::greet(paths).map(|(_, health)| health.pid);
    let entries = Journal::read(paths)?;
    if !entries.is_empty()
        || CLIENTS.iter().any(|client| leftovers::exist(paths, *client, &entries))
    {
        let mut journal = Journal::open(paths)?;
        adopt(&mut journal, CLIENTS)?;
        undo::replay(&mut journal, |_| true, report)?;
    }
    // A gateway that stays for open sessions must not go on holding the machine.
    if Settings::load(paths).is_ok_and(|it| it.awake.enabled || it.hotspot.name.is_some()) {
        config::unset(paths, "awake.enabled")?;
        config::unset(paths, "hotspot.name")?;
    }
    let_go(paths)?;
    say("No change of pauseless's is left on this machine.")?;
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

/// Returns whether there are any.
fn warn_of_outgrown(paths: &Paths, clients: &[Client]) -> bool {
    if !paths.database().exists() {
        return false;
    }
    let stored =
        daemon::ensure_running(paths, None).and_then(|it| it.get::<Vec<Conversation>>("/sessions"));
    let mut outgrown = stored.unwrap_or_else(|error| {
        eprintln!("warning: cannot tell whether a session has outgrown the window: {error}");
        Vec::new()
    });
    let is_chosen = |it: &Conversation| {
        let own = client::find(CLIENTS, Some(&it.client));
        clients.iter().any(|client| client.id() == own.id())
    };
    outgrown.retain(|it| it.outgrown && it.agent.is_none() && is_chosen(it));
    if outgrown.is_empty() {
        return false;
    }
    eprintln!(
        "warning: these sessions have outgrown the model's window, and need the gateway to resume:"
    );
    for session in &outgrown {
        eprintln!("  pauseless release {}  # {}", printable(session.short_id()), session.label);
    }
    eprintln!("Each of these makes one resumable without the gateway, and `--all` every one.");
    true
}
