//! `pauseless release`: has the client compact its own transcript, which the gateway answers.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use config::Paths;
use config::units::counted;
use control::Client;
use control::session::Conversation;
use indicatif::{ProgressBar, ProgressStyle};

use super::session::with_gateway;
use super::target::{self, Target};
use crate::CLIENTS;
use crate::terminal::{printable, say, warn};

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
            return release(&Target { session }.find(gateway)?, "", gateway, paths);
        }
        let outgrown = outgrown(gateway)?;
        if outgrown.is_empty() {
            return Ok(say(
                "No session has outgrown its model's window, so none needs releasing.",
            )?);
        }
        if !all {
            return release(&of_this_folder(outgrown)?, "", gateway, paths);
        }
        let left = release_all(&outgrown, gateway, paths);
        ensure!(left == 0, "{} not released", counted(left, "session was", "sessions were"));
        Ok(())
    })
}

/// The sessions that the plain agent could not resume.
pub fn outgrown(gateway: &Client) -> Result<Vec<Conversation>, control::Error> {
    let mut sessions: Vec<Conversation> = gateway.get("/sessions")?;
    sessions.retain(|it| it.outgrown && it.agent.is_none());
    Ok(sessions)
}

/// Names each session that fails, goes on with the next, and returns how many have failed.
pub fn release_all(sessions: &[Conversation], gateway: &Client, paths: &Paths) -> usize {
    let failures = sessions.iter().zip(1..).filter_map(|(session, number)| {
        release(session, &format!("[{number}/{}] ", sessions.len()), gateway, paths).err()
    });
    failures.inspect(|error| warn(format!("{error:#}"))).count()
}

/// A closed session comes first, since only that can be released from here.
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

/// `position` starts the line that shows the progress.
fn release(
    session: &Conversation,
    position: &str,
    gateway: &Client,
    paths: &Paths,
) -> anyhow::Result<()> {
    let (label, client) = (&session.label, CLIENTS.find(Some(&session.client)));
    let program = client.spec().program;
    if !session.outgrown {
        let fits = format!("fits the model's window, so plain `{program}` can resume it as it is");
        return Ok(say(format!("Session {label} {fits}."))?);
    }
    ensure!(!session.open, "session {label} is open: type /compact in it, which does the same");
    // A worktree may be gone by now.
    let folder = [&session.folder, &label.repository].into_iter().flatten().find(|it| it.is_dir());
    let folder = folder.cloned().map_or_else(std::env::current_dir, Ok)?;
    let resume = format!("{} {}", client.spec().resume_argument, session.session);
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
    let progress = ProgressBar::new_spinner()
        .with_style(style?)
        .with_message(printable(&format!("{position}Releasing {label}")));
    progress.enable_steady_tick(Duration::from_millis(100));
    let outcome = client.compact_transcript(paths, gateway.address, &session.session, &folder);
    progress.finish_and_clear();
    outcome.map_err(|error| {
        anyhow!(
            "cannot release session {label}: {error:#}\n  Run `pauseless release {}` again, from a \
             shell in which `{program}` is signed in and finds the session. Until then, resume it \
             with `pauseless run --agent {} {resume}`.",
            session.short_id(),
            client.id()
        )
    })?;
    Ok(say(format!("Released session {label}. Resume it with `{program} {resume}`."))?)
}
