//! Codex as a program: launch, settings, hooks, rollouts and forks.

use std::ffi::OsString;
use std::io::{self, BufRead};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use client::fork::{ForkError, ForkSpec, Imitation};
use client::install::{InstallEdits, ReadOriginal};
use client::start::{Intent, Setup};
use client::transcript::Transcript;
use client::{AppSpec, ClientApp, Hook};
use config::{Paths, Settings, Upstream};
use control::handoff::Variables;
use conversation::{Dialect, History, RequestInfo};
use engine::handoff::Work;
use futures_util::future::LocalBoxFuture;
use http::HeaderMap;
use serde_json::Value;

use crate::Responses;

pub struct Codex;

impl ClientApp for Codex {
    fn spec(&self) -> &'static AppSpec {
        &SPEC
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &Responses
    }

    fn intent(&self, _: &[OsString]) -> Intent {
        Intent::Session
    }

    fn read_setup(&self, _: &Path, _: &[OsString]) -> anyhow::Result<Box<dyn Setup>> {
        anyhow::bail!(UNSUPPORTED)
    }

    fn compact_transcript(
        &self,
        _: &Paths,
        _: SocketAddr,
        _: &str,
        _: &Path,
    ) -> anyhow::Result<()> {
        anyhow::bail!(UNSUPPORTED)
    }

    fn sweep(&self, _: &Paths) {}

    fn install_edits(
        &self,
        _: &Paths,
        _: &Settings,
        _: &Path,
        _: ReadOriginal<'_>,
    ) -> anyhow::Result<InstallEdits> {
        anyhow::bail!(UNSUPPORTED)
    }

    fn read_hook(&self, _: &[u8]) -> Option<Box<dyn Hook>> {
        None
    }

    fn run_swap_task(
        &self,
        _: control::swap::Request,
    ) -> LocalBoxFuture<'static, anyhow::Result<String>> {
        Box::pin(async { anyhow::bail!(UNSUPPORTED) })
    }

    fn transcript_folder(&self) -> Option<PathBuf> {
        None
    }

    fn read_transcript(&self, _: &mut dyn BufRead) -> io::Result<Transcript> {
        Err(io::Error::other(UNSUPPORTED))
    }

    fn read_work(&self, _: &Path, _: &dyn Fn(Work) -> bool) -> io::Result<Work> {
        Err(io::Error::other(UNSUPPORTED))
    }

    fn imitate(&self, _: &HeaderMap, _: &History, _: &RequestInfo) -> Imitation {
        Imitation { settings: Value::Null, credential: Default::default() }
    }

    fn fork_routing(
        &self,
        _: &Paths,
        _: SocketAddr,
        _: &Upstream,
        _: &Value,
    ) -> anyhow::Result<Variables> {
        anyhow::bail!(UNSUPPORTED)
    }

    fn fork_command(&self, _: &ForkSpec<'_>) -> Command {
        Command::new(SPEC.program)
    }

    fn read_fork(&self, _: &Output) -> Result<String, ForkError> {
        Err(ForkError::Unusable(UNSUPPORTED))
    }
}

static SPEC: AppSpec = AppSpec {
    program: "codex",
    api_host: "api.openai.com",
    session_variable: "CODEX_THREAD_ID",
    base_url_variable: "OPENAI_BASE_URL",
    config_variable: "CODEX_HOME",
    login_variable: "CODEX_ACCESS_TOKEN",
    fork_variables: &[],
    mcp_always_load: "",
    mcp_call_id: "callId",
};

const UNSUPPORTED: &str = "pauseless only relays Codex's requests so far";
