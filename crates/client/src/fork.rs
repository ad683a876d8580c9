//! Forking a session. The client itself runs the fork, which answers one prompt and is then discarded.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use config::handoff::Handoff;
use config::{Paths, Upstream};
use control::handoff::{Secrets, Variables};
use conversation::{History, RequestInfo};
use engine::handoff::Work;
use http::HeaderMap;
use serde_json::Value;

/// What a client must provide so that handoffs can be written for its sessions.
pub trait Forker: Sync {
    /// Extracts what a fork needs in order to make its request in the same way as this one.
    fn template(
        &self,
        headers: &HeaderMap,
        history: &History,
        info: &RequestInfo,
    ) -> RequestTemplate;

    /// Builds the command for a fork that answers the prompt on its standard input, goes through the
    /// gateway, and can use no tool. This also writes the files that the command names.
    fn command(&self, fork: &ForkSpec) -> Result<Command, ForkError>;

    /// The model that the settings name for this client's forks, in place of the session's own.
    fn chosen_model<'a>(&self, _settings: &'a Handoff) -> Option<&'a str> {
        None
    }

    /// Finds the fork's answer in its output. The answer and the error may both quote a credential.
    fn read_answer(&self, output: &Output) -> Result<String, ForkError>;

    /// Counts what a session and its subagents did. Reading stops once `is_enough` returns true.
    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work>;

    /// Finds a transcript that the client has moved away from the path which a hook reported.
    fn find_moved_transcript(&self, _transcript: &Path) -> Option<PathBuf> {
        None
    }

    /// Lists all the files that hold a session's history. `transcript` is the file with its end.
    fn history_files(&self, transcript: &Path) -> Vec<PathBuf> {
        vec![transcript.to_owned()]
    }
}

/// What is kept of a session's request, since the prompt cache serves a fork only if its request is
/// made in the same way.
#[derive(Default)]
pub struct RequestTemplate {
    /// The request's options, in the client's own terms. They are stored, so they must hold no
    /// credential and no conversation text.
    pub settings: Value,
    /// The request's credential, under the name of the variable that would give it to the client.
    pub credential: Secrets,
}

#[derive(Clone)]
pub struct ForkSpec {
    /// The session id under which the gateway will see the fork's requests.
    pub id: String,
    /// The id of the session that is forked.
    pub session: String,
    pub transcript: PathBuf,
    pub folder: PathBuf,
    /// The executable of the session's process, which may be an interpreter.
    pub executable: Option<PathBuf>,
    pub paths: Paths,
    pub gateway: SocketAddr,
    /// The upstream that the session's own requests went to.
    pub upstream: Arc<Upstream>,
    pub variables: Variables,
    /// The secret variables for the fork. If they hold no credential, the client uses its stored
    /// login.
    pub secrets: Secrets,
    /// The [settings](RequestTemplate::settings) of the session's last request.
    pub settings: Value,
    /// A model to use in place of the session's own.
    pub model: Option<String>,
}

/// Why a fork gave no answer.
#[derive(Debug)]
pub enum ForkError {
    /// The program printed no result at all.
    Crashed,
    /// The model's reply cannot be used for the given reason, and another try would end the same
    /// way.
    Unusable(&'static str),
    /// The client could not sign in. The text is the client's own error message.
    SignIn(String),
    /// The fork failed in another way. The text is the client's own error message.
    Failed(String),
}

impl From<anyhow::Error> for ForkError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

/// The shell command of a hook that denies every tool call.
pub const DENY: &str =
    "echo 'No tool can be used now. Reply with the handoff, as text.' >&2; exit 2";
