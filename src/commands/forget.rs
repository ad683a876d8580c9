//! `pauseless forget`.

use config::Paths;
use control::{Forget, Forgotten};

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
    /// The text that is left on disk from before `storage.enabled` was turned off
    #[arg(long)]
    disk: bool,
}

pub fn run(args: Args, paths: &Paths) -> anyhow::Result<()> {
    session::with_gateway(paths, |client| {
        let forget = match &args.session {
            Some(name) => Forget::Session(session::find(client, Some(name))?.session),
            None if args.disk => Forget::Disk,
            None => Forget::Everything,
        };
        let Forgotten { text, forks } = client.post("/forget", &forget)?;
        say(text)?;
        if !forks.is_empty() {
            say("\nTo delete that too:")?;
        }
        for fork in forks {
            let title = fork.title.map(|title| format!("  # {title}")).unwrap_or_default();
            say(format!("  pauseless forget {:.8}{title}", fork.session))?;
        }
        Ok(())
    })
}
