//! The command that starts Codex through the gateway, changing none of the user's files.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use client::start::{Launch, Probe};
use config::{Paths, Settings};
use serde_json::{Value, json};

use super::route::{self, BASE_URL};
use super::setup::{COMMAND_LINE, Setup, Source};
use super::{PROGRAM, additions, env, residency, toml};

impl client::start::Setup for Setup {
    fn bypass_reason(&self) -> Option<String> {
        bypass(self)
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.folder)
    }

    fn hooks_stopper(&self) -> Option<&'static str> {
        self.hooks_stopper()
    }

    fn overriding_setting(&self) -> Option<&'static str> {
        None
    }

    fn own_server(&self) -> Option<String> {
        route::before_enable(self)
    }

    fn value(&self, name: &str) -> Option<String> {
        self.variable(&[name])
    }

    fn launch(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Launch> {
        let command = through_gateway(paths, settings, self, gateway, OurHooks::On)?;
        Ok(Launch { command, files: None })
    }

    fn launch_bypassing(&self, paths: &Paths, args: &[OsString]) -> anyhow::Result<Launch> {
        let mut command = Command::new(PROGRAM);
        let own = route::own_base_url(paths, &Settings::load(paths)?, self)?;
        let set = self.routing(&format!("/{BASE_URL}")).map(|(text, _)| text.parse().ok());
        if set.is_some_and(|set| set != own) {
            // An empty one is the default.
            let own = Value::from(own.map(String::from).unwrap_or_default());
            anyhow::ensure!(
                client::install::may_be_noted(&own),
                "your own {BASE_URL} may hold a secret, which other users could read on Codex's \
                 command line: run `pauseless disable --agent codex`, and start plain `codex`"
            );
            command.args(toml::option(BASE_URL, &own)?);
        }
        command.args(args);
        Ok(Launch { command, files: None })
    }

    fn probe(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Probe> {
        let (base, upstream) = route::prepare(paths, settings, self, gateway)?;
        // With no credential and none of Codex's headers, only this path is known as Codex's.
        let url = format!("{base}/responses/probe");
        Ok(Probe { url, upstream: upstream.openai_url.origin().ascii_serialization() })
    }
}

/// Why this client's requests would not, or must not, come to the gateway.
pub fn bypass(setup: &Setup) -> Option<String> {
    if let Some((option, effect)) = ELSEWHERE.iter().find(|(option, _)| setup.args.has(option)) {
        return Some(format!("with {option}, Codex {effect}"));
    }
    if let Some(name @ ("agents" | "remote-control")) = setup.args.subcommand() {
        return Some(format!(
            "`codex {name}` uses Codex's background server, which only `pauseless enable --agent \
             codex` leads to the gateway"
        ));
    }
    let required = setup.requirement("model_provider").as_str();
    let provider = required.or(setup.routing("/model_provider").map(|(name, _)| name));
    if let Some(name) = provider.filter(|name| *name != "openai") {
        return Some(format!("model_provider is {name:?}, so Codex talks to that provider"));
    }
    if setup.routing(&format!("/{BASE_URL}")).is_some_and(|(_, from)| from == Source::Managed) {
        return Some(format!("your organisation's settings fix {BASE_URL}"));
    }
    let paths = Paths::discover().ok()?;
    let settings = Settings::load(&paths).ok()?;
    let is_fixed = env::NO_PROXY.iter().any(|name| setup.file_variables.contains_key(*name));
    let gateway = settings.listen.address();
    if is_fixed && route::no_proxy(setup, gateway).is_some() {
        return Some(format!(
            "Codex would send its requests for the gateway to your proxy: add {} to NO_PROXY in {}",
            gateway.ip(),
            setup.home.join(".env").display()
        ));
    }
    match residency::check(&paths, &settings, setup) {
        Ok(false) => None,
        Ok(true) => Some(residency::WOULD_BE_LOST.into()),
        Err(error) => Some(residency::unknown(&error)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OurHooks {
    On,
    Off,
}

pub fn through_gateway(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
    ours: OurHooks,
) -> anyhow::Result<Command> {
    let program = control::daemon::program()?;
    let (base_url, _) = route::prepare(paths, settings, setup, gateway)?;
    let server = format!("mcp_servers.{}", additions::MCP_SERVER);
    let mut command = Command::new(PROGRAM);
    // Any `-c` keeps the TUI off the background server, and it warns unless it was asked to.
    if matches!(setup.args.subcommand(), None | Some("resume" | "fork"))
        && !setup.args.has(NO_DAEMON)
    {
        command.arg(NO_DAEMON);
    }
    command.args(toml::option(BASE_URL, &base_url.into())?);
    command.args(toml::option("hooks", &hooks(&program, paths, setup, ours)?)?);
    command.args(toml::option(&server, &additions::mcp_server(&program, paths))?);
    // A later `-c` would replace ours, which has taken these in.
    command.args(setup.args.without_settings(&[BASE_URL, "hooks"]));
    command.env(env::GATEWAY, gateway.to_string());
    if let Some(list) = route::no_proxy(setup, gateway) {
        command.envs(env::NO_PROXY.map(|name| (name, &list)));
    }
    Ok(command)
}

/// The hooks of the user's command line, with ours after them, so that theirs keep their keys.
fn hooks(program: &Path, paths: &Paths, setup: &Setup, ours: OurHooks) -> anyhow::Result<Value> {
    let given = setup.args.settings()["hooks"].as_object().cloned().unwrap_or_default();
    let mut hooks = Value::Object(given);
    let mut state = hooks["state"].as_object().cloned().unwrap_or_default();
    for hook in additions::hooks(program, paths)? {
        // Those from `enable` may be another binary's, and none is to run twice.
        let installed = setup.hooks(hook.event).into_iter();
        let installed = installed.filter(|it| additions::is_our_hook(&it.handler.command));
        state.extend(installed.map(|it| (it.key, json!({ "enabled": false }))));
        if ours == OurHooks::On {
            let mut groups = hooks[hook.event].as_array().cloned().unwrap_or_default();
            state.insert(hook.trust_key(COMMAND_LINE.as_ref(), groups.len()), hook.trust);
            groups.push(hook.group);
            hooks[hook.event] = groups.into();
        }
    }
    hooks["state"] = state.into();
    Ok(hooks)
}

const NO_DAEMON: &str = "--no-daemon";
/// The options that take a session's requests away from this machine's Codex, or from OpenAI.
const ELSEWHERE: [(&str, &str); 3] = [
    ("--oss", "talks to a local provider"),
    ("--remote", "has another server make the requests"),
    ("--cloud", "runs the session on Codex Cloud"),
];
