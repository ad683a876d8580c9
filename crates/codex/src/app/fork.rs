//! A fork of a thread in Codex itself, for a handoff.
//!
//! An ephemeral fork has its parent's history and cache key, and Codex appends whatever differs.
//! So the fork loads none of the user's settings, hooks, plugins or MCP servers. None of them runs
//! a second time, and none can give it another host than the session had.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use client::fork::{DENY, ForkError, ForkSpec, Forker, RequestTemplate};
use config::{Upstream, routes};
use conversation::{History, RequestInfo};
use engine::handoff::Work;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::credential::Credential;
use super::provider::{BASE_URL, OPENAI_BASE_URL, Provider, TABLES};
use super::rollout;
use super::route::Route;
use super::setup::hooks::Handler;
use super::setup::{COMMAND_LINE, SIGN_IN_SETTINGS, Setup};
use super::{PROGRAM, additions, env, launch, login, thread, toml};
use crate::api::{OWN_FORK, headers};

pub struct Forks;

impl Forker for Forks {
    fn template(&self, headers: &HeaderMap, history: &History, _: &RequestInfo) -> RequestTemplate {
        template(headers, history)
    }

    fn command(&self, fork: &ForkSpec) -> Result<Command, ForkError> {
        command(fork)
    }

    fn chosen_model<'a>(&self, settings: &'a config::handoff::Handoff) -> Option<&'a str> {
        settings.codex_model.as_deref()
    }

    fn read_answer(&self, output: &Output) -> Result<String, ForkError> {
        read(output)
    }

    fn read_work(&self, transcript: &Path, is_enough: &dyn Fn(Work) -> bool) -> io::Result<Work> {
        rollout::read_work(transcript, is_enough)
    }

    fn history_files(&self, transcript: &Path) -> Vec<PathBuf> {
        rollout::history(transcript)
    }
}

/// How the session's last request was made. The cache serves only a request that is made alike.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct RequestSettings {
    model: String,
    /// The settings that give the request's other fields.
    settings: Map<String, Value>,
    /// A digest of the request's ChatGPT account, or of its key.
    signer: String,
    is_login: bool,
    /// A digest of the headers that the user has added.
    added_headers: String,
}

fn template(headers: &HeaderMap, history: &History) -> RequestTemplate {
    let request = history.request();
    let settings = CACHED_FIELDS.into_iter().filter_map(|(setting, object, field)| {
        let value = match object {
            Some(object) => request.object(object)?.text(field),
            None => request.text(field),
        };
        Some((setting.to_owned(), value?.into()))
    });
    let account = headers.get(headers::ACCOUNT_ID).and_then(|id| id.to_str().ok());
    let credential = Credential::of_request(headers);
    let settings = RequestSettings {
        model: history.model().into_owned(),
        settings: settings.collect(),
        signer: routes::name(account.or(credential.key.as_deref()).unwrap_or_default().as_bytes()),
        is_login: account.is_some(),
        added_headers: credential.headers_digest(),
    };
    // No variable takes a login, which Codex renews in its own store.
    RequestTemplate { settings: json!(settings), credential: credential.to_secrets() }
}

