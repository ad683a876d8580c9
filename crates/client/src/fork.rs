//! A fork of a session, run by the client itself, that is asked one thing and then discarded.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use config::{Paths, Upstream};
use control::handoff::{Secrets, Variables};
use serde_json::Value;

/// What is kept of a session's request. The cache serves only a request that is made alike.
pub struct Imitation {
    /// In the client's own terms. They are stored, and hold no credential and no conversation text.
    pub settings: Value,
    /// The request's credential, in the variable that would give it to the client.
    pub credential: Secrets,
}

#[derive(Clone)]
pub struct ForkSpec {
    /// The session id by which the gateway is to know the fork.
    pub id: String,
    /// The session that is forked.
    pub session: String,
    pub transcript: PathBuf,
    pub folder: PathBuf,
    /// The executable of the session's process, which may be an interpreter.
    pub executable: Option<PathBuf>,
    pub paths: Paths,
    pub gateway: SocketAddr,
    /// The session's.
    pub upstream: Arc<Upstream>,
    pub variables: Variables,
    /// Without a credential here, the client uses the one that it has stored.
    pub secrets: Secrets,
    /// Those of an [`Imitation`].
    pub settings: Value,
    /// In place of the session's own.
    pub model: Option<String>,
}

/// Why a fork gave no answer.
#[derive(Debug)]
pub enum ForkError {
    /// The program printed no result at all.
    Crashed,
    /// The model's reply is no answer, for this reason, and another try would end the same way.
    Unusable(&'static str),
    /// The client could not sign in. These are its words.
    SignIn(String),
    /// The client's words for any other failure.
    Failed(String),
}

impl From<anyhow::Error> for ForkError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

/// A hook that denies every tool call.
pub const DENY: &str =
    "echo 'No tool can be used now. Reply with the handoff, as text.' >&2; exit 2";
