//! The changes to Codex's `config.toml` that make plain `codex` use the gateway, and their form.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use client::install::{
    Before, Contents, Context, FileEdit, Found, InstallEdits, Installer, OwnFiles, REPLACED,
    ReadFile, Recognised, at, may_be_noted,
};
use config::{Intercept, Paths, Settings, Upstream, routes};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::additions::{self, MCP_SERVER, OurHook};
use super::route::{self, BASE_URL};
use super::setup::hooks::{self, Handler};
use super::setup::{CONFIG_FILE, Setup};
use super::{env, launch};

pub struct Files;

impl Installer for Files {
    fn edits(
        &self,
        paths: &Paths,
        settings: &Settings,
        program: &Path,
        read: ReadFile<'_>,
    ) -> anyhow::Result<InstallEdits> {
        let path =
            self.files().pop().context("cannot find Codex's settings: set HOME or CODEX_HOME")?;
        let Contents { now, theirs } = read(&path)?;
        let setup = Setup::everywhere(theirs.clone())?;
        if let Some(reason) = launch::bypass(&setup) {
            bail!("{reason}");
        }
        let gateway = settings.listen.address();
        if let Some(list) = route::no_proxy(&setup, gateway) {
            bail!(
                "Codex would send its requests for the gateway to your proxy: set NO_PROXY={list} in \
                 your shell, or in {}",
                setup.home.join(".env").display()
            );
        }
        let mut upstream = route::upstream(paths, settings, &setup)?;
        let from_shell = keep_network(paths, settings, &now, &mut upstream);
        let is_routed = upstream != settings.upstream;
        // So the route stays the same when only Claude Code's upstream changes.
        upstream.url = upstream.openai_url.clone();
        let route = is_routed.then(|| routes::id(&upstream)).transpose()?;
        let url = route::base_url(gateway, route.as_deref());

        let mut common = json!({ BASE_URL: url });
        if theirs["mcp_servers"].get(MCP_SERVER).is_none() {
            let before = theirs.get(BASE_URL).cloned().unwrap_or_default();
            let note = Note { url, before: Some(before).filter(may_be_noted), from_shell };
            let mut server = additions::mcp_server(program, paths);
            server["env"][REPLACED] = serde_json::to_string(&note)?.into();
            common["mcp_servers"] = json!({ MCP_SERVER: server });
        }
        let hooks = additions::hooks(program, paths)?;
        let [ours, in_place] =
            [&theirs, &now].map(|file| with_hooks(common.clone(), &hooks, &path, file, &theirs));
        Ok(InstallEdits {
            mode: Intercept::BaseUrl,
            destination: destination(&upstream),
            own_files: Box::new(Route(is_routed.then(|| upstream.clone()))),
            upstream,
            files: vec![FileEdit::Merge { path, ours, in_place: Some(in_place) }],
        })
    }

    fn files(&self) -> Vec<PathBuf> {
        let path =
            env::codex_home().and_then(|home| std::path::absolute(home.join(CONFIG_FILE)).ok());
        path.into_iter().collect()
    }

    fn recognise(&self, path: &Path, content: &Value, context: &Context<'_>) -> Recognised {
        let mut ours = Recognised::default();
        let url = content[BASE_URL].as_str().unwrap_or_default();
        if let Some(before) = before_base_url(url, content, context) {
            ours.found.push(Found::Value { at: at(&[BASE_URL]), before });
            ours.gateway = routes::read_url(url).map(|(address, _)| address);
        }
        if is_our_server(&content["mcp_servers"][MCP_SERVER], context.paths) {
            ours.found.push(Found::Table { at: at(&["mcp_servers", MCP_SERVER]) });
        }
        for event in content["hooks"].as_object().into_iter().flat_map(|events| events.keys()) {
            recognise_hooks(path, content, event, &mut ours);
        }
        ours
    }

    fn open_sessions_note(&self) -> Option<&'static str> {
        Some("Codex threads that are open keep the URL that they started with.")
    }
}

/// What `enable` notes beside its values, as a variable of our MCP server. A comment would not
/// outlast the tools that rewrite the file.
#[derive(Deserialize, Serialize)]
pub(super) struct Note {
    /// Our base URL.
    url: String,
    /// The one that it replaced, or null. It is left out if it may hold a secret.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub before: Option<Value>,
    /// The route has a proxy or certificates that came from variables.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_shell: bool,
}

impl Note {
    /// The one in this table `mcp_servers`, if it is about this base URL.
    pub fn on(url: &str, servers: &Value) -> Option<Self> {
        let note: Self =
            serde_json::from_str(servers[MCP_SERVER]["env"][REPLACED].as_str()?).ok()?;
        (note.url == url).then_some(note)
    }
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

struct Route(Option<Upstream>);

impl OwnFiles for Route {
    fn are_written(&self, paths: &Paths) -> io::Result<bool> {
        self.0.as_ref().map_or(Ok(true), |it| Ok(routes::load(paths, &routes::id(it)?).is_some()))
    }

