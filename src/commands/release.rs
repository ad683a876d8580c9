//! `pauseless release`: has the client compact its own transcript, which the gateway answers.

use anyhow::{Context, ensure};
use config::Paths;
use config::units::counted;
use control::Client;
use control::session::Conversation;

use super::session::with_gateway;
use super::target::{self, Target};
use crate::CLIENTS;
use crate::terminal::{say, warn};

#[derive(clap::Args)]
pub struct Args {
    /// A session's name, title or id, or the start of one [default: this folder's outgrown one]
    session: Option<String>,
    /// Every session that has outgrown the window
    #[arg(long, conflicts_with = "session")]
    all: bool,
}

pub fn run(Args { session, all }: Args, paths: &Paths) -> anyhow::Result<()> {
    with_gateway(paths, |gateway| {
        if session.is_some() {
            return release(&Target { session }.find(gateway)?, gateway, paths);
        }
        let mut outgrown: Vec<Conversation> = gateway.get("/sessions")?;
        outgrown.retain(|it| it.outgrown && it.agent.is_none());
        if outgrown.is_empty() {
            return Ok(say(
                "No session has outgrown its model's window, so none needs releasing.",
            )?);
        }
        if !all {
            return release(&of_this_folder(outgrown)?, gateway, paths);
        }
        let failures = outgrown.iter().filter_map(|it| release(it, gateway, paths).err());
        let left = failures.inspect(|error| warn(format!("{error:#}"))).count();
        ensure!(left == 0, "{} not released", counted(left, "session was", "sessions were"));
        Ok(())
    })
}

/// A closed one comes first, since only that can be released from here.
fn of_this_folder(outgrown: Vec<Conversation>) -> anyhow::Result<Conversation> {
    let (open, closed): (Vec<_>, Vec<_>) = outgrown.iter().cloned().partition(|it| it.open);
    let mut near = target::nearest(&closed)?;
    if near.is_empty() {
        near = target::nearest(&open)?;
    }
    let (problem, choices) = match near[..] {
        [only] => return Ok(only.clone()),
        [] => ("no outgrown session belongs to this folder", outgrown.iter().collect()),
        _ => ("several sessions here have outgrown the window", near),
    };
    Err(target::choose(&format!("{problem} (--all releases every one)"), choices))
}

fn release(session: &Conversation, gateway: &Client, paths: &Paths) -> anyhow::Result<()> {
    let (label, client) = (&session.label, client::find(CLIENTS, Some(&session.client)));
    let program = client.spec().program;
    if !session.outgrown {
        let fits = format!("fits the model's window, so plain `{program}` can resume it as it is");
        return Ok(say(format!("Session {label} {fits}."))?);
    }
    ensure!(!session.open, "session {label} is open: type /compact in it, which does the same");
    // A worktree may be gone by now.
    let folder = [&session.folder, &label.repository].into_iter().flatten().find(|it| it.is_dir());
    let folder = folder.cloned().map_or_else(std::env::current_dir, Ok)?;
    (client.compact_transcript(paths, gateway.address, &session.session, &folder))
        .with_context(|| format!("cannot release session {label}"))?;
    let resume = format!("{program} {} {}", client.spec().resume_argument, session.session);
    Ok(say(format!("Released session {label}. Resume it with `{resume}`."))?)
}
