//! The writer: a fork of the session, in the client itself, that is asked for the handoff.
//!
//! The transcript holds the session's tools and system prompt, and the client sends those again.
//! So the fork loads none of the user's settings, hooks, plugins or MCP servers. None of them runs
//! a second time, and none can give it another key or another host than the session had.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use config::env;
use control::handoff::{Secrets, Variables};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use crate::{ClientProcess, Draft, mask};

pub struct Fork<'a> {
    /// The fork's own session id.
    pub id: &'a str,
    pub transcript: &'a Path,
    pub folder: &'a Path,
    pub client: Option<&'a ClientProcess>,
    /// They lead it to the gateway, on the session's route.
    pub variables: Variables,
    /// Without a credential here, the client uses the login that it has stored.
    pub secrets: &'a Secrets,
    pub settings: &'a RequestSettings,
    /// In place of the session's own.
    pub model: Option<&'a str>,
}

/// How the session's last request was made. The cache serves only a request that is made alike.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct RequestSettings {
    /// As `--model` takes it.
    pub model: String,
    pub betas: String,
    /// The client took the gateway for Anthropic itself, and so laid out its system prompt for a
    /// cache that all users share.
    pub intercepted: bool,
    /// Those of [`CACHED_FIELDS`] that it had.
    pub fields: Map<String, Value>,
}

pub const CACHED_FIELDS: [&str; 3] = ["thinking", "output_config", "speed"];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the sign-in was refused: {0}")]
    SignIn(String),
    /// Trying again would change nothing, and might cost again.
    #[error("{0}")]
    Final(String),
    #[error("{0}")]
    Other(String),
}

impl Fork<'_> {
    pub async fn write(&self) -> Result<Draft, Failure> {
        let mut command = self.command();
        let prompt = include_str!("instructions.md");
        let output = host::program::output(&mut command, prompt.as_bytes(), LIMIT).await;
        self.read(&output.map_err(|error| {
            Failure::Other(match error.kind() {
                io::ErrorKind::NotFound => "`claude` is not on the session's PATH".into(),
                _ => format!("cannot run `claude`: {error}"),
            })
        })?)
    }

    fn command(&self) -> Command {
        // An update may have removed the session's version.
        let own = self.client.and_then(|client| client.program.clone()).filter(|it| it.exists());
        let mut command = Command::new(own.unwrap_or(PathBuf::from("claude")));
        command.current_dir(self.folder).env_clear().envs(&self.variables).envs(&self.secrets.0);
        command.envs(QUIET);
        if !self.variables.contains_key(env::TOOL_SEARCH) {
            command.env(env::TOOL_SEARCH, "true");
        }
        if self.model.is_none() {
            command.env("ANTHROPIC_BETAS", &self.settings.betas);
            command.env("CLAUDE_CODE_EXTRA_BODY", json!(self.settings.fields).to_string());
            if !self.settings.fields.contains_key("thinking") {
                command.env("MAX_THINKING_TOKENS", "0");
            }
        }
        // Taking the tools away would miss the cache. `dontAsk` alone would let reads through.
        let deny = json!({ "type": "command", "command": DENY });
        let settings = json!({ "hooks": { "PreToolUse": [{ "hooks": [deny] }] } });
        command.arg("--resume").arg(self.transcript).args([
            "--fork-session",
            "--session-id",
            self.id,
        ]);
        command.arg(format!("--model={}", self.model.unwrap_or(&self.settings.model)));
        command.arg(format!("--settings={settings}")).args(OPTIONS);
        command
    }

    fn read(&self, output: &Output) -> Result<Draft, Failure> {
        let hide = |text: &str| {
            let secrets = self.secrets.0.values().filter(|it| it.len() >= MIN_SECRET_BYTES);
            secrets.fold(text.to_owned(), |text, secret| text.replace(secret, mask::MASKED))
        };
        let mut lines = output.stdout.rsplit(|byte| *byte == b'\n');
        let Some(end) = lines.find_map(|line| serde_json::from_slice::<Ending>(line).ok()) else {
            return Err(Failure::Other(format!(
                "`claude` failed: {}",
                hide(&mask::complaint(output))
            )));
        };
        let text = hide(&end.result.unwrap_or_else(|| end.errors.join("; ")));
        match end.stop_reason.as_deref() {
            Some("refusal") => Err(Failure::Final("the model refused".into())),
            Some("tool_use") => Err(Failure::Final("the model kept calling tools".into())),
            Some("max_tokens") => Err(Failure::Final("the reply was cut off".into())),
            _ if end.is_error => {
                let reason = mask(&text).lines().next().unwrap_or("`claude` failed").to_owned();
                match end.api_error_status == Some(401) || reason.contains("/login") {
                    true => Err(Failure::SignIn(reason)),
                    false => Err(Failure::Other(reason)),
                }
            }
            _ => Draft::read(&text).ok_or(Failure::Final("the reply held no handoff".into())),
        }
    }
}

/// What the client prints last.
#[derive(Deserialize)]
struct Ending {
    is_error: bool,
    result: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
    stop_reason: Option<String>,
    api_error_status: Option<u16>,
}

const OPTIONS: [&str; 7] = [
    "--print",
    "--output-format=json",
    "--no-session-persistence",
    "--setting-sources=",
    "--strict-mcp-config",
    "--permission-mode=dontAsk",
    "--max-turns=3",
];
const QUIET: [(&str, &str); 3] = [
    (env::HINT_HEADERS, "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // The job tries again later, and others wait behind it now.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
];
const DENY: &str = "echo 'No tool can be used now. Reply with the handoff, as text.' >&2; exit 2";
const LIMIT: Duration = Duration::from_secs(15 * 60);
const MIN_SECRET_BYTES: usize = 8;
