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
mod server;
pub mod setup;
mod swap;
mod thread;
pub mod toml;
mod trial;

use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use client::fork::{ForkError, ForkSpec, Imitation};
use client::install::Installer;
use client::mcp::{Caller, MetaKeys};
use client::start::{Intent, Setup};
use client::transcript::Transcript;
use client::trial::Trial;
use client::{AppSpec, ClientApp, Hook};
use config::Paths;
use conversation::{Dialect, History, RequestInfo};
use engine::handoff::Work;
use futures_util::future::LocalBoxFuture;
use http::HeaderMap;

use crate::Responses;

pub struct Codex;

impl ClientApp for Codex {
    fn spec(&self) -> &'static AppSpec {
        &SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &Responses
    }

    fn overflow(&self) -> &'static dyn client::overflow::Adapter {
        &crate::api::ToApiKey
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

    fn installer(&self) -> &'static dyn Installer {
        &install::Files
    }

    fn trial(&self) -> &'static dyn Trial {
        &trial::Served
    }

    fn respell(&self, text: &str) -> String {
        commands::respell(text)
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

    fn history_files(&self, transcript: &Path) -> Vec<PathBuf> {
        rollout::history(transcript)
    }

    fn read_transcript(&self, text: &mut dyn BufRead) -> io::Result<Transcript> {
        rollout::read(text)
    }

    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work> {
        rollout::read_work(transcript, is_enough)
    }

    fn imitate(&self, headers: &HeaderMap, history: &History, _: &RequestInfo) -> Imitation {
        fork::imitate(headers, history)
    }

    fn fork_command(&self, fork: &ForkSpec) -> Result<Command, ForkError> {
        fork::command(fork)
    }

    fn read_fork(&self, output: &Output) -> Result<String, ForkError> {
        fork::read(output)
    }
}

static SPEC: AppSpec = AppSpec {
    program: PROGRAM,
    resume_argument: "resume",
    api_host: "api.openai.com",
    session_variable: env::SESSION_ID,
    base_url_variable: None,
    config_variable: env::CODEX_HOME,
    secret_variables: &[env::KEY],
    login_variable: None,
    fork_variables: &["CODEX_SQLITE_HOME", "TMPDIR"],
    shares_process: true,
    defers_compaction: false,
    mcp: MetaKeys {
        always_load: None,
        caller: Caller::Named { session: "sessionId", thread: "threadId" },
    },
};

const PROGRAM: &str = "codex";
