//! The trait for one client's program.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use config::Paths;
use control::swap;
use conversation::{Api, Dialect};
use engine::cost::ClientLimits;
use engine::usage::ClientFacts;
use futures_util::future::LocalBoxFuture;

use crate::fork::Forker;
use crate::hook::Hook;
use crate::install::Installer;
use crate::overflow::Adapter;
use crate::spec::AppSpec;
use crate::start::{Intent, Setup};
use crate::transcript::Transcript;
use crate::trial::Trial;
use crate::usage::UsageLog;

/// One client, as a program on the user's computer. An implementation has no state.
///
/// The three required methods are enough for `pauseless run` and for summaries. Each method with a
/// default body adds a feature.
pub trait ClientApp: Sync {
    fn spec(&self) -> &'static AppSpec;

    /// The conventions by which the client uses its API.
    fn dialect(&self) -> &'static dyn Dialect;

    /// Reads the user's own settings for a client that is started in `folder` with `args`.
    fn read_setup(&self, folder: &Path, args: &[OsString]) -> anyhow::Result<Box<dyn Setup>>;

    // Optional parts

    /// The part that sends the client's requests to a secondary once its plan's limit is reached.
    fn overflow(&self) -> Result<&'static dyn Adapter, Unsupported> {
        Err(Unsupported::new(self, "overflow"))
    }

    /// The part that `enable` and `disable` use to edit the client's own settings.
    fn installer(&self) -> Result<&'static dyn Installer, Unsupported> {
        Err(Unsupported::new(self, "`enable`"))
    }

    /// The part that has the client do the task of `doctor --live`.
    fn trial(&self) -> Result<&'static dyn Trial, Unsupported> {
        Err(Unsupported::new(self, "`doctor --live`"))
    }

    /// The part that forks a session, so that the fork can write a handoff.
    fn forker(&self) -> Result<&'static dyn Forker, Unsupported> {
        Err(Unsupported::new(self, "writing handoffs"))
    }

    // Launch

    /// Tells whether a command line starts a session, and so needs the gateway.
    fn intent(&self, _args: &[OsString]) -> Intent {
        Intent::Session
    }

    /// Has the client compact its own copy of a closed session, through the gateway.
    fn compact_transcript(
        &self,
        _paths: &Paths,
        _gateway: SocketAddr,
        _session: &str,
        _folder: &Path,
    ) -> anyhow::Result<()> {
        Err(Unsupported::new(self, "`release`").into())
    }

    /// Deletes the files that pauseless wrote for sessions which have ended.
    fn sweep(&self, _paths: &Paths) {}

    /// The context at which the user's `limits` make the client compact, with a model of this id and
    /// window. `None` if they leave that to the window.
    fn compaction_cap(&self, limits: &ClientLimits, _model: &str, window: u64) -> Option<u64> {
        limits.cap(None, false, window, self.dialect().spec().reserve_tokens)
    }

    // Hooks

    /// Parses the input that the client gave to `pauseless hook`. Returns `None` if it cannot be read.
    fn read_hook(&self, _input: &[u8]) -> Option<Box<dyn Hook>> {
        None
    }

    /// Finds the session's id in the input that the client gave to its status line command. Returns
    /// `None` if the input is not this client's.
    fn read_status_input(&self, _input: &[u8]) -> Option<String> {
        None
    }

    /// Does for a swap what the client does around its own compaction, such as running the user's
    /// hooks. The task runs in the session's environment, and returns the JSON to print. Dropping the
    /// future ends the hooks that it has started.
    fn run_swap_task(&self, _: swap::Request) -> LocalBoxFuture<'static, anyhow::Result<String>> {
        Box::pin(std::future::ready(Err(Unsupported::new(self, "compaction hooks").into())))
    }

    /// Rewrites the session commands in a text for the user into the syntax that this client takes.
    fn with_command_syntax(&self, text: &str) -> String {
        text.to_owned()
    }

    // Transcripts

    /// The folders in which the client keeps its transcripts, the usual one first. The list is empty
    /// if there is no home folder.
    fn transcript_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether this line shows a file to be a transcript of this client's. A file that no client
    /// recognises is read as the default client's.
    fn owns_transcript(&self, _line: &[u8]) -> bool {
        false
    }

    /// Reads the times and sizes of a transcript's requests, for `estimate`.
    fn read_transcript(&self, _text: &mut dyn BufRead) -> io::Result<Transcript> {
        Err(io::Error::other(Unsupported::new(self, "`estimate`")))
    }

    /// Reads what a transcript's requests were billed, for `usage`.
    fn read_usage(&self, _text: &mut dyn BufRead) -> io::Result<UsageLog> {
        Err(io::Error::other(Unsupported::new(self, "`usage` from transcripts")))
    }

    /// The names of sessions by their ids, where the client keeps those outside its transcripts.
    fn session_names(&self) -> HashMap<String, String> {
        HashMap::new()
    }

    /// How the client's cache behaves, and the commands that `usage` may suggest.
    fn usage_facts(&self) -> &'static ClientFacts {
        &ClientFacts::UNKNOWN
    }
}

/// Shorthands that follow from the trait's methods.
impl dyn ClientApp + '_ {
    /// The client's name in `--agent` and in stored records.
    pub fn id(&self) -> &'static str {
        self.dialect().spec().client_id
    }

    /// The client's name in texts for the user.
    pub fn name(&self) -> &'static str {
        self.dialect().spec().client_name
    }

    pub fn api(&self) -> &'static dyn Api {
        self.dialect().api()
    }

    /// The main host of the client's API.
    pub fn api_host(&self) -> &'static str {
        self.api().spec().vendor_hosts[0]
    }

    /// Whether the setting `intercept` applies to this client. If not, it always gets a base URL.
    pub fn has_modes(&self) -> bool {
        self.installer().is_ok_and(|installer| installer.has_modes())
    }
}

/// The error for a user who has asked for a feature that is not implemented for their client.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("pauseless does not support {feature} for {client}")]
pub struct Unsupported {
    client: &'static str,
    feature: &'static str,
}

impl Unsupported {
    fn new(client: &(impl ClientApp + ?Sized), feature: &'static str) -> Self {
        Self { client: client.dialect().spec().client_name, feature }
    }
}
