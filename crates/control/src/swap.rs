//! The part of a swap that has to be done where the session runs: reading its files, and running
//! the user's compaction hooks.
//!
//! The gateway's own environment is some other session's. So for each [`Task`] it starts
//! `pauseless swap-task` in the environment that the session's last hook call reported.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::handoff::Secrets;

pub const SUBCOMMAND: &str = "swap-task";

/// How to start a process as the client would. It holds credentials, and is never stored or logged.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SessionProcess {
    /// The pauseless that the client's hooks call.
    pub program: PathBuf,
    /// The id of the client whose session this is.
    pub client_id: String,
    pub variables: Secrets,
    /// The subagent that the call came from.
    pub agent: Option<String>,
    /// The fields that the client gives to every hook.
    pub input: Map<String, Value>,
}

/// What the process reads from its standard input.
#[derive(Debug, Deserialize, Serialize)]
pub struct Request {
    pub client_id: String,
    /// The subagent whose conversation the task is for.
    pub agent: Option<String>,
    pub input: Map<String, Value>,
    pub task: Task,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Task {
    /// Prints a `conversation::Workspace`.
    ReadWorkspace,
    /// Prints a [`HookOutcome`]. It runs either the hooks that the client would wait for, or those
    /// that it would leave in the background.
    RunHooks { event: CompactionEvent, in_background: bool },
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum CompactionEvent {
    /// A summary is about to be written.
    Before { manual: bool, focus: Option<String> },
    /// The session goes on from a summary.
    Resumed { model: String },
    /// That compaction is over.
    After { manual: bool, summary: String },
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct HookOutcome {
    /// Why there must be no summary.
    pub block: Option<String>,
    /// For the summary before it is written, and for the model afterwards. One for each hook.
    pub texts: Vec<String>,
    /// Lines for the user.
    pub notices: Vec<String>,
    pub has_background_hooks: bool,
}
