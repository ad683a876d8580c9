//! The types of the gateway's control API, and a client for it.

mod client;
pub mod context;
pub mod daemon;
mod discovery;
mod event;
pub mod handoff;
pub mod hook;
pub mod lid;
pub mod overflow;
pub mod port;
pub mod session;
mod status;
pub mod swap;

pub use client::{Client, Error};
pub use event::{Event, EventKind};
pub use status::{Health, Status};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the paths of the control API start with. Every call needs the token, as a bearer.
pub const API: &str = "/pauseless/api";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the gateway has to say, for a person or a model to read. An error's body is one too.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Answer {
    pub text: String,
}

/// One step of a test of the secondary or the hotspot. A test ends at the first that fails.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    pub detail: String,
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let detail = self.detail.trim_start_matches("pauseless overflow: ").trim_end();
        let detail = config::files::without_error_numbers(detail);
        write!(f, "{:<8}{:<13}{detail}", if self.ok { "ok" } else { "FAILED" }, self.name)
    }
}

/// A time as the user is shown it.
pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R %Z").to_string()
}

/// `POST /recall`: a call of the model's recall tool.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Recall {
    /// The call's id, which tells which conversation made it.
    pub tool_use_id: Option<String>,
    /// The client's process, whose session changes with `/clear`.
    pub pid: Option<u32>,
    pub session: Option<String>,
    /// A subagent of that session.
    pub agent: Option<String>,
    pub lookup: Lookup,
}

/// A read if it has an `id`, and otherwise a search.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Lookup {
    pub query: Option<String>,
    /// Further queries, each answered by itself.
    pub queries: Vec<String>,
    /// The page of a search's hits, counted from 1.
    pub page: Option<usize>,
    pub id: Option<i64>,
    /// The place in the message at which a read starts, in characters.
    pub offset: Option<usize>,
}

/// `POST /sign-in-link`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SignIn {
    /// By client id, the folder that the caller's environment moves its settings to, if any. The
    /// gateway's own environment is that of whichever terminal happened to start it.
    pub config_folders: std::collections::BTreeMap<String, Option<String>>,
}

/// `POST /forget`.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Forget {
    Session(String),
    Everything,
    /// The text that is left on the disk from before storage was turned off.
    Disk,
}

/// The answer to a [`Forget`].
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Forgotten {
    /// What was deleted and what stays, in sentences.
    pub text: String,
    /// The sessions that keep a part of it, until they are forgotten too.
    pub forks: Vec<Fork>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Fork {
    pub session: String,
    pub title: Option<String>,
}
