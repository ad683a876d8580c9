//! A fork of a session in Claude Code itself, for a handoff.
//!
//! The transcript holds the session's tools and system prompt, and the client sends those again.
//! So the fork loads none of the user's settings, hooks, plugins or MCP servers. None of them runs
//! a second time, and none can give it another key or another host than the session had.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use client::fork::{DENY, ForkError, ForkSpec, Forker, RequestTemplate};
use config::routes;
use control::handoff::{Secrets, Variables};
use conversation::{History, RequestInfo};
use engine::handoff::Work;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::transcript;
use super::{PROGRAM, env, environment};
use crate::api::headers;

pub struct Forks;

impl Forker for Forks {
    fn template(
        &self,
        headers: &HeaderMap,
        history: &History,
        info: &RequestInfo,
    ) -> RequestTemplate {
        template(headers, history, info)
    }

    fn command(&self, fork: &ForkSpec) -> Result<Command, ForkError> {
        Ok(command(fork)?)
    }

    fn chosen_model<'a>(&self, settings: &'a config::handoff::Handoff) -> Option<&'a str> {
        settings.model.as_deref()
    }

    fn read_answer(&self, output: &Output) -> Result<String, ForkError> {
        read(output)
    }

    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work> {
        transcript::read_work(transcript, is_enough)
    }

    fn find_moved_transcript(&self, transcript: &Path) -> Option<PathBuf> {
        transcript::find_moved(transcript)
    }
}

/// How the session's last request was made. The cache serves only a request that is made alike.
#[derive(Default, Deserialize, Serialize)]
struct RequestSettings {
    /// The model's name in the form that `--model` takes.
    model: String,
    betas: String,
    /// The client took the gateway for Anthropic itself, and so laid out its system prompt for a
    /// cache that all users share.
    intercepted: bool,
    /// The tools had `eager_input_streaming`. An account's feature flags can turn that on, and the
    /// fork fetches none.
    #[serde(default)]
    streams_tool_input: bool,
    /// The fields among [`CACHED_FIELDS`] that the request had.
    fields: Map<String, Value>,
}

impl RequestSettings {
    fn read(stored: &Value) -> Self {
        Self::deserialize(stored).unwrap_or_default()
    }
}

fn template(headers: &HeaderMap, history: &History, info: &RequestInfo) -> RequestTemplate {
    let request = history.request();
    let field = |name: &str| Some((name.into(), request.field(name)?.parse().ok()?));
    let window = if info.long_context { "[1m]" } else { "" };
    let system = request.field("system").and_then(wire::json::objects).unwrap_or_default();
    let mut markers = system.iter().filter_map(|block| block.object("cache_control"));
    let tools = request.field("tools").and_then(wire::json::objects).unwrap_or_default();
    let settings = RequestSettings {
        streams_tool_input: tools.iter().any(|tool| tool.get("eager_input_streaming").is_some()),
        intercepted: markers.any(|marker| marker.get("scope").is_some()),
        model: format!("{}{window}", history.model()),
        betas: headers::betas(headers).collect::<Vec<_>>().join(","),
        fields: CACHED_FIELDS.into_iter().filter_map(field).collect(),
    };

    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let mut credential = Secrets::default();
    if let Some(key) = header(headers::API_KEY) {
        credential.0.insert(env::KEY.into(), key.into());
    }
    if let Some(token) = header("authorization").and_then(|value| value.strip_prefix("Bearer ")) {
        credential.0.insert(if info.login { env::LOGIN } else { env::TOKEN }.into(), token.into());
    }
    RequestTemplate { settings: json!(settings), credential }
}

