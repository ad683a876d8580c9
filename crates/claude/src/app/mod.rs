//! Claude Code as a program: launch, settings, hooks, transcripts and forks.

mod additions;
mod bypass;
pub mod env;
mod environment;
mod fork;
mod hook;
mod install;
mod launch;
mod release;
mod settings_file;
mod setup;
mod slash;
mod swap;
mod transcript;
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

use crate::Messages;

pub struct ClaudeCode;

impl ClientApp for ClaudeCode {
    fn spec(&self) -> &'static AppSpec {
        &SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &Messages
    }

    fn overflow(&self) -> &'static dyn client::overflow::Adapter {
        &crate::secondary::ToProvider
    }

    fn intent(&self, args: &[OsString]) -> Intent {
        launch::intent(args)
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
        settings_file::sweep(paths);
    }

    fn installer(&self) -> &'static dyn Installer {
        &install::Files
    }

    fn trial(&self) -> &'static dyn Trial {
        &trial::Headless
    }

    fn read_hook(&self, input: &[u8]) -> Option<Box<dyn Hook>> {
        Some(Box::new(hook::ClaudeHook(serde_json::from_slice(input).ok()?)))
    }

    fn read_status_input(&self, input: &[u8]) -> Option<String> {
        hook::read_status_input(input)
    }

    fn run_swap_task(
        &self,
        request: control::swap::Request,
    ) -> LocalBoxFuture<'static, anyhow::Result<String>> {
        Box::pin(swap::run(request))
    }

    fn transcript_folders(&self) -> Vec<PathBuf> {
        setup::config_dir().map(|folder| folder.join("projects")).into_iter().collect()
    }

    fn find_moved_transcript(&self, transcript: &Path) -> Option<PathBuf> {
        transcript::find_moved(transcript)
    }

    fn read_transcript(&self, text: &mut dyn BufRead) -> io::Result<Transcript> {
        transcript::read(text)
    }

    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work> {
        transcript::read_work(transcript, is_enough)
    }

    fn imitate(&self, headers: &HeaderMap, history: &History, info: &RequestInfo) -> Imitation {
        fork::imitate(headers, history, info)
    }

    fn fork_command(&self, fork: &ForkSpec) -> Result<Command, ForkError> {
        Ok(fork::command(fork)?)
    }

    fn read_fork(&self, output: &Output) -> Result<String, ForkError> {
        fork::read(output)
    }
}

static SPEC: AppSpec = AppSpec {
    program: PROGRAM,
    resume_argument: "--resume",
    api_host: API_HOST,
    session_variable: env::SESSION_ID,
    base_url_variable: Some(env::BASE_URL),
    config_variable: env::CLAUDE_CONFIG_DIR,
    secret_variables: &[env::KEY, env::TOKEN, env::LOGIN, env::CUSTOM_HEADERS],
    login_variable: Some(env::LOGIN),
    fork_variables: &[
        env::TOOL_SEARCH,
        env::TOOL_STREAMING,
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    ],
    shares_process: false,
    defers_compaction: true,
    mcp: MetaKeys {
        always_load: Some("anthropic/alwaysLoad"),
        caller: Caller::CallId("claudecode/toolUseId"),
    },
};

const PROGRAM: &str = "claude";
pub const API_HOST: &str = "api.anthropic.com";
