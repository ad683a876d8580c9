//! `pauseless usage`: where the money, or a plan's limit, went.

mod files;
mod screen;
mod transcripts;

use std::path::PathBuf;

use anyhow::Context;
use config::{Paths, Settings};
use engine::usage::{Report, Span};
use jiff::Timestamp;
use serde::Serialize;
use store::ledger::{Filter, Ledger, UsageQuery};

use super::agent::Agent;
use super::{stats, target};
use crate::{CLIENTS, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Count this many days, today included [default: a plan's five-hour period, or today]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Count only this session, by its name, title or id: all of it, unless --days is given
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Count only this repository and its worktrees, by its path or name
    #[arg(long, value_name = "PATH")]
    repository: Option<PathBuf>,
    #[command(flatten)]
    agent: Agent,
    /// Read the agents' own transcripts, as before the first `run`, and not pauseless's ledger
    #[arg(long)]
    transcripts: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// What of the transcripts could not be read.
#[derive(Default, Serialize)]
struct Skipped {
    damaged_lines: u64,
    /// Each entry names a file and its error.
    unread_files: Vec<String>,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    report: Report,
    skipped: Skipped,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let (settings, now) = (Settings::load(paths)?, Timestamp::now());
    let recorded = if args.transcripts { None } else { from_ledger(&args, paths, &settings, now)? };
    let answer = match recorded {
        Some(report) => Answer { report, skipped: Skipped::default() },
        None => transcripts::report(&args, &settings, now)?,
    };
    for problem in &answer.skipped.unread_files {
        terminal::warn(format_args!("skipped: {problem}"));
    }
    Ok(terminal::say(match args.json {
        true => serde_json::to_string_pretty(&answer)?,
        false => screen::text(&answer, now),
    })?)
}

impl Args {
    fn span(&self) -> Span {
        match (self.days, &self.session) {
            (Some(days), _) => Span::Days(days),
            (None, Some(_)) => Span::All,
            (None, None) => Span::Current,
        }
    }
}

/// `None` while the ledger has no request.
fn from_ledger(
    args: &Args,
    paths: &Paths,
    settings: &Settings,
    now: Timestamp,
) -> anyhow::Result<Option<Report>> {
    // Looking must not create the file.
    if !paths.ledger().exists() {
        return Ok(None);
    }
    // A running gateway writes its queued requests before it answers this. A fault in the ledger
    // is reported below.
    let labels = target::labels(paths).unwrap_or_default();
    let unreadable = || format!("cannot read {}", paths.ledger().display());
    let ledger = Ledger::open(paths).with_context(unreadable)?;
    if ledger.is_empty().with_context(unreadable)? {
        return Ok(None);
    }
    let session =
        args.session.as_ref().map(|name| target::find_label(name, &labels)).transpose()?;
    let repository = args.repository.as_deref();
    let filter = Filter {
        since: None,
        session: session.inspect(|label| eprintln!("Session {label}")).map(|label| label.session),
        repository: repository.map(|path| stats::repository_named(path, &labels)).transpose()?,
        client: args.agent.named.map(|client| client.id().to_owned()),
    };
    let client_facts = &|id: &str| CLIENTS.find(Some(id)).usage_facts();
    let query = UsageQuery { span: args.span(), filter: &filter, settings, now, client_facts };
    let mut report = ledger.usage(&query).with_context(unreadable)?;
    report.name_sessions(|session| labels.get(session).cloned());
    Ok(Some(report))
}
