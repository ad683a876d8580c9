//! `pauseless disable` and `pauseless uninstall`.

use std::time::Duration;

use config::{Paths, Settings};
use control::daemon;
use control::session::Conversation;
use install::{FEATURE, sessions, undo};
use store::journal::{Entry, Journal, Undo};

use crate::terminal::{confirm, say};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the settings, the stored conversations and all else of pauseless's own
    #[arg(long)]
    purge: bool,
    /// Go on although sessions have outgrown the window
    #[arg(long, short)]
    yes: bool,
}

pub fn disable(paths: &Paths) -> anyhow::Result<()> {
    let is_ours = |entry: &Entry| entry.feature == FEATURE;
    if !Journal::read(paths)?.iter().any(is_ours) {
        return Ok(say("Not enabled. Nothing was changed.")?);
    }
    warn_of_outgrown(paths);
    replay(paths, is_ours)?;
    say("Disabled: new `claude` sessions no longer use the gateway.")?;
    let_go(paths)
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    anyhow::ensure!(
        !args.purge || sessions::open(paths) == 0,
        "sessions are open and need what --purge would delete: close them first, or leave it out"
    );
    if warn_of_outgrown(paths) {
        confirm("Uninstall all the same?", args.yes)?;
    }
    let gateway = daemon::greet(paths).map(|(_, health)| health.pid);
    if !Journal::read(paths)?.is_empty() {
        replay(paths, |_| true)?;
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

fn replay(paths: &Paths, chosen: impl Fn(&Entry) -> bool) -> anyhow::Result<()> {
    undo::replay(&mut Journal::open(paths)?, chosen, |entry| {
        if !matches!(entry.undo, Undo::Remove { .. }) {
            eprintln!("- undo {}", entry.what);
        }
    })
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
fn warn_of_outgrown(paths: &Paths) -> bool {
    if !paths.database().exists() {
        return false;
    }
    let stored =
        daemon::ensure_running(paths, None).and_then(|it| it.get::<Vec<Conversation>>("/sessions"));
    let mut outgrown = stored.unwrap_or_else(|error| {
        eprintln!("warning: cannot tell whether a session has outgrown the window: {error}");
        Vec::new()
    });
    outgrown.retain(|it| it.outgrown && it.agent.is_none());
    if outgrown.is_empty() {
        return false;
    }
    eprintln!(
        "warning: these sessions have outgrown the model's window, and need the gateway to resume:"
    );
    for session in &outgrown {
        let folder = session.folder.as_ref().map(|it| format!("  # in {it:?}"));
        eprintln!(
            "  pauseless release {}{}",
            session.short_id().escape_debug(),
            folder.unwrap_or_default()
        );
    }
    eprintln!("Each of these commands makes one resumable with plain `claude`.");
    true
}
