//! `pauseless recall`.

use config::Paths;
use control::Lookup;
use store::archive::Archive;

use super::session;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Words that must all occur, as plain text; put `--` before one that starts with a dash
    #[arg(required_unless_present = "id")]
    query: Vec<String>,
    /// Search only this session and its ancestors
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Which page of hits
    #[arg(long, value_name = "N")]
    page: Option<usize>,
    /// Read the message with this id
    #[arg(long, conflicts_with = "query")]
    id: Option<i64>,
    /// Start reading at this character
    #[arg(long, value_name = "N", requires = "id")]
    offset: Option<usize>,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    let path = paths.archive();
    let archive = Archive::open(path.exists().then_some(&path))?;
    let scope = match &args.session {
        Some(name) => {
            let found = session::with_gateway(paths, |client| session::find(client, Some(name)))?;
            Some(archive.scope_of_session(&found.session)?)
        }
        None => None,
    };
    let Args { query, page, id, offset, .. } = args;
    let lookup = Lookup { query: Some(query.join(" ")), page, id, offset };
    Ok(say(gateway::look_up(&archive, scope.as_ref(), &lookup)?)?)
}
