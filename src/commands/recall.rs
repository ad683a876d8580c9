//! `pauseless recall`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use config::Paths;
use config::units::Period;
use control::session::{Label, label};
use control::{Answer, Client, Lookup, Recall};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use store::archive::{self, Archive, Request, Source};

use super::target;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// A question or some words, as plain text; put `--` before one that starts with a dash
    #[arg(required_unless_present_any = ["id", "queries"])]
    words: Vec<String>,
    /// A further query, answered by itself; it can be given several times
    #[arg(short, long = "query", value_name = "TEXT", allow_hyphen_values = true)]
    queries: Vec<String>,
    /// Search only this session, its ancestors and its subagents
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Search only this repository and its worktrees, by its path or name, such as `.`
    #[arg(long, value_name = "PATH")]
    repository: Option<PathBuf>,
    /// Search only what was archived since a day, such as 2027-01-02, or within a time, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Which page of hits
    #[arg(long, value_name = "N")]
    page: Option<usize>,
    /// Read the message with this id; with words, around their best match
    #[arg(long)]
    id: Option<i64>,
    /// Start reading at this character
    #[arg(long, value_name = "N", requires = "id")]
    offset: Option<usize>,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let Args { words, mut queries, session, repository, since, page, id, offset } = args;
    if !words.is_empty() {
        queries.insert(0, words.join(" "));
    }
    // Names are only a help in reading the hits, so a search goes on without them.
    let labels = target::labels(paths).unwrap_or_default();
    // What an agent's shell prints goes to its model, which may see only what its own tool does.
    let mut callers = target::shell_sessions();
    if let Some(caller) = callers.pop() {
        ensure!(callers.is_empty() && labels.contains_key(&caller), IN_UNKNOWN_AGENT);
        ensure!(session.is_none() && repository.is_none() && since.is_none(), IN_AGENT);
        let lookup = Lookup { query: None, queries, page, id, offset };
        let recall = Recall { session: Some(caller), lookup, ..Recall::default() };
        return Ok(say(Client::connect(paths)?.post::<Answer>("/recall", &recall)?.text)?);
    }
    let path = paths.archive();
    let archive = Archive::open(path.exists().then_some(&path))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut scopes = Vec::new();
    if let Some(name) = &session {
        let found = target::find_label(name, &labels)?;
        eprintln!("Session {found}");
        scopes.push(archive.scope_of_whole_session(&found.session)?);
    }
    if let Some(name) = repository {
        let path = PathBuf::from(super::stats::repository_named(&name, &labels)?);
        let sessions = label::sessions_in(&path, labels.values());
        let scope = archive.scope_of_repository(&path, &sessions)?;
        ensure!(
            !scope.is_empty(),
            "no session of {} is archived; give a repository's path, or its name as `pauseless \
             stats` shows it",
            path.display()
        );
        scopes.push(scope);
    }
    scopes.extend(since.map(|time| archive.scope_since(time)).transpose()?);
    let scope = scopes.into_iter().reduce(|all, one| all.intersection(&one));
    let source =
        Source { archive: &archive, scope: scope.as_ref(), names_sessions: session.is_none() };
    let name_of = |id: &str| match labels.get(id) {
        Some(label) => label.id_and_heading(),
        None => Label::new(id, None).short_id,
    };
    Ok(say(archive::recall(&Request { queries, page, id, offset }, &[source], &name_of)?)?)
}

/// Parses a day, which starts at the local midnight, or a time before now.
fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let time = match text.trim().parse::<jiff::civil::Date>() {
        Ok(day) => TimeZone::system().to_timestamp(day.at(0, 0, 0, 0)).ok(),
        Err(_) => {
            text.parse::<Period>().ok().and_then(|ago| Timestamp::now().checked_sub(ago.0).ok())
        }
    };
    time.ok_or("write a day, such as 2027-01-02, or a time, such as 12h or 7d")
}

const IN_AGENT: &str = "in an agent's shell, `recall` searches what that session's model may see, and \
    takes no --session, --repository or --since. For those, use a terminal of your own.";
const IN_UNKNOWN_AGENT: &str = "an agent has started this shell, and pauseless cannot tell what its \
    model may see. Search in a terminal of your own.";
