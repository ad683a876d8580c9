//! Sessions: what is known of them, and what the user can ask of one.

use std::path::PathBuf;

use config::compaction::Trigger;
use config::units::{Tokens, counted};
pub use engine::event::SummaryState;
pub use engine::label::{self, Label};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::overflow::Serving;

/// A session's main conversation or one of its subagents. `GET /sessions` lists all that are stored.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Conversation {
    pub session: String,
    pub agent: Option<String>,
    /// The id of its client.
    pub client: String,
    /// The label of the conversation's session.
    pub label: Label,
    pub folder: Option<PathBuf>,
    /// The start of its own first prompt.
    pub title: Option<String>,
    pub model: Option<String>,
    /// Who answers in place of the plan's model, while that lasts.
    pub overflow: Option<Serving>,
    /// The session's client is known to be running.
    pub open: bool,
    #[schemars(with = "String")]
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

    /// Such as `78k sent of 666k held`.
    pub fn context(&self) -> String {
        let (sent, held) = (Tokens(self.sent_tokens), Tokens(self.held_tokens));
        // The client's share is an estimate, and a little more means nothing.
        match self.held_tokens > self.sent_tokens && held.to_string() != sent.to_string() {
            true => format!("{sent} sent of {held} held"),
            false => format!("{sent} sent"),
        }
    }

    pub fn answering_model(&self) -> Option<&str> {
        self.overflow.as_ref().map(|serving| &*serving.model).or(self.model.as_deref())
    }

    /// Lines that say where it stands, who answers it, and what the user has to do.
    pub fn details(&self) -> Vec<String> {
        let Some(model) = &self.model else { return vec!["no request yet".into()] };
        let next = self.threshold.map(|it| format!(" · next summary at {}", Tokens(it)));
        let answering = match &self.overflow {
            Some(serving) => format!("overflow to {serving}"),
            None => model.clone(),
        };
        let swaps = counted(self.swaps, "swap", "swaps");
        let pauses = counted(self.pauses, "pause", "pauses");
        let mut lines = vec![
            format!("{} · {}{}", self.context(), self.summary, next.unwrap_or_default()),
            format!("{answering} · {swaps} · {pauses}"),
        ];
        if self.outgrown && self.agent.is_none() {
            let remedy = match self.open {
                true => "type /compact in it".into(),
                false => format!("run `pauseless release {}`", self.short_id()),
            };
            lines.push(format!("outgrown: to resume it without the gateway, first {remedy}"));
        }
        lines
    }
}

/// `POST /command`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Command {
    pub session: String,
    /// The subagent whose conversation is meant, in place of the main one.
    pub agent: Option<String>,
    /// The process that gives the command, by which the gateway tells an agent's shell.
    pub pid: Option<u32>,
    #[serde(flatten)]
    pub order: SessionCommand,
}

impl Command {
    /// Addresses the command to the session's main conversation.
    pub fn new(session: impl Into<String>, order: SessionCommand) -> Self {
        Self { session: session.into(), agent: None, pid: Some(std::process::id()), order }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "order", rename_all = "kebab-case")]
pub enum SessionCommand {
    Compact {
        focus: Option<String>,
    },
    /// Summarise the whole history, with the part that was left unsummarised.
    CompactAll,
    Restore,
    /// Turn down the idle summary that is held or still to come.
    Decline,
    /// Read the summary in force, or else the one that waits.
    Summary,
    /// Read all that the model is sent in place of the summarised messages.
    SummaryInFull,
    /// Tell what fills the context.
    Context,
    Pin {
        text: String,
    },
    Pins,
    /// Remove the pin with this number, or all pins for `None`.
    Unpin {
        number: Option<u32>,
    },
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

/// The answer to `POST /sessions/ID/inheritance`: the texts that `release` adds to a history which
/// the client has compacted without them.
#[derive(Debug, Deserialize, Serialize)]
pub struct Inheritance {
    pub findings: Option<String>,
    pub pins: Option<String>,
}

pub const NO_RECENT_REQUEST: &str = "the context is read from the session's last request, which \
    the gateway keeps only while the session is in use. Send a prompt in it, and ask again.";
pub const PIN_FROM_AGENT: &str = "pins are the user's own words, so they cannot be changed from an \
    agent's shell or by a prompt that the model wrote. Type the command as a prompt in the session, \
    or use the dashboard or a terminal of your own.";
