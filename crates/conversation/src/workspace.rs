//! The state of a session's files, which a client reads afresh when it compacts.

use serde::Deserialize;

/// The JSON that a client's swap task has printed about the session's files. The gateway only passes
/// it on, to the [`Dialect`](crate::Dialect) of the same client.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Workspace(pub serde_json::Value);
