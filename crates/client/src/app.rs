//! The seam between pauseless and one client's program.

use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use config::Paths;
use control::handoff::Environment;
use control::hook::{Call, Reply};
use control::swap;
use conversation::{Dialect, History, RequestInfo};
use engine::handoff::Work;
use futures_util::future::LocalBoxFuture;
use http::HeaderMap;
use serde_json::Value;

use crate::fork::{ForkError, ForkSpec, Imitation};
use crate::install::Installer;
use crate::mcp::MetaKeys;
use crate::start::{Intent, Setup};
use crate::transcript::Transcript;
use crate::trial::Trial;

/// The clients that pauseless serves: at least one. The first is meant wherever none is named.
pub type Clients = &'static [&'static dyn ClientApp];

/// The client with this [id](ClientApp::id), or else the first.
pub fn find(clients: Clients, id: Option<&str>) -> &'static dyn ClientApp {
    *clients.iter().find(|client| Some(client.id()) == id).unwrap_or(&clients[0])
}

/// One client, as a program on the user's machine. It has no state.
pub trait ClientApp: Sync {
    fn spec(&self) -> &'static AppSpec;

    /// How it talks to its API.
    fn dialect(&self) -> &'static dyn Dialect;

    /// How its requests leave the plan at a limit.
    fn overflow(&self) -> &'static dyn crate::overflow::Adapter;

    /// As `--agent` and stored records name it.
    fn id(&self) -> &'static str {
        self.dialect().spec().client_id
    }

    // Launch

    fn intent(&self, args: &[OsString]) -> Intent;

    /// The user's own setup, for a client that is started in `folder` with `args`.
    fn read_setup(&self, folder: &Path, args: &[OsString]) -> anyhow::Result<Box<dyn Setup>>;

    /// Has the client compact its own copy of a session that is closed, through the gateway.
    fn compact_transcript(
        &self,
        paths: &Paths,
        gateway: SocketAddr,
        session: &str,
        folder: &Path,
    ) -> anyhow::Result<()>;

    /// Deletes the files that were written for sessions which have ended.
    fn sweep(&self, _paths: &Paths) {}

    // Install

    fn installer(&self) -> &'static dyn Installer;

    /// Its part in `doctor --live`.
    fn trial(&self) -> &'static dyn Trial;

    // Hooks

    /// What the client gave to `pauseless hook`. `None` if it cannot be read.
    fn read_hook(&self, input: &[u8]) -> Option<Box<dyn Hook>>;

    /// The session that a status line is for, by what the client gave to that command. `None` if
    /// it cannot be read, or the client runs no such command.
    fn read_status_input(&self, _input: &[u8]) -> Option<String> {
        None
    }

    /// Does for a swap what the client does beside the summary when it compacts. It runs in the
    /// session's own environment, and returns the JSON to print. Dropping it ends the hooks
    /// that it has started.
    fn run_swap_task(
        &self,
        request: swap::Request,
    ) -> LocalBoxFuture<'static, anyhow::Result<String>>;

    /// A text of the gateway's, with the session commands in it as they are typed in this client.
    fn respell(&self, text: &str) -> String {
        text.to_owned()
    }

    // Transcripts

    /// Where it keeps them, the usual place first. Empty with no home folder.
    fn transcript_folders(&self) -> Vec<PathBuf>;

    /// Whether this line shows a file to be one of its own. The first client has all other files.
    fn owns_transcript(&self, _line: &[u8]) -> bool {
        false
    }

    /// Where a transcript is now that is no longer at the path which a hook gave.
    fn find_moved_transcript(&self, _transcript: &Path) -> Option<PathBuf> {
        None
    }

    /// The files that hold a session's history, of which `transcript` has the end.
    fn history_files(&self, transcript: &Path) -> Vec<PathBuf> {
        vec![transcript.to_owned()]
    }

    fn read_transcript(&self, text: &mut dyn BufRead) -> io::Result<Transcript>;

    /// How much a session and its subagents did. It stops reading once the work `is_enough`.
    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work>;

    // Forks

    /// What a fork needs in order to make its request as this one was made.
    fn imitate(&self, headers: &HeaderMap, history: &History, info: &RequestInfo) -> Imitation;

    /// A fork that answers the prompt on its standard input, through the gateway, and can use no
    /// tool. It writes the files that the command names.
    fn fork_command(&self, fork: &ForkSpec) -> Result<Command, ForkError>;

    /// The fork's answer. That and the error may quote a credential.
    fn read_fork(&self, output: &Output) -> Result<String, ForkError>;
}

/// One call of `pauseless hook` by the client.
pub trait Hook {
    /// What to tell the gateway. `None` for an event that we do not know.
    fn call(&self) -> Option<Call>;

    /// What to answer, without the gateway, to a prompt that is a session command in a wrong form.
    fn misuse(&self) -> Option<String> {
        None
    }

    /// Does what the client's files need at this event. It fails silently, as hooks must.
    fn prepare(&self, _paths: &Paths, _call: &Call) {}

    /// How this session's requests go past the gateway, if they do.
    fn bypass(&self, _paths: &Paths) -> Option<Bypass> {
        None
    }

    /// Why this prompt must be held back, if it must.
    fn blocked_reason(&self, call: &Call) -> Option<String>;

    /// What to print. `None` if there is nothing to say.
    fn output(&self, reply: Reply) -> Option<Value>;
}

/// How a client that runs our hooks keeps its requests from the gateway.
#[derive(Clone, Copy, PartialEq)]
pub enum Bypass {
    Elsewhere,
    /// It has the gateway for its proxy, and would refuse our certificate.
    Unread,
}

/// A client's constants.
#[derive(Debug)]
pub struct AppSpec {
    /// Its command.
    pub program: &'static str,
    /// What stands between that and a session's id, to resume it.
    pub resume_argument: &'static str,
    /// The host that the modes `proxy` and `hosts` take over. No other is ever decrypted.
    pub api_host: &'static str,
    /// The variable that names the session to its MCP servers and shell commands.
    pub session_variable: &'static str,
    /// The variable that says where it sends its requests, if that is a variable.
    pub base_url_variable: Option<&'static str>,
    /// The variable that moves its folder of settings, and with it its stored login.
    pub config_variable: &'static str,
    /// The variables that sign it in.
    pub secret_variables: &'static [&'static str],
    /// That of those which holds a subscription's login. Without one, a fork may always try what the
    /// client has stored, since [`ClientApp::fork_command`] checks that it is the session's.
    pub login_variable: Option<&'static str>,
    /// Other variables that a fork must have as its session had them.
    pub fork_variables: &'static [&'static str],
    /// One of its processes can have several sessions open.
    pub shares_process: bool,
    /// A hook can put off its own compaction, and the turn goes on.
    pub defers_compaction: bool,
    pub mcp: MetaKeys,
}

impl AppSpec {
    /// What a handoff needs of the environment that `variable` reads.
    pub fn environment(&self, variable: impl Fn(&str) -> Option<String>) -> Environment {
        let own = self.fork_variables.iter().copied().chain([self.config_variable]);
        Environment::read(own, self.secret_variables, self.base_url_variable, variable)
    }
}
