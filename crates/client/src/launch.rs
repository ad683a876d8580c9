//! The command that starts Claude Code through the gateway, changing none of the user's files.

use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::anyhow;
use config::{Paths, Settings, Upstream, env, routes};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::setup::{Setup, Source};
use crate::{additions, slash};

pub const PROGRAM: &str = "claude";

pub struct Launch {
    pub command: Command,
    /// The merged settings, which may hold the user's secrets, and so are no argument.
    _settings: NamedTempFile,
}

/// Why this client's requests would not, or must not, come to the gateway.
pub fn bypass(setup: &Setup) -> Option<String> {
    let is_set = |name: &&&str| setup.value(name).is_some_and(|value| env::is_true(&value));
    if let Some(name) = env::OTHER_PROVIDERS.iter().find(is_set) {
        return Some(format!(
            "{name} is set, so Claude Code bypasses the gateway and talks to that provider"
        ));
    }
    let from = |name| setup.variable(name).map(|(_, source)| source);
    if from(env::BASE_URL) == Some(Source::Managed) {
        return Some(format!("your organisation's settings fix {}", env::BASE_URL));
    }
    // Claude Code asks before it lets a folder say where the user's key goes. So must we.
    let mut routing = [env::HTTPS_PROXY, env::HTTP_PROXY, [env::BASE_URL, env::EXTRA_CA_CERTS]]
        .into_iter()
        .flatten();
    let name = routing
        .find(|name| from(name) == Some(Source::Project))
        .filter(|_| !setup.trusts_project())?;
    Some(format!(
        "this folder's settings set {name}, and you have not trusted it in Claude Code yet"
    ))
}

impl Launch {
    /// `gateway` is where the running gateway listens.
    pub fn new(
        paths: &Paths,
        settings: &Settings,
        setup: &Setup,
        gateway: SocketAddr,
    ) -> anyhow::Result<Self> {
        let program = control::daemon::program()?;
        let variables = variables(paths, settings, setup, gateway)?;
        let mut merged = Value::Object(setup.given.clone());
        additions::merge(&mut merged, additions::settings(&program)?);
        additions::merge(&mut merged, json!({ "env": variables }));
        if settings.compaction.status_line && setup.setting("statusLine").is_none() {
            merged["statusLine"] = additions::status_line(&program)?;
        }
        let mut file = tempfile::Builder::new().prefix("pauseless-").suffix(".json").tempfile()?;
        file.write_all(merged.to_string().as_bytes())?;

        let mut command = Command::new(PROGRAM);
        // Joined by `=`, since this option would take the user's prompt for a second value.
        command.arg(format!("--mcp-config={}", additions::mcp_servers(&program)));
        // On a full disk the session goes without slash commands.
        if let Ok(plugin) = slash::plugin(paths) {
            command.arg("--plugin-dir").arg(plugin);
        }
        command.arg("--settings").arg(file.path()).args(&setup.args);
        command.envs(variables.iter().filter_map(|(name, value)| Some((name, value.as_str()?))));
        Ok(Self { command, _settings: file })
    }
}

fn variables(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
) -> anyhow::Result<Map<String, Value>> {
    let mut variables = Map::new();
    let mut set = |name: &str, value: &str| variables.insert(name.to_owned(), value.into());
    set(env::BASE_URL, &base_url(paths, settings, setup, gateway)?);
    set(env::HINT_HEADERS, "1");
    if setup.value(env::TOOL_SEARCH).is_none() {
        set(env::TOOL_SEARCH, "true");
    }
    if std::env::var_os(env::HOME).is_some_and(|home| !home.is_empty()) {
        set(env::HOME, &paths.data.to_string_lossy());
    }
    let network = Upstream::default().with_environment(|name| setup.value(name));
    if network.proxy.is_some() && network.no_proxy.as_deref() != Some("*") {
        // The user's proxy cannot reach this machine's loopback. The gateway uses it in their stead.
        let direct: Vec<_> =
            network.no_proxy.into_iter().chain([gateway.ip().to_string()]).collect();
        env::NO_PROXY.iter().for_each(|name| _ = set(name, &direct.join(",")));
    }
    for (setting, name) in [
        ("idleCompaction", env::USER_IDLE_COMPACTION_OFF),
        ("autoCompactEnabled", env::USER_AUTO_COMPACT_OFF),
    ] {
        if setup.setting(setting) == Some(&Value::Bool(false)) && setup.value(name).is_none() {
            set(name, "1");
        }
    }
    Ok(variables)
}

/// The gateway's URL, with a route if this session reaches its upstream in a way of its own.
fn base_url(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
) -> anyhow::Result<String> {
    let mut upstream = settings.upstream.clone().with_environment(|name| setup.value(name));
    if let Some(own) = setup.value(env::BASE_URL) {
        upstream.url = Upstream::parse_url(&own)
            .map_err(|problem| anyhow!("{} is {problem}", env::BASE_URL))?;
        // A session inside a session, or one that is enabled for good, keeps the route that it has.
        if let Some((id, _)) =
            routes::split(upstream.url.path()).filter(|(id, _)| routes::load(paths, id).is_some())
        {
            return Ok(format!("http://{gateway}{}{id}", routes::PREFIX));
        }
        if upstream.is_at(gateway) && routes::split(upstream.url.path()).is_none() {
            upstream.url = settings.upstream.url.clone();
        }
    }
    Ok(match upstream == settings.upstream {
        true => format!("http://{gateway}"),
        false => format!("http://{gateway}{}{}", routes::PREFIX, routes::save(paths, &upstream)?),
    })
}
