//! The commands that act on one session, and finding which one is meant.

use anyhow::bail;
use config::Paths;
use config::checkout::Checkout;
use control::session::{Command, Conversation, Scope, SessionCommand};
use control::{Answer, Client, daemon};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Target {
    /// The session's id, or the start of it [default: the session in this folder]
    session: Option<String>,
}

#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    target: Target,
    /// For the repository that this folder is in, and not for one session
    #[arg(long, alias = "repo", conflicts_with = "session")]
    repository: bool,
}

impl Switch {
    pub fn set(self, off: bool, paths: &Paths) -> anyhow::Result<()> {
        if !self.repository {
            let scope = Scope::Session;
            return self.target.order(
                if off { SessionCommand::Off { scope } } else { SessionCommand::On { scope } },
                paths,
            );
        }
        let checkout = Checkout::of(&std::env::current_dir()?);
        config::compaction::exclude(paths, &checkout, off)?;
        Ok(say(format!(
            "Compaction is {} for {}.",
            if off { "off" } else { "on" },
            checkout.repository.display()
        ))?)
    }
}

impl Target {
    pub fn order(self, order: SessionCommand, paths: &Paths) -> anyhow::Result<()> {
        with_gateway(paths, |client| {
            let session = self.find(client)?.session;
            Ok(say(client.post::<Answer>("/command", &Command::new(session, order))?.text)?)
        })
    }

    pub fn find(&self, client: &Client) -> anyhow::Result<Conversation> {
        find(client, self.session.as_deref())
    }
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

/// The session that `name` starts, or else the one that this shell or this folder belongs to.
pub fn find(client: &Client, name: Option<&str>) -> anyhow::Result<Conversation> {
    let mut all: Vec<Conversation> = client.get("/sessions")?;
    all.retain(|it| it.agent.is_none());
    if all.is_empty() {
        bail!("pauseless knows no session yet: start one with `pauseless run`");
    }
    let (folder, own) =
        (std::env::current_dir()?, std::env::var(crate::CLIENT.spec().session_variable).ok());
    let repository = host::repository(&folder);
    let is_here = |it: &Conversation| it.folder.as_ref() == Some(&folder);
    let is_near = |it: &Conversation| {
        it.folder.as_ref().is_some_and(|it| folder.starts_with(it) && it.starts_with(&repository))
    };
    let lower = name.map(str::to_lowercase).unwrap_or_default();
    let tests: &[&dyn Fn(&Conversation) -> bool] = match name {
        Some(_) => &[&|it| it.session.to_lowercase() == lower, &|it| {
            !lower.is_empty() && it.session.to_lowercase().starts_with(&lower)
        }],
        None => &[
            &|it| Some(&it.session) == own.as_ref(),
            &|it| it.open && is_here(it),
            &|it| it.open && is_near(it),
            &is_here,
            &is_near,
            // A client without hooks has no known folder.
            &|it| it.folder.is_none() && all.len() == 1,
        ],
    };
    let found = tests
        .iter()
        .map(|test| all.iter().filter(|it| test(it)).collect::<Vec<_>>())
        .find(|it| !it.is_empty());
    let (problem, choices) = match (found, name) {
        (Some(found), _) if found.len() == 1 => return Ok(found[0].clone()),
        (Some(found), _) => ("several sessions match".to_owned(), found),
        (None, Some(name)) => {
            (format!("no session's id starts with `{name}`"), all.iter().collect())
        }
        (None, None) => ("no session belongs to this folder".to_owned(), all.iter().collect()),
    };
    let lines: Vec<_> = choices.into_iter().take(MAX_CHOICES).map(headline).collect();
    bail!("{problem}; name one of these:\n  {}", lines.join("\n  "))
}

pub fn headline(conversation: &Conversation) -> String {
    let state = match &conversation.agent {
        Some(_) => "subagent".to_owned(),
        None if conversation.open => "open".to_owned(),
        None => control::local_time(conversation.last_used),
    };
    let folder = conversation.folder.as_ref().map(|folder| folder.display().to_string());
    let parts =
        [Some(conversation.short_id().to_owned()), Some(state), folder, conversation.title.clone()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

const MAX_CHOICES: usize = 15;
