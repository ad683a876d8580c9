//! Handoffs: `GET /handoffs` lists the recent [`Job`]s, and `POST /handoffs` takes a [`Write`].
//! `GET /handoffs/left-by/LAUNCH` lists those that one `pauseless run` has left.

mod environment;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::session::Label;
pub use environment::{Environment, Secrets, Variables};

/// One session's handoff, from the session's first hook on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "Handoff")]
pub struct Job {
    pub id: i64,
    pub session: String,
    /// The session's label, with this job's branch. The label's name and title are never stored.
    #[serde(default)]
    pub label: Label,
    /// The root of the work tree.
    pub repository: PathBuf,
    /// Where the session last worked. `None` on a detached HEAD.
    pub branch: Option<String>,
    pub state: State,
    #[schemars(with = "String")]
    pub updated: Timestamp,
    pub attempts: u32,
    /// The job waits because its last attempt has failed, and `note` is the error.
    #[serde(default)]
    pub attempt_failed: bool,
    /// When it is tried again, if that is for a time to decide.
    #[schemars(with = "Option<String>")]
    pub retry: Option<Timestamp>,
    /// The section's title. It comes from the conversation, so it is never stored, and
    /// after a restart it is read from the repository.
    pub task: Option<String>,
    /// A short hash.
    pub commit: Option<String>,
    /// The error, what the job waits for, or why it was skipped or not committed.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum State {
    /// The session has not ended.
    #[default]
    Open,
    Waiting,
    Writing,
    Written,
    Skipped,
    Failed,
}

/// What a hook or a command tells of itself, in a repository that has handoffs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HandoffContext {
    pub repository: PathBuf,
    pub environment: Environment,
    /// Tells which `pauseless run` has started the session.
    pub launch: Option<String>,
}

/// Asks for a handoff now, whatever the session's length and the day's spending.
#[derive(Debug, Deserialize, Serialize)]
pub struct Write {
    pub context: HandoffContext,
    /// A session's name, title or id, or the start of one. Without it, the repository's latest is meant.
    pub session: Option<String>,
}

impl Job {
    /// Completes its label from those of all sessions, by their ids.
    pub fn name_session(&mut self, labels: &HashMap<String, Label>) {
        // A job that 0.1 has stored has no label.
        let own = Label::new(
            &self.session,
            self.label.repository.clone().or(Some(self.repository.clone())),
        );
        let own = Label { client: self.label.client.clone(), ..own };
        let known = labels.get(&self.session).filter(|label| label.repository.is_some());
        self.label = Label { branch: self.branch.clone(), ..known.cloned().unwrap_or(own) };
    }

    /// The latest of these, newest first.
    pub fn recent(mut jobs: Vec<Self>) -> Vec<Self> {
        jobs.sort_by_key(|job| std::cmp::Reverse((job.updated, job.id)));
        jobs.truncate(50);
        jobs
    }
}

impl State {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Waiting | Self::Writing)
    }

    pub fn is_final(self) -> bool {
        self != Self::Open && !self.is_pending()
    }
}

/// How it stands, in one line.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = self.note.as_ref().filter(|_| self.attempt_failed) {
            let when = self.retry.map(|time| format!(" at {}", crate::local_time(time)));
            let (number, when) = (self.attempts, when.unwrap_or_default());
            return write!(f, "attempt {number} failed, and it is tried again{when}: {error}");
        }
        f.write_str(match self.state {
            State::Open => "the session is open",
            State::Waiting => "waiting",
            State::Writing => "being written",
            State::Written => "written",
            State::Skipped => "skipped",
            State::Failed => "failed",
        })?;
        match (&self.commit, &self.note) {
            (Some(commit), _) => write!(f, " and committed as {commit}"),
            (None, Some(note)) if self.state == State::Written => {
                write!(f, ", but not committed: {note}")
            }
            (None, Some(note)) => write!(f, ": {note}"),
            (None, None) => Ok(()),
        }
    }
}