/// The client lays its requests out by where it takes them to be going.
fn routing(fork: &ForkSpec, request: &RequestSettings) -> anyhow::Result<Variables> {
    let (paths, gateway, upstream) = (&fork.paths, fork.gateway, &*fork.upstream);
    let route = routes::save(paths, upstream)?;
    let extra_ca = upstream.extra_ca.as_deref().and_then(Path::to_str);
    let routing = if request.intercepted {
        let bundle = environment::trust_authority(paths, extra_ca)?;
        vec![
            (env::HTTPS_PROXY[0], Some(routes::proxy_url(gateway, Some(&route)))),
            (env::EXTRA_CA_CERTS, Some(bundle.display().to_string())),
        ]
    } else {
        vec![
            (env::BASE_URL, Some(routes::base_url(gateway, Some(&route)))),
            // The client needs these to renew a login.
            (env::HTTPS_PROXY[0], upstream.proxy.clone()),
            (env::NO_PROXY[0], Some(gateway.ip().to_string())),
            (env::EXTRA_CA_CERTS, extra_ca.map(str::to_owned)),
        ]
    };
    let routing = routing.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
    Ok(routing.collect())
}

fn command(fork: &ForkSpec) -> anyhow::Result<Command> {
    let request = RequestSettings::read(&fork.settings);
    // An update may have removed the session's version.
    let own = fork.executable.as_deref().filter(|path| is_client(path) && path.exists());
    let mut command = Command::new(own.unwrap_or(PROGRAM.as_ref()));
    command.current_dir(&fork.folder).env_clear().envs(&fork.variables).envs(&fork.secrets.0);
    command.envs(routing(fork, &request)?).envs(QUIET);
    if !fork.variables.contains_key(env::TOOL_SEARCH) {
        command.env(env::TOOL_SEARCH, "true");
    }
    if fork.model.is_none() {
        if request.streams_tool_input {
            command.env(env::TOOL_STREAMING, "1");
        }
        command.env("ANTHROPIC_BETAS", &request.betas);
        command.env("CLAUDE_CODE_EXTRA_BODY", json!(request.fields).to_string());
        if !request.fields.contains_key("thinking") {
            command.env("MAX_THINKING_TOKENS", "0");
        }
    }
    // Taking the tools away would miss the cache. `dontAsk` alone would let reads through.
    let deny = json!({ "type": "command", "command": DENY });
    let settings = json!({ "hooks": { "PreToolUse": [{ "hooks": [deny] }] } });
    command.arg("--resume").arg(&fork.transcript).args([
        "--fork-session",
        "--session-id",
        &fork.id,
    ]);
    command.arg(format!("--model={}", fork.model.as_ref().unwrap_or(&request.model)));
    command.arg(format!("--settings={settings}")).args(OPTIONS);
    Ok(command)
}

/// Whether the executable is the client itself, and not an interpreter that runs it. The client's
/// own installer keeps it as claude/versions/NUMBER.
fn is_client(executable: &Path) -> bool {
    executable.file_stem().is_some_and(|name| name == PROGRAM)
        || executable.parent().is_some_and(|folder| folder.ends_with("claude/versions"))
}

fn read(output: &Output) -> Result<String, ForkError> {
    let mut lines = output.stdout.rsplit(|byte| *byte == b'\n');
    let end = lines.find_map(|line| serde_json::from_slice::<Ending>(line).ok());
    let end = end.ok_or(ForkError::Crashed)?;
    let text = end.result.unwrap_or_else(|| end.errors.join("; "));
    let asks_for_login = text.lines().next().is_some_and(|line| line.contains("/login"));
    match end.stop_reason.as_deref() {
        Some("refusal") => Err(ForkError::Unusable("the model refused")),
        Some("tool_use") => Err(ForkError::Unusable("the model kept calling tools")),
        Some("max_tokens") => Err(ForkError::Unusable("the reply was cut off")),
        _ if !end.is_error => Ok(text),
        _ if end.api_error_status == Some(401) || asks_for_login => Err(ForkError::SignIn(text)),
        _ => Err(ForkError::Failed(text)),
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

const CACHED_FIELDS: [&str; 3] = ["thinking", "output_config", "speed"];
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
    // The fork retries little, because the handoff job tries again later and other jobs wait behind
    // it.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
];
