//! `pauseless forget`.

use anyhow::Context;
use config::Paths;
use control::{Forget, Forgotten};

use super::{session, target};
use crate::terminal::{confirm, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    what: What,
    /// Do not ask, where only the start of a name or title is given
    #[arg(long)]
    yes: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// A session's name, title or id, or the start of one
    session: Option<String>,
    /// Every session
    #[arg(long)]
    all: bool,
    /// The text that is left on disk from before `storage.enabled` was turned off
    #[arg(long)]
    disk: bool,
}

pub fn run(Args { what: args, yes }: Args, paths: &Paths) -> anyhow::Result<()> {
    session::with_gateway(paths, |client| {
        let labels = target::labels(paths)?;
        let forget = match &args.session {
            Some(name) => {
                let label = target::find_label(name, &labels)?;
                // Once the session that was meant is gone, the same words may fit another.
                confirm(&format!("Forget {label}?"), yes || label.is_named_by(name))
                    .with_context(|| format!("`{name}` is only the start of {label}"))?;
                Forget::Session(label.session)
            }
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
