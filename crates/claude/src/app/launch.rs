//! The command that starts Claude Code through the gateway, changing none of the user's files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::process::Command;

use client::start::{Intent, Launch, Probe};
use config::{Intercept, Paths, Settings};
use serde_json::{Value, json};

use crate::app::environment::Environment;
use crate::app::settings_file::SettingsFile;
use crate::app::setup::{Setup, Source};
use crate::app::{PROGRAM, additions, env, slash};

pub fn intent(args: &[OsString]) -> Intent {
    let mut options = args.iter().take_while(|arg| *arg != "--");
    if options.any(|arg| matches!(arg.to_str(), Some("--help" | "-h" | "--version" | "-v"))) {
        Intent::Help
    } else if args.first().is_some_and(|first| UTILITIES.iter().any(|utility| first == utility)) {
        Intent::Utility
    } else {
        Intent::Session
    }
}

impl client::start::Setup for Setup {
    fn bypass_reason(&self) -> Option<String> {
        bypass(self)
    }

    fn hooks_stopper(&self) -> Option<&'static str> {
        self.hooks_stopper()
    }

    fn overriding_setting(&self) -> Option<&'static str> {
        let mut routing = env::HTTPS_PROXY.into_iter().chain([env::BASE_URL, env::EXTRA_CA_CERTS]);
        routing.find(|name| self.variable(name).is_some_and(|(_, from)| from == Source::Project))
    }

    fn own_server(&self) -> Option<String> {
        [env::BASE_URL].into_iter().chain(env::HTTPS_PROXY).find_map(|name| self.value(name))
    }

    fn value(&self, name: &str) -> Option<String> {
        self.value(name)
    }

    fn launch(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Launch> {
        through_gateway(paths, settings, self, gateway)
    }

    fn launch_bypassing(&self, paths: &Paths, args: &[OsString]) -> anyhow::Result<Launch> {
        bypassing(paths, self, args)
    }

    fn probe(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Probe> {
        let environment = Environment::new(paths, settings, self, gateway, Intercept::BaseUrl)?;
        environment.prepare(paths)?;
        let url = format!("{}/api/hello", environment.variables[env::BASE_URL]);
        Ok(Probe { url, upstream: environment.upstream.origin() })
    }
}

/// Why this client's requests would not, or must not, come to the gateway.
pub fn bypass(setup: &Setup) -> Option<String> {
    let is_set = |name: &&&str| setup.value(name).is_some_and(|value| env::is_true(&value));
    if let Some(name) = env::OTHER_PROVIDERS.iter().find(is_set) {
        return Some(format!(
            "{name} is set, so Claude Code bypasses the gateway and talks to that provider"
        ));
    }
    if setup.value(CLIENT_CERTIFICATE).is_some() {
        return Some(format!(
            "{CLIENT_CERTIFICATE} is set, and the gateway cannot present a client certificate"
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

pub fn through_gateway(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
) -> anyhow::Result<Launch> {
    let program = control::daemon::program()?;
    // One session needs no root: as its proxy, the gateway sees the same requests.
    let mode = match settings.intercept {
        Intercept::Hosts => Intercept::Proxy,
        mode => mode,
    };
    let environment = Environment::new(paths, settings, setup, gateway, mode)?;
    environment.prepare(paths)?;
    let mut variables = environment.variables;
    variables.insert(env::GATEWAY.into(), gateway.to_string());
    // Another mode's variables, from `enable` or from a session around this one, are overridden.
    for (name, value) in own_variables(setup) {
        variables.entry(name).or_insert(value);
    }
    let mut merged = Value::Object(setup.given.clone());
    additions::merge(
        &mut merged,
        additions::settings(&program, |event| setup.has_our_hook(event))?,
    );
    // Our idle summary replaces the client's: it is announced, and can be declined and undone.
    // `enable` leaves this to the hook, since its settings also reach clients that go past us.
    additions::merge(&mut merged, json!({ "env": variables, "idleCompaction": false }));
    // The hook blocks the precompute too, but only after the user's own hooks have run for it.
    if settings.compaction.enabled && !settings.compaction.exclude.covers(&setup.folder) {
        merged["precomputeCompactionEnabled"] = false.into();
    }
    if settings.compaction.status_line && setup.setting("statusLine").is_none() {
        merged["statusLine"] = additions::status_line(&program)?;
    }
    let mut command = Command::new(PROGRAM);
    // The value is joined by `=`, since this option would take the user's prompt for a second
    // value.
    command.arg(format!("--mcp-config={}", additions::mcp_servers(&program)));
    // On a full disk the session goes without slash commands.
    let plugin = (!setup.has_our_commands()).then(|| slash::plugin(paths));
    if let Some(Ok(plugin)) = plugin {
        command.arg("--plugin-dir").arg(plugin);
    }
    command.envs(variables);
    with_settings(command, paths, setup, &merged)
}

fn bypassing(paths: &Paths, setup: &Setup, args: &[OsString]) -> anyhow::Result<Launch> {
    let (mut command, variables) = (Command::new(PROGRAM), own_variables(setup));
    if variables.is_empty() {
        command.args(args);
        return Ok(Launch { command, files: None });
    }
    let mut merged = Value::Object(setup.given.clone());
    additions::merge(&mut merged, json!({ "env": variables }));
    with_settings(command, paths, setup, &merged)
}

/// Passes the settings in a file and not as an argument, since they may hold the user's secrets.
fn with_settings(
    mut command: Command,
    paths: &Paths,
    setup: &Setup,
    settings: &Value,
) -> anyhow::Result<Launch> {
    let file = SettingsFile::write(paths, &settings.to_string(), !setup.given.is_empty())?;
    command.arg("--settings").arg(file.path()).args(&setup.args);
    Ok(Launch { command, files: Some(Box::new(file)) })
}

/// The user's own values for the variables that we have overwritten. A project's values are left
/// out, since they win by themselves once the client trusts the project.
fn own_variables(setup: &Setup) -> BTreeMap<String, String> {
    let own = setup.replaced().filter_map(|name| match setup.variable(name) {
        Some((_, Source::Project)) => None,
        found => Some((name.to_owned(), found.unzip().0.unwrap_or_default())),
    });
    own.collect()
}

const CLIENT_CERTIFICATE: &str = "CLAUDE_CODE_CLIENT_CERT";
/// The subcommands of Claude Code 2.1.358 that start no session.
const UTILITIES: [&str; 19] = [
    "accept-program",
    "auth",
    "auto-mode",
    "daemon",
    "doctor",
    "gateway",
    "import",
    "install",
    "kill",
    "logs",
    "mcp",
    "plugin",
    "plugins",
    "purge",
    "rm",
    "setup-token",
    "stop",
    "update",
    "upgrade",
];
