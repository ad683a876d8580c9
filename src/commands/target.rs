//! Finding out which session a command is meant for.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use config::Paths;
use config::checkout::Checkout;
use control::Client;
use control::session::label::{self, Unmatched};
use control::session::{Conversation, Label};

use crate::CLIENTS;

#[derive(clap::Args)]
pub struct Target {
    /// A session's name, title or id, or the start of one [default: this shell's, or this folder's]
    pub session: Option<String>,
}

impl Target {
    /// The session's main conversation.
    pub fn find(&self, client: &Client) -> anyhow::Result<Conversation> {
        let mut mains: Vec<Conversation> = client.get("/sessions")?;
        mains.retain(|it| it.agent.is_none());
        ensure!(!mains.is_empty(), NO_SESSION);
        let found = match (&self.session, surrounding(&mains)) {
            (Some(name), _) => named(name, &mains)?,
            (None, Some(id)) => mains.iter().find(|it| it.session == id).ok_or_else(|| {
                choose("this shell belongs to a session that has not used the gateway", &mains)
            })?,
            (None, None) => match nearest(&mains)?[..] {
                [only] => only,
                [] => return Err(choose("no session belongs to this folder", &mains)),
                ref several => {
                    return Err(choose(
                        "this folder has several sessions",
                        several.iter().copied(),
                    ));
                }
            },
        };
        Ok(found.clone())
    }
}

/// The sessions that belong most closely to the current folder. Open ones come before closed ones.
pub fn nearest(sessions: &[Conversation]) -> std::io::Result<Vec<&Conversation>> {
    let folder = std::env::current_dir()?;
    let Checkout { work_tree, repository, .. } = Checkout::of(&folder);
    let rank = |it: &Conversation| {
        let is_above = |own: &Path| folder.starts_with(own) && own.starts_with(&work_tree);
        let closed = u8::from(!it.open);
        match it.folder.as_deref() {
            Some(own) if own == folder => Some((0, closed, 0)),
            Some(own) if is_above(own) => Some((0, closed, 1)),
            Some(_) => {
                (it.label.repository.as_ref() == Some(&repository)).then_some((1, closed, 0))
            }
            // A client without hooks has no known folder.
            None => (sessions.len() == 1).then_some((2, closed, 0)),
        }
    };
    let best = sessions.iter().filter_map(rank).min();
    Ok(sessions.iter().filter(|it| best.is_some() && rank(it) == best).collect())
}

/// An error that lists the sessions to choose from.
pub fn choose<'a>(
    problem: &str,
    choices: impl IntoIterator<Item = &'a Conversation>,
) -> anyhow::Error {
    anyhow!("{problem}; name one of these:{}", label::list(choices.into_iter().map(|it| &it.label)))
}

/// The labels of all sessions, those that only the ledger still knows among them. It starts no
/// gateway, but one that runs knows the sessions that are kept off the disk.
pub fn labels(paths: &Paths) -> anyhow::Result<HashMap<String, Label>> {
    match Client::connect(paths).and_then(|client| client.get("/labels")) {
        Ok(labels) => Ok(labels),
        Err(_) => Ok(store::labels::read(paths)?),
    }
}

/// The one of `labels` that `name` stands for.
pub fn find_label(name: &str, labels: &HashMap<String, Label>) -> anyhow::Result<Label> {
    ensure!(!labels.is_empty(), NO_SESSION);
    let mut labels: Vec<_> = labels.values().collect();
    labels.sort_by_key(|label| &label.session);
    match label::find(name, &labels, |label| label) {
        Ok(found) => Ok((*found).clone()),
        Err(error @ Unmatched::None(_)) => {
            bail!("{error}; `pauseless stats --by session` lists them")
        }
        Err(error) => Err(error.into()),
    }
}

fn named<'a>(name: &str, sessions: &'a [Conversation]) -> anyhow::Result<&'a Conversation> {
    // A name that is used again and again means the session that has it now.
    let matching = label::matching(name, sessions, |it| &it.label);
    let has_name = |it: &&Conversation| {
        it.label.name.as_ref().is_some_and(|own| own.to_lowercase() == name.trim().to_lowercase())
    };
    let open: Vec<_> = matching.into_iter().filter(has_name).filter(|it| it.open).collect();
    if let [only] = open[..] {
        return Ok(only);
    }
    label::find(name, sessions, |it| &it.label).map_err(|error| match error {
        Unmatched::None(_) => choose(&error.to_string(), sessions),
        Unmatched::Several(..) => error.into(),
    })
}

/// The id of the session whose shell this is. If one agent has started another, both have set
/// their variable, and the inner one has made the later request. `all` has the last used first.
fn surrounding(all: &[Conversation]) -> Option<String> {
    let ids = shell_sessions();
    all.iter().map(|it| &it.session).find(|id| ids.contains(id)).or(ids.first()).cloned()
}

/// The ids of the sessions whose agents have started this shell.
pub fn shell_sessions() -> Vec<String> {
    let variables = CLIENTS.iter().map(|client| std::env::var(client.spec().session_variable));
    variables.flatten().filter(|id| !id.is_empty()).collect()
}

const NO_SESSION: &str = "pauseless knows no session yet: start one with `pauseless run`";
