//! `pauseless forget`.

use config::Paths;
use control::{Answer, Forget};

use super::session;
use crate::terminal::say;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// The session's id, or the start of it, as `pauseless status` and `pauseless recall` show it
    session: Option<String>,
    /// Every session
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    session::with_gateway(paths, |client| {
        let forget = match &args.session {
            Some(name) => Forget::Session(session::find(client, Some(name))?.session),
            None => Forget::Everything,
        };
        Ok(say(client.post::<Answer>("/forget", &forget)?.text)?)
    })
}
