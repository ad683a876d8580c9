//! The state of a session's files, which a client reads afresh when it compacts.

use serde::{Deserialize, Serialize};

/// The JSON that a client's swap task has printed about the session's files. The gateway only passes
/// it on, to the [`Dialect`](crate::Dialect) of the same client.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Workspace(pub serde_json::Value);

/// A snapshot of the repository that a session works in.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct GitState {
    pub branch: String,
    /// The output of `git status`, or `None` if git was too slow.
    pub status: Option<String>,
    pub commits: String,
}

impl GitState {
    /// Writes the snapshot for the model. `lasting` follows the branch, and has facts that the
    /// client has stated and that do not change.
    pub fn write(&self, lasting: &str) -> String {
        let Self { branch, status, commits } = self;
        let status = match status.as_deref() {
            Some("") => "(clean)",
            status => status.unwrap_or("(not known: run git status)"),
        };
        format!(
            "This is the git status when the conversation was summarised. It is a snapshot, and \
             will not update.\n\nCurrent branch: {branch}{lasting}\n\nStatus:\n{status}\n\n\
             Recent commits:\n{commits}"
        )
    }
}
