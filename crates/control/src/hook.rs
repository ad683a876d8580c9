//! `POST /hook`: what a hook tells the gateway, and what it is to tell the client.

use std::path::PathBuf;

use engine::cost::ClientLimits;
use serde::{Deserialize, Serialize};

use crate::handoff::HandoffContext;
use crate::session::SessionCommand;
use crate::swap::SessionProcess;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Call {
    pub session: String,
    /// The id of the client whose hook this is.
    pub client_id: String,
    pub event: HookEvent,
    pub client: ClientFacts,
    /// The context may hold a credential, so unlike `client` it is never stored whole.
    pub handoff: Option<HandoffContext>,
    pub process: Option<SessionProcess>,
}

impl Call {
    pub fn new(client_id: &str, session: String, event: HookEvent, client: ClientFacts) -> Self {
        Self {
            session,
            client_id: client_id.to_owned(),
            event,
            client,
            handoff: None,
            process: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "at", rename_all = "kebab-case")]
pub enum HookEvent {
    Start {
        source: StartSource,
    },
    Prompt,
    /// The prompt is one of our slash commands, which never reaches the model.
    Command {
        order: SessionCommand,
    },
    ToolDone {
        in_subagent: bool,
    },
    TurnOver,
    /// The client is about to compact by itself. A reply that blocks puts that off.
    Compacting {
        agent: Option<String>,
    },
    End {
        reason: String,
    },
}

/// How a session came to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StartSource {
    Startup,
    Resume,
    Fork,
    /// The user has cleared the last one.
    Clear,
    /// The session goes on after the client's own compaction.
    Compact,
    #[serde(other)]
    Other,
}

impl HookEvent {
    /// Whether a session starts that has no history.
    pub fn is_fresh_start(&self) -> bool {
        matches!(self, Self::Start { source: StartSource::Startup | StartSource::Clear })
    }
}

/// What only a process beside the client can know.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ClientFacts {
    pub pid: Option<u32>,
    pub folder: PathBuf,
    /// A worktree of the client's own making that the session has entered.
    pub worktree: Option<PathBuf>,
    /// The name that the session has in its client. The last one holds while a hook gives none.
    pub name: Option<String>,
    pub transcript: Option<PathBuf>,
    /// A person sits at it: it is no one-shot headless run.
    pub attended: bool,
    /// The user has turned the client's own compaction off.
    pub compaction_off: bool,
    /// The user has turned the client's idle compaction off, and so ours too.
    pub idle_compaction_off: bool,
    /// After a hook has blocked its compaction, the client sends a context of any size.
    pub sends_when_blocked: bool,
    /// The user's floor for idle compaction.
    pub idle_floor: Option<u64>,
    pub limits: ClientLimits,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct HookResponse {
    /// Lines for the user. The model never sees them.
    pub notices: Vec<String>,
    /// Text for the model.
    pub context: Option<String>,
    /// Show this in place of sending the prompt.
    pub block: Option<String>,
}
