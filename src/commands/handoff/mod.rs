//! `pauseless handoff`, and the hook's part in handoffs.

mod jobs;

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, ensure};
use client::ClientApp;
use config::{Paths, Settings};
use control::handoff::HandoffContext;
use handoff::{Briefing, File, Git, MAX_BRIEFING_CHARS, NAME, SETTING};

use crate::CLIENTS;
use crate::terminal::say;
pub use jobs::{announce, status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Turn handoffs on for this repository, and create HANDOFF.md if it has none
    Init,
    /// Write a handoff now, for this repository's latest session
    Write {
        /// Another session's name, title or id, or the start of one
        #[arg(long, value_name = "SESSION")]
        session: Option<String>,
    },
    /// Print what a new session here would be told
    Show,
    /// List the recent handoffs, with their errors
    Status {
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command, paths: &Paths) -> anyhow::Result<()> {
    let folder = std::env::current_dir()?;
    match command {
        Command::Init => init(paths, &folder)?,
        Command::Write { session } => {
            jobs::write(paths, context(paths, CLIENTS.default, &folder)?, session)?
        }
        Command::Show => say(briefing(&context(paths, CLIENTS.default, &folder)?, None)?.text)?,
        Command::Status { json } => jobs::list(paths, json)?,
    }
    Ok(())
}

/// An error if handoffs are off in `folder`.
pub fn context(
    paths: &Paths,
    client: &dyn ClientApp,
    folder: &Path,
) -> anyhow::Result<HandoffContext> {
    let repository = handoff::repository(folder).with_context(|| {
        format!(
            "there is no git repository with a {NAME} here: `pauseless handoff init` creates one"
        )
    })?;
    ensure!(
        Settings::load(paths)?.handoff.enabled,
        "handoffs are off: `pauseless config set handoff.enabled true` turns them on"
    );
    let environment = client.spec().environment(|name| std::env::var(name).ok());
    Ok(HandoffContext { repository, environment, launch: std::env::var(config::env::LAUNCH).ok() })
}

/// `announcement` is the gateway's word of a handoff that is still being written.
pub fn briefing(context: &HandoffContext, announcement: Option<&str>) -> anyhow::Result<Briefing> {
    let announcement =
        announcement.map(|announcement| format!("{announcement}\n\n")).unwrap_or_default();
    let file = File::open(&context.repository)?;
    let git = Git::new(&context.repository, &context.environment.plain);
    let briefing = handoff::brief(&git, &file, MAX_BRIEFING_CHARS - handoff::length(&announcement));
    let mut briefing = host::runtime()?.block_on(briefing)?;
    briefing.text.insert_str(0, &announcement);
    Ok(briefing)
}

fn init(paths: &Paths, folder: &Path) -> anyhow::Result<()> {
    let root = config::checkout::work_tree(folder);
    ensure!(root.join(".git").exists(), "this is no git repository: run `git init` first");
    let path = root.join(NAME);
    let done = match fs_err::File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => "Found",
        created => created.map(|_| "Created")?,
    };
    let context = context(paths, CLIENTS.default, root)?;
    File::open(&context.repository)?;
    let git = Git::new(&context.repository, &context.environment.plain);
    host::runtime()?.block_on(handoff::give_consent(&git))?;
    let settings = Settings::load(paths)?.handoff;
    let commits = if settings.commit { ", which is committed and never pushed" } else { "" };
    Ok(say(format!(
        "{done} {}.\n\
         Each session that ends here adds a section{commits}.\n\
         Each new session is briefed from it. Writing one is a request on your login or key, and\n\
         they stop at {} a day, at API prices. To turn this off, delete the file, or keep only\n\
         the briefings with `git config {SETTING} false`.",
        path.display(),
        settings.daily_cap
    ))?)
}
