//! The command that starts Claude Code through the gateway, changing none of the user's files.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use config::{Intercept, Paths, Settings, env, files};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::environment::Environment;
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
        // One session needs no root: as its proxy, the gateway sees the same requests.
        let mode = match settings.intercept {
            Intercept::Hosts => Intercept::Proxy,
            mode => mode,
        };
        let environment = Environment::new(paths, settings, setup, gateway, mode)?;
        environment.prepare(paths)?;
        let mut variables = environment.variables;
        // Another mode's variables, from `enable` or from a session around this one, are overridden.
        for name in setup.replaced() {
            variables
                .entry(name.to_owned())
                .or_insert_with(|| setup.value(name).unwrap_or_default());
        }
        let mut merged = Value::Object(setup.given.clone());
        additions::merge(
            &mut merged,
            additions::settings(&program, |event| setup.has_our_hook(event))?,
        );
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
        let plugin = (!setup.has_our_commands()).then(|| slash::plugin(paths));
        if let Some(Ok(plugin)) = plugin {
            command.arg("--plugin-dir").arg(plugin);
        }
        command.arg("--settings").arg(file.path()).args(&setup.args);
        command.envs(variables);
        Ok(Self { command, _settings: file })
    }
}

pub(crate) fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    match files::read_text(path)? {
        Some(old) if old == text => Ok(()),
        _ => files::write_private(path, text.as_bytes()),
    }
}
