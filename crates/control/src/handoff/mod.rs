//! Handoffs: `GET /handoffs` lists the recent [`Job`]s, and `POST /handoffs` takes a [`Write`].

mod environment;

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use environment::{Environment, Secrets, Variables};

/// One session's handoff, from the session's first hook on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Job {
    pub id: i64,
    pub session: String,
    pub repository: PathBuf,
    /// Where the session last worked. `None` on a detached HEAD.
    pub branch: Option<String>,
    pub state: State,
    pub updated: Timestamp,
    pub attempts: u32,
    /// The section's title. It comes from the conversation, so it is never stored.
    pub task: Option<String>,
    /// A short hash.
    pub commit: Option<String>,
    /// The error, what the job waits for, or why it was skipped or not committed.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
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
}

/// Asks for a handoff now, whatever the session's length and the day's spending.
#[derive(Debug, Deserialize, Serialize)]
pub struct Write {
    #[serde(rename = "visit")]
    pub context: HandoffContext,
    /// The start of a session's id. Without it, the repository's latest session is meant.
    pub session: Option<String>,
}

impl Job {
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
