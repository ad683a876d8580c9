//! Claude Code as a program: launch, settings, hooks, transcripts and forks.

mod additions;
mod bypass;
pub mod env;
mod environment;
mod fork;
mod generated;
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
mod usage;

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
use engine::cost::ClientLimits;
use engine::cost::SummarySizes;
use engine::usage::ClientFacts;
use futures_util::future::LocalBoxFuture;

use crate::api::ClaudeDialect;

pub struct ClaudeCode;

impl ClientApp for ClaudeCode {
    fn spec(&self) -> &'static AppSpec {
        &SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &ClaudeDialect
    }

    fn overflow(&self) -> Result<&'static dyn Adapter, Unsupported> {
        Ok(&crate::secondary::ToProvider)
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

    fn compaction_cap(&self, limits: &ClientLimits, model: &str, window: u64) -> Option<u64> {
        setup::limits::cap(limits, model, window, self.dialect().spec().reserve_tokens)
    }

    fn sweep(&self, paths: &Paths) {
        settings_file::sweep(paths);
    }

    fn installer(&self) -> Result<&'static dyn Installer, Unsupported> {
        Ok(&install::Files)
    }

    fn trial(&self) -> Result<&'static dyn Trial, Unsupported> {
        Ok(&trial::Headless)
    }

    fn forker(&self) -> Result<&'static dyn Forker, Unsupported> {
        Ok(&fork::Forks)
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

    fn read_transcript(&self, text: &mut dyn BufRead) -> io::Result<Transcript> {
        transcript::read(text)
    }

    fn read_usage(&self, text: &mut dyn BufRead) -> io::Result<UsageLog> {
        usage::read(text)
    }

    fn usage_facts(&self) -> &'static ClientFacts {
        &usage::FACTS
    }
}

static SPEC: AppSpec = AppSpec {
    program: PROGRAM,
    resume_argument: "--resume",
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
    summary_sizes: SummarySizes::TYPICAL,
    mcp: MetaKeys {
        always_load: Some("anthropic/alwaysLoad"),
        caller: Caller::CallId("claudecode/toolUseId"),
    },
};

const PROGRAM: &str = "claude";
pub const API_HOST: &str = "api.anthropic.com";
