//! A fork of a thread in Codex itself, for a handoff.
//!
//! An ephemeral fork has its parent's history and cache key, and Codex appends whatever differs.
//! So the fork loads none of the user's settings, hooks, plugins or MCP servers. None of them runs
//! a second time, and none can give it another host than the session had.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use client::fork::{DENY, ForkError, ForkSpec, Imitation};
use config::routes;
use control::handoff::Secrets;
use conversation::History;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::route::{self, BASE_URL};
use super::setup::hooks::Handler;
use super::setup::{COMMAND_LINE, CONFIG_FILE, SIGN_IN_SETTINGS};
use super::{PROGRAM, additions, env, login, toml};
use crate::api::{OWN_FORK, headers};

/// How the session's last request was made. The cache serves only a request that is made alike.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct RequestSettings {
    model: String,
    /// The settings that give the request's other fields.
    settings: Map<String, Value>,
    /// A digest of its ChatGPT account, or of its key.
    signer: String,
    is_login: bool,
}

pub fn imitate(headers: &HeaderMap, history: &History) -> Imitation {
    let request = history.request();
    let settings = CACHED_FIELDS.into_iter().filter_map(|(setting, object, field)| {
        let value = match object {
            Some(object) => request.object(object)?.text(field),
            None => request.text(field),
        };
        Some((setting.to_owned(), value?.into()))
    });
    let account = headers.get(headers::ACCOUNT_ID).and_then(|id| id.to_str().ok());
    let key = headers::bearer(headers).filter(|_| account.is_none());
    let settings = RequestSettings {
        model: history.model().into_owned(),
        settings: settings.collect(),
        signer: routes::name(account.or(key).unwrap_or_default().as_bytes()),
        is_login: account.is_some(),
    };
    // No variable takes a login, which Codex renews in its own store.
    let credential = Secrets(key.map(|key| (env::KEY.into(), key.into())).into_iter().collect());
    Imitation { settings: json!(settings), credential }
}

pub fn command(fork: &ForkSpec) -> Result<Command, ForkError> {
    let request = RequestSettings::deserialize(&fork.settings).unwrap_or_default();
    let folder = |name| fork.variables.get(name).map(PathBuf::from);
    let home = folder(env::CODEX_HOME).or_else(|| Some(folder("HOME")?.join(".codex")));
    let home = home.unwrap_or_default();
    if !fork.secrets.has_credential() {
        // Without the file, a login is in the keychain, and cannot be compared.
        let stored = login::Stored::read(&home);
        let is_same = stored.map_or(request.is_login, |stored| {
            stored.signer().is_some_and(|it| routes::name(it.as_bytes()) == request.signer)
        });
        if !is_same {
            return Err(ForkError::SignIn("Codex has not stored the session's credential".into()));
        }
    }
    // An update may have removed the session's version.
    let own = fork.executable.as_deref().filter(|path| path.ends_with(PROGRAM) && path.exists());
    let mut command = Command::new(own.unwrap_or(PROGRAM.as_ref()));
    command.current_dir(&fork.folder).env_clear().envs(&fork.variables).envs(&fork.secrets.0);
    // Codex needs these to renew a login.
    command.envs(fork.upstream.proxy.iter().map(|proxy| (env::HTTPS_PROXY[1], proxy)));
    command.envs(fork.upstream.extra_ca.iter().map(|path| (env::CA_CERTS[0], path)));
    command.env(env::NO_PROXY[1], fork.gateway.ip().to_string());
    command.args(options(fork, &request, &home)?).arg("exec").args(OPTIONS);
    command.arg(format!("--model={}", fork.model.as_ref().unwrap_or(&request.model)));
    command.arg(format!("--thread-source={OWN_FORK}{}", fork.id));
    command.args(["fork", "--", &fork.session, "-"]);
    Ok(command)
}

fn options(fork: &ForkSpec, request: &RequestSettings, home: &Path) -> anyhow::Result<Vec<String>> {
    let route = routes::save(&fork.paths, &fork.upstream)?;
    let deny = Handler { command: DENY.into(), ..Handler::default() };
    let deny = additions::OurHook::new("PreToolUse", deny);
    let trust_key = deny.trust_key(COMMAND_LINE.as_ref(), 0);
    let mut settings = Map::new();
    settings.insert(BASE_URL.into(), route::base_url(fork.gateway, Some(&route)).into());
    settings.insert(
        "hooks".into(),
        json!({ deny.event: [deny.group], "state": { trust_key: deny.trust } }),
    );
    // The API itself runs a web search, and no hook would see it.
    settings.insert("web_search".into(), "disabled".into());
    settings.insert("approval_policy".into(), "never".into());
    settings.insert("analytics.enabled".into(), false.into());
    settings.extend(FEATURES_OFF.map(|feature| (format!("features.{feature}"), false.into())));
    let users = toml::read(&home.join(CONFIG_FILE))?;
    let kept = SIGN_IN_SETTINGS.into_iter().chain(KEPT_SETTINGS);
    settings.extend(kept.filter_map(|name| Some((name.to_owned(), users.get(name)?.clone()))));
    if fork.model.is_none() {
        settings.extend(request.settings.clone());
    }
    let options = settings.iter().map(|(key, value)| toml::option(key, value));
    Ok(options.collect::<anyhow::Result<Vec<_>>>()?.concat())
}

pub fn read(output: &Output) -> Result<String, ForkError> {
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
/// Those of the user's by which Codex finds the thread, and knows how much its model takes.
const KEPT_SETTINGS: [&str; 3] = ["sqlite_home", "model_catalog_json", "model_context_window"];
/// Without the first, no script runs. A goal would keep the turn going.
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
