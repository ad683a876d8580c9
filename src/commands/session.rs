//! The commands that act on one session.

use anyhow::Context as _;
use config::Paths;
use config::checkout::Checkout;
use control::context::Context;
use control::session::{Command, Conversation, NO_RECENT_REQUEST, Scope, SessionCommand};
use control::{Answer, Client, daemon};

use super::target::Target;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    target: Target,
    /// For this folder's repository and its worktrees, and not for one session
    #[arg(long, alias = "repo", conflicts_with = "session")]
    repository: bool,
}

impl Switch {
    pub fn set(self, off: bool, paths: &Paths) -> anyhow::Result<()> {
        if !self.repository {
            let scope = Scope::Session;
            let switch =
                if off { SessionCommand::Off { scope } } else { SessionCommand::On { scope } };
            return order(&self.target, switch, paths);
        }
        let folder = std::env::current_dir()?;
        let checkout = Checkout::of(&folder);
        let settings = config::change::exclude(paths, &checkout, off)?.compaction;
        let (repository, state) = (checkout.repository.display(), if off { "off" } else { "on" });
        let still_off = if off {
            None
        } else if !settings.enabled {
            Some("`compaction.enabled` is false")
        } else {
            settings
                .exclude
                .covers(&folder)
                .then_some("`compaction.exclude` lists another folder that covers this one")
        };
        Ok(say(match still_off {
            Some(reason) => format!(
                "{repository} has no exclusion of its own, but compaction stays off: {reason}."
            ),
            None => format!("Compaction is {state} for {repository}."),
        })?)
    }
}

/// The answer alone goes to standard output, so that a summary can be piped.
pub fn order(target: &Target, order: SessionCommand, paths: &Paths) -> anyhow::Result<()> {
    with_gateway(paths, |client| {
        let Conversation { session, label, .. } = target.find(client)?;
        eprintln!("Session {label}");
        Ok(say(client.post::<Answer>("/command", &Command::new(session, order))?.text)?)
    })
}

pub fn print_context_json(target: &Target, paths: &Paths) -> anyhow::Result<()> {
    with_gateway(paths, |client| {
        let path = format!("/history/{}/context", target.find(client)?.session);
        let context = client.get::<Option<Context>>(&path)?.context(NO_RECENT_REQUEST)?;
        Ok(say(serde_json::to_string_pretty(&context)?)?)
    })
}

/// Runs `work` with the gateway, which is started for the purpose if need be.
pub fn with_gateway<T>(
    paths: &Paths,
    work: impl FnOnce(&Client) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let was_running = daemon::running_at(paths).is_some();
    let outcome = work(&daemon::ensure_running(paths, None)?);
    if !was_running {
        daemon::stop(paths)?;
    }
    outcome
}