    fn write(&self, paths: &Paths) -> io::Result<()> {
        self.0.iter().try_for_each(|upstream| routes::save(paths, upstream).map(drop))
    }
}

/// The proxy and the certificates that the shell had at `enable` hold until a shell has others.
/// Returns whether `upstream` has any such.
fn keep_network(paths: &Paths, settings: &Settings, now: &Value, upstream: &mut Upstream) -> bool {
    let network = |it: &Upstream| (it.proxy.clone(), it.no_proxy.clone(), it.extra_ca.clone());
    let url = now[BASE_URL].as_str().unwrap_or_default();
    let earlier = Note::on(url, &now["mcp_servers"]).filter(|note| note.from_shell);
    if let Some(route) = earlier.and_then(|_| routes::load(paths, &routes::read_url(url)?.1?)) {
        upstream.proxy = upstream.proxy.take().or(route.proxy);
        upstream.no_proxy = upstream.no_proxy.take().or(route.no_proxy);
        upstream.extra_ca = upstream.extra_ca.take().or(route.extra_ca);
    }
    network(upstream) != network(&settings.upstream)
}

/// Adds our hooks to `ours`, trusted at the places that they have in `file`, or else would get.
fn with_hooks(
    mut ours: Value,
    hooks: &[OurHook],
    path: &Path,
    file: &Value,
    theirs: &Value,
) -> Value {
    for hook in hooks {
        let mut by_hand = groups(theirs, hook.event).iter().flat_map(handlers);
        if by_hand.any(|handler| additions::is_our_hook(&handler.command)) {
            continue;
        }
        let groups = groups(file, hook.event);
        let index = groups.iter().position(|it| *it == hook.group).unwrap_or(groups.len());
        ours["hooks"][hook.event] = json!([hook.group]);
        ours["hooks"]["state"][hook.trust_key(path, index)] = hook.trust.clone();
    }
    ours
}

fn destination(upstream: &Upstream) -> String {
    match [&upstream.openai_url, &upstream.chatgpt_url].map(|it| it.origin().ascii_serialization())
    {
        [key, login] if key == login => key,
        [key, login] => format!("{key}, or on a ChatGPT login to {login}"),
    }
}

/// `None` if the URL is not ours.
fn before_base_url(url: &str, content: &Value, context: &Context<'_>) -> Option<Before> {
    let (address, id) = routes::read_url(url)?;
    let note = Note::on(url, &content["mcp_servers"]);
    // Any other address may be that of a proxy of the user's own.
    if note.is_none() && id.is_none() && !(context.is_gateway)(address) {
        return None;
    }
    Some(match (note.and_then(|note| note.before), id) {
        (Some(before), _) => Some(before).into(),
        (None, None) => Before::Nothing,
        (None, Some(id)) => routes::load(context.paths, &id).map_or(Before::Unknown, |route| {
            let is_own = route.openai_url == route.chatgpt_url
                && route.openai_url != context.upstream.openai_url;
            is_own.then(|| route.openai_url.as_str().into()).into()
        }),
    })
}

/// Also what is left of it, with which Codex would not start.
fn is_our_server(server: &Value, paths: &Paths) -> bool {
    let ours = additions::mcp_server(Path::new(""), paths);
    let is_alike = ["args", "env_vars"].iter().all(|name| server[name] == ours[name]);
    let is_remnant = server.is_object() && server["command"].is_null() && server["url"].is_null();
    is_alike || server["env"].get(REPLACED).is_some() || is_remnant
}

/// Codex trusts a hook by its place. So the user's hooks after ours need their trust moved along.
fn recognise_hooks(path: &Path, content: &Value, event: &str, ours: &mut Recognised) {
    let (state, mut removed) = (content["hooks"]["state"].as_object(), 0);
    for (index, group) in groups(content, event).iter().enumerate() {
        let all = group["hooks"].as_array().map_or(0, Vec::len);
        let handler =
            handlers(group).next().filter(|it| all == 1 && additions::is_as_written(&it.command));
        let Some(handler) = handler else {
            let key = |index, number| hooks::key(path.display(), event, index, number);
            let moved = (0..all).filter(|_| removed > 0).map(|number| {
                (at(&["hooks", "state", &key(index, number)]), key(index - removed, number))
            });
            ours.renames.extend(moved);
            continue;
        };
        removed += 1;
        ours.found.push(Found::Item { at: at(&["hooks", event]), item: group.clone() });
        // By the hash, since on another machine the key has another path.
        let hash = handler.hash(event, None);
        for (key, _) in state.into_iter().flatten().filter(|(_, it)| it["trusted_hash"] == hash) {
            let value = |name| Found::Value {
                at: at(&["hooks", "state", key, name]),
                before: Before::Nothing,
            };
            ours.found.extend(["trusted_hash", "enabled"].map(value));
        }
    }
}

fn groups<'a>(file: &'a Value, event: &str) -> &'a [Value] {
    file["hooks"][event].as_array().map_or(&[], Vec::as_slice)
}

fn handlers(group: &Value) -> impl Iterator<Item = Handler> {
    group["hooks"].as_array().into_iter().flatten().flat_map(Handler::deserialize)
}
