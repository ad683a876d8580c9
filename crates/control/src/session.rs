//! Sessions: what is known of them, and what the user can ask of one.

use std::path::PathBuf;

use config::compaction::Trigger;
use config::units::Tokens;
pub use engine::event::SummaryState;
pub use engine::label::{self, Label};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A session's main conversation or one of its subagents. `GET /sessions` lists all that are stored.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Conversation {
    pub session: String,
    pub agent: Option<String>,
    /// The id of its client.
    #[serde(default)]
    pub client: String,
    /// That of its session.
    #[serde(default)]
    pub label: Label,
    pub folder: Option<PathBuf>,
    /// The start of its own first prompt.
    pub title: Option<String>,
    pub model: Option<String>,
    /// Its client is known to be running.
    pub open: bool,
    pub last_used: Timestamp,
    /// The context of the last request, as it went upstream.
    pub sent_tokens: u64,
    /// The context that the client holds, estimated.
    pub held_tokens: u64,
    pub threshold: Option<u64>,
    /// The client's history would not fit without the gateway.
    pub outgrown: bool,
    pub summary: SummaryState,
    /// Why the newest summary was made.
    pub trigger: Option<Trigger>,
    pub swaps: u32,
    /// How often a request had to wait for a summary.
    pub pauses: u32,
}

impl Conversation {
    /// Enough of the id to name the session by.
    pub fn short_id(&self) -> &str {
        &self.label.short_id
    }

    /// Such as `78k sent of 666k held · summary in force`.
    pub fn brief(&self) -> String {
        let sent = Tokens(self.sent_tokens);
        match self.held_tokens > self.sent_tokens {
            true => format!("{sent} sent of {} held · {}", Tokens(self.held_tokens), self.summary),
            false => format!("{sent} sent · {}", self.summary),
        }
    }

    /// [`Self::brief`], with what comes next and what has happened.
    pub fn progress(&self) -> String {
        let next = self.threshold.map(|it| format!(" · next summary at {}", Tokens(it)));
        let (swaps, pauses) = (self.swaps, self.pauses);
        format!("{}{} · swaps {swaps} · pauses {pauses}", self.brief(), next.unwrap_or_default())
    }
}

/// `POST /command`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Command {
    pub session: String,
    /// The subagent whose conversation is meant, in place of the main one.
    pub agent: Option<String>,
    #[serde(flatten)]
    pub order: SessionCommand,
}

impl Command {
    /// For the session's main conversation.
    pub fn new(session: impl Into<String>, order: SessionCommand) -> Self {
        Self { session: session.into(), agent: None, order }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "order", rename_all = "kebab-case")]
pub enum SessionCommand {
    Compact {
        focus: Option<String>,
    },
    Restore,
    /// Turn down the idle summary that is held or still to come.
    Decline,
    /// Read the summary in force, or else the one that waits.
    Summary,
    /// Say which session this is, where it stands and who answers it.
    Status,
    Off {
        scope: Scope,
    },
    On {
        scope: Scope,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Session,
    Repository,
}