fn command(fork: &ForkSpec) -> Result<Command, ForkError> {
    let request = RequestSettings::deserialize(&fork.settings).unwrap_or_default();
    let folder = |name| fork.variables.get(name).map(PathBuf::from);
    let home = folder(env::CODEX_HOME).or_else(|| Some(folder("HOME")?.join(".codex")));
    let (home, rollout) = (home.unwrap_or_default(), Some(&*fork.transcript));
    let setup = thread::setup(&fork.paths, home, &fork.folder, &fork.session, rollout)?;
    let provider = launch::provider(&setup)?;
    let credential = credential(fork, &request, &setup, &provider).ok_or_else(|| {
        ForkError::SignIn(
            "Codex has not stored the session's credential: resume the session".into(),
        )
    })?;
    let key = credential.key.as_ref().filter(|key| !key.is_empty());
    // An update may have removed the session's version.
    let own = fork.executable.as_deref().filter(|path| path.ends_with(PROGRAM) && path.exists());
    let mut command = Command::new(own.unwrap_or(PROGRAM.as_ref()));
    command.current_dir(&fork.folder).env_clear().envs(&fork.variables);
    command.envs(key.map(|key| (env::KEY, key)));
    // Codex needs these to renew a login.
    command.envs(fork.upstream.proxy.iter().map(|proxy| (env::HTTPS_PROXY[1], proxy)));
    command.envs(fork.upstream.extra_ca.iter().map(|path| (env::CA_CERTS[0], path)));
    command.env(env::NO_PROXY[1], fork.gateway.ip().to_string());
    let mut settings = settings(fork, &request, &setup);
    if provider == Provider::OpenAi {
        settings[OPENAI_BASE_URL] = base_url(fork, &Value::Null)?.into();
    } else {
        let mut table = provider_table(fork, &provider.table(&setup))?;
        table["requires_openai_auth"] = credential.key.is_none().into();
        if key.is_some() {
            table["env_key"] = env::KEY.into();
        }
        for (number, (name, value)) in credential.headers.iter().enumerate() {
            let variable = format!("{HEADER_VARIABLE}{number}");
            command.env(&variable, value);
            table["env_http_headers"][name] = variable.into();
        }
        (settings["model_provider"], settings[TABLES]) =
            (PROVIDER.into(), json!({ PROVIDER: table }));
    }
    command.args(toml::options(&settings)?).arg("exec").args(OPTIONS);
    command.arg(format!("--model={}", fork.model.as_ref().unwrap_or(&request.model)));
    command.arg(format!("--thread-source={OWN_FORK}{}", fork.id));
    command.args(["fork", "--", &fork.session, "-"]);
    Ok(command)
}

/// Finds the session's credential, in memory or else in Codex's settings. If the result has no key,
/// Codex uses its stored credential, which has then been checked to be the session's.
fn credential(
    fork: &ForkSpec,
    request: &RequestSettings,
    setup: &Setup,
    provider: &Provider,
) -> Option<Credential> {
    let is_signer = |text: &str| routes::name(text.as_bytes()) == request.signer;
    let mut credential = Credential::of_secrets(&fork.secrets);
    if *provider == Provider::OpenAi {
        credential.key.take_if(|key| key.is_empty());
    } else {
        let configured = Credential::of_provider(&provider.table(setup), setup);
        credential.key = credential.key.or(configured.key.filter(|key| is_signer(key)));
        if credential.headers.is_empty() && !request.added_headers.is_empty() {
            credential.headers = configured.headers;
            (credential.headers_digest() == request.added_headers).then_some(())?;
        }
    }
    // Without `auth.json`, a login is in the keychain and cannot be compared.
    let is_stored = || {
        let stored = login::Stored::read(&setup.home);
        provider.uses_openai_login(setup)
            && stored.map_or(request.is_login, |stored| stored.signer().is_some_and(is_signer))
    };
    (credential.key.is_some() || is_stored()).then_some(credential)
}

/// Builds a provider that is called in the same way as the session's, with nothing that could be a
/// secret, since any user of the computer can read a command line.
fn provider_table(fork: &ForkSpec, sessions: &Value) -> anyhow::Result<Value> {
    let mut table =
        json!({ "name": PROVIDER, BASE_URL: base_url(fork, &sessions["query_params"])? });
    for name in KEPT_PROVIDER_FIELDS.into_iter().filter(|name| !sessions[name].is_null()) {
        table[name] = sessions[name].clone();
    }
    Ok(table)
}

/// The gateway, on a route to the session's upstream that adds the provider's query.
fn base_url(fork: &ForkSpec, query: &Value) -> anyhow::Result<String> {
    let mut upstream = Upstream::clone(&fork.upstream);
    if let Some(query) = query.as_object().filter(|query| !query.is_empty()) {
        let pairs =
            query.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
        upstream.url.set_query(Some(&pairs.collect::<Vec<_>>().join("&")));
        (upstream.openai_url, upstream.chatgpt_url) = (upstream.url.clone(), upstream.url.clone());
    }
    let id = routes::save(&fork.paths, &upstream)?;
    Ok(Route::fixed(upstream).base_url(fork.gateway, Some(&id)))
}

