//! The command that starts Codex through the gateway, changing none of the user's files.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use client::start::{Launch, Probe};
use config::{Paths, Settings};
use serde_json::{Value, json};

use super::provider::{OPENAI_BASE_URL, Provider, TABLES};
use super::route::{self, Route};
use super::setup::limits::BACKGROUND_COMPACTION;
use super::setup::{COMMAND_LINE, Setup};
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
        route::before_enable(self, &Provider::chosen(self)?)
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
        // A subagent's role, or a thread that is resumed, may have another provider. Only for the
        // chosen one is it known that a login loses nothing behind the gateway.
        let mut served = Provider::servable(self);
        served.retain(|other| {
            !other.uses_openai_login(self) && Route::of(paths, settings, self, other).is_ok()
        });
        served.push(provider(self)?);
        let mut command = Command::new(PROGRAM);
        // Any `-c` keeps the TUI off the background server, and it warns unless it was asked to.
        if matches!(self.args.subcommand(), None | Some("resume" | "fork"))
            && !self.args.has(NO_DAEMON)
        {
            command.arg(NO_DAEMON);
        }
        through_gateway(&mut command, paths, settings, self, gateway, &served, OurHooks::On)?;
        Ok(Launch { command, files: None })
    }

    fn launch_bypassing(&self, paths: &Paths, args: &[OsString]) -> anyhow::Result<Launch> {
        let (mut command, settings) = (Command::new(PROGRAM), Settings::load(paths)?);
        let chosen = Provider::chosen(self).filter(|it| !it.place().is_empty());
        if let Some(provider) = chosen.filter(|it| it.base_url(self).is_some()) {
            let own = route::own_base_url(paths, &settings, self, &provider)?;
            if provider.base_url(self).and_then(|text| text.parse().ok()) != own {
                // For OpenAI's own provider, an empty base URL means the default.
                let own =
                    own.map(String::from).or((provider == Provider::OpenAi).then(String::new));
                // Other users could read a secret on the command line.
                let own = own.filter(|url| client::install::may_be_noted(&url.as_str().into()));
                let own = own.with_context(|| {
                    format!(
                        "your own {} is unset or may hold a secret, so Codex's command line cannot \
                         restore it: run `pauseless disable --agent codex`, and start plain `codex`",
                        provider.setting_name()
                    )
                })?;
                let mut restored = json!({});
                provider.set_base_url(&mut restored, &own);
                command.args(toml::options(&restored)?);
            }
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
        let route = Route::of(paths, settings, self, &provider(self)?)?;
        // With no credential and none of Codex's headers, only this path is known as Codex's.
        let url = route.prepare(paths, settings, gateway)? + "/responses/probe";
        Ok(Probe { url, upstream: route.upstream.openai_url.origin().ascii_serialization() })
    }
}

/// The session's provider.
pub fn provider(setup: &Setup) -> anyhow::Result<Provider> {
    Provider::chosen(setup).context(
        "--oss names no provider: add `--local-provider ollama` or `--local-provider lmstudio`",
    )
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
    let obstacle = provider(setup).map_or_else(|it| Some(it.to_string()), |it| it.obstacle(setup));
    if obstacle.is_some() {
        return obstacle;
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

/// Gives `command` the user's arguments, and what leads the providers `served` to the gateway.
pub fn through_gateway(
    command: &mut Command,
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
    served: &[Provider],
    ours: OurHooks,
) -> anyhow::Result<()> {
    let program = control::daemon::program()?;
    let mut given = setup.args.settings().as_object().cloned().unwrap_or_default();
    given.retain(|name, _| [OPENAI_BASE_URL, TABLES].contains(&name.as_str()));
    let mut overrides = Value::Object(given);
    for provider in served {
        let url = Route::of(paths, settings, setup, provider)?.prepare(paths, settings, gateway)?;
        match provider {
            Provider::Oss(_) => _ = command.env(env::OSS_BASE_URL, url),
            _ => provider.set_base_url(&mut overrides, &url),
        }
    }
    overrides["hooks"] = hooks(&program, paths, setup, ours)?;
    overrides[format!("mcp_servers.{}", additions::MCP_SERVER)] =
        additions::mcp_server(&program, paths);
    // Codex's own background summary would be paid for beside ours.
    if setup.requirement("features")[BACKGROUND_COMPACTION].is_null() {
        overrides[format!("features.{BACKGROUND_COMPACTION}")] = false.into();
    }
    command.args(toml::options(&overrides)?);
    // A later `-c` would replace ours, which has taken these in.
    command.args(setup.args.without_settings(&[OPENAI_BASE_URL, TABLES, "hooks"]));
    command.env(env::GATEWAY, gateway.to_string());
    if let Some(list) = route::no_proxy(setup, gateway) {
        command.envs(env::NO_PROXY.map(|name| (name, &list)));
    }
    Ok(())
}

/// The hooks of the user's command line, with ours after them, so that theirs keep their keys.
fn hooks(program: &Path, paths: &Paths, setup: &Setup, ours: OurHooks) -> anyhow::Result<Value> {
    let given = setup.args.settings()["hooks"].as_object().cloned().unwrap_or_default();
    let mut hooks = Value::Object(given);
    let mut state = hooks["state"].as_object().cloned().unwrap_or_default();
    for hook in additions::hooks(program, paths)? {
        // The hooks from `enable` may be another binary's, and no hook is to run twice.
        let installed = setup.hooks(hook.event).into_iter();
        let installed =
            installed.filter(|it| super::setup::hooks::is_our_hook(&it.handler.command));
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
/// The options that take a session's requests away from this computer's Codex.
const ELSEWHERE: [(&str, &str); 2] = [
    ("--remote", "has another server make the requests"),
    ("--cloud", "runs the session on Codex Cloud"),
];
