//! `pauseless forget`.

use config::Paths;
use control::{Forget, Forgotten};

use super::{session, target};
use crate::terminal::say;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// A session's name, title or id, or the start of one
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
        let labels = target::labels(paths)?;
        let forget = match &args.session {
            Some(name) => Forget::Session(target::find_label(name, &labels)?.session),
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
            let id = labels.get(&fork.session).map_or(&fork.session, |label| &label.short_id);
            say(format!("  pauseless forget {id}{title}"))?;
        }
        Ok(())
    })
}