fn settings(fork: &ForkSpec, request: &RequestSettings, setup: &Setup) -> Value {
    let deny = Handler { command: DENY.into(), ..Handler::default() };
    let deny = additions::OurHook::new("PreToolUse", deny);
    let trust_key = deny.trust_key(COMMAND_LINE.as_ref(), 0);
    let mut settings = Map::new();
    settings.insert(
        "hooks".into(),
        json!({ deny.event: [deny.group], "state": { trust_key: deny.trust } }),
    );
    // The API itself runs a web search, and no hook would see it.
    settings.insert("web_search".into(), "disabled".into());
    settings.insert("approval_policy".into(), "never".into());
    settings.insert("analytics.enabled".into(), false.into());
    settings.extend(FEATURES_OFF.map(|feature| (format!("features.{feature}"), false.into())));
    let kept = SIGN_IN_SETTINGS.into_iter().chain(KEPT_SETTINGS);
    let kept = kept.map(|name| (name.to_owned(), setup.merged(&format!("/{name}"))));
    settings.extend(kept.filter(|(_, value)| !value.is_null()));
    if fork.model.is_none() {
        settings.extend(request.settings.clone());
    }
    settings.into()
}

fn read(output: &Output) -> Result<String, ForkError> {
    let lines = output.stdout.split(|byte| *byte == b'\n');
    let events: Vec<Value> = lines.flat_map(serde_json::from_slice).collect();
    let end =
        events.iter().rfind(|it| it["type"] == "turn.completed" || it["type"] == "turn.failed");
    if let Some(error) = end.ok_or(ForkError::Crashed)?["error"]["message"].as_str() {
        // A refusal's body comes as it was sent.
        let body = serde_json::from_str::<Value>(error).unwrap_or_default();
        let words = body["error"]["message"].as_str().unwrap_or(error).to_owned();
        return Err(if SIGN_IN_WORDS.iter().any(|it| error.contains(it)) {
            ForkError::SignIn(words)
        } else if error.contains("max_output_tokens") {
            ForkError::Unusable("the reply was cut off")
        } else {
            ForkError::Failed(words)
        });
    }
    let mut items = events.iter().map(|event| &event["item"]);
    let answer = items.rfind(|item| item["type"] == "agent_message");
    Ok(answer.and_then(|item| item["text"].as_str()).unwrap_or_default().to_owned())
}

/// Each setting, with the object and the field of a request that it fills.
const CACHED_FIELDS: [(&str, Option<&str>, &str); 4] = [
    ("model_reasoning_effort", Some("reasoning"), "effort"),
    ("model_reasoning_summary", Some("reasoning"), "summary"),
    ("model_verbosity", Some("text"), "verbosity"),
    ("service_tier", None, "service_tier"),
];
/// The user's settings that the fork keeps, because Codex needs them to find the thread and to know
/// its model's window.
const KEPT_SETTINGS: [&str; 3] = ["sqlite_home", "model_catalog_json", "model_context_window"];
/// The id of the fork's provider, unless the session's is OpenAI's own.
const PROVIDER: &str = "pauseless";
/// The provider's fields that the fork keeps. Its `name` is among them, since that decides what a
/// request holds.
const KEPT_PROVIDER_FIELDS: [&str; 5] =
    ["name", "capabilities", "request_max_retries", "stream_max_retries", "stream_idle_timeout_ms"];
/// With a number after it, the variable that gives the fork one of its provider's headers.
const HEADER_VARIABLE: &str = "PAUSELESS_HEADER_";
/// The features that a fork runs without. With `code_mode_host` off no script runs, and a goal
/// would keep the turn going.
const FEATURES_OFF: [&str; 4] = ["code_mode_host", "goals", "plugins", "apps"];
const OPTIONS: [&str; 6] = [
    "--json",
    "--ephemeral",
    "--ignore-user-config",
    "--ignore-rules",
    "--skip-git-repo-check",
    "--sandbox=read-only",
];
const SIGN_IN_WORDS: [&str; 3] = ["401 Unauthorized", "sign in again", "Not logged in"];
