//! `pauseless recall`.

use anyhow::Context;
use config::Paths;
use store::archive::{Archive, Request};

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
    /// Search only this session and its ancestors
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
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
    let path = paths.archive();
    let archive = Archive::open(path.exists().then_some(&path))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let scope = match &args.session {
        Some(name) => {
            let found = target::find_label(name, &target::labels(paths)?)?;
            eprintln!("Session {found}");
            Some(archive.scope_of_session(&found.session)?)
        }
        None => None,
    };
    let Args { words, mut queries, page, id, offset, .. } = args;
    if !words.is_empty() {
        queries.insert(0, words.join(" "));
    }
    Ok(say(archive.recall(&Request { queries, page, id, offset }, scope.as_ref())?)?)
}
