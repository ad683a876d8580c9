//! Codex as a program: launch, settings, hooks, rollouts and forks.

pub mod additions;
mod arguments;
mod commands;
mod credential;
pub mod env;
mod fork;
mod hook;
mod install;
mod launch;
mod login;
mod note;
mod provider;
mod release;
mod residency;
mod rollout;
mod route;
pub mod server;
pub mod setup;
mod swap;
mod thread;
pub mod toml;
mod trial;
mod usage;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use client::fork::Forker;
use client::install::Installer;
use client::overflow::Adapter;
use client::start::{Intent, Setup};
use client::transcript::Transcript;
use client::trial::Trial;
use client::usage::UsageLog;
use client::{AppSpec, Caller, ClientApp, Hook, MetaKeys, Unsupported};
use config::Paths;
use conversation::Dialect;
use engine::cost::SummarySizes;
use engine::usage::ClientFacts;
use futures_util::future::LocalBoxFuture;

use crate::api::CodexDialect;

pub struct Codex;

impl ClientApp for Codex {
    fn spec(&self) -> &'static AppSpec {
        &SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &CodexDialect
    }

    fn overflow(&self) -> Result<&'static dyn Adapter, Unsupported> {
        Ok(&crate::api::ToApiKey)
    }

    fn intent(&self, args: &[OsString]) -> Intent {
        arguments::Arguments::parse(args).intent()
    }

    fn read_setup(&self, folder: &Path, args: &[OsString]) -> anyhow::Result<Box<dyn Setup>> {
        Ok(Box::new(setup::Setup::read(folder, args)?))
    }

    fn compact_transcript(
        &self,
        paths: &Paths,
        gateway: SocketAddr,
        session: &str,
        folder: &Path,
    ) -> anyhow::Result<()> {
        release::compact(paths, gateway, session, folder)
    }

    fn sweep(&self, paths: &Paths) {
        _ = thread::sweep(paths);
    }

    fn installer(&self) -> Result<&'static dyn Installer, Unsupported> {
        Ok(&install::Files)
    }

    fn trial(&self) -> Result<&'static dyn Trial, Unsupported> {
        Ok(&trial::Served)
    }

    fn forker(&self) -> Result<&'static dyn Forker, Unsupported> {
        Ok(&fork::Forks)
    }

    fn with_command_syntax(&self, text: &str) -> String {
        commands::with_command_syntax(text)
    }

    fn read_hook(&self, input: &[u8]) -> Option<Box<dyn Hook>> {
        Some(Box::new(hook::CodexHook::read(input)?))
    }

    fn run_swap_task(
        &self,
        request: control::swap::Request,
    ) -> LocalBoxFuture<'static, anyhow::Result<String>> {
        Box::pin(swap::run(request))
    }

    fn transcript_folders(&self) -> Vec<PathBuf> {
        let in_home = |home: PathBuf| ["sessions", "archived_sessions"].map(|name| home.join(name));
        env::codex_home().into_iter().flat_map(in_home).collect()
    }

    fn owns_transcript(&self, line: &[u8]) -> bool {
        rollout::is_rollout(line)
    }

    fn read_transcript(&self, text: &mut dyn BufRead) -> io::Result<Transcript> {
        rollout::read(text)
    }

    fn read_usage(&self, text: &mut dyn BufRead) -> io::Result<UsageLog> {
        usage::read(text)
    }

    fn session_names(&self) -> HashMap<String, String> {
        env::codex_home().map(|home| rollout::thread_names(&home, "")).unwrap_or_default()
    }

    fn usage_facts(&self) -> &'static ClientFacts {
        &usage::FACTS
    }
}

static SPEC: AppSpec = AppSpec {
    program: PROGRAM,
    resume_argument: "resume",
    session_variable: env::SESSION_ID,
    base_url_variable: None,
    config_variable: env::CODEX_HOME,
    secret_variables: &[env::KEY],
    login_variable: None,
    fork_variables: &["CODEX_SQLITE_HOME", "TMPDIR"],
    shares_process: true,
    defers_compaction: false,
    summary_sizes: SummarySizes {
        output_tokens: 3_300,
        compacted_tokens: 4_500,
        reread_tokens: 16_000,
        carried_share: 0.023,
    },
    mcp: MetaKeys {
        always_load: None,
        caller: Caller::Named { session: "sessionId", thread: "threadId" },
    },
};

const PROGRAM: &str = "codex";
