//! The changes to Codex's `config.toml` and profiles that make plain `codex` use the gateway, and
//! their form.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use client::install::{
    Before, Contents, Context, FileEdit, Found, InstallEdits, Installer, OwnFiles, REPLACED,
    ReadFile, Recognised, at,
};
use config::{Intercept, Paths, Settings, Upstream, routes};
use serde::Deserialize;
use serde_json::{Value, json};

use super::additions::{self, MCP_SERVER, OurHook};
use super::note::Note;
use super::provider::Provider;
use super::route::{self, Route};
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
        let mut profiles = self.files();
        let path =
            profiles.pop().context("cannot find Codex's settings: set HOME or CODEX_HOME")?;
        let main = read(&path)?;
        let setup = Setup::everywhere(&main.theirs, &Value::Null)?;
        let chosen = servable_provider(&setup, settings)?;
        let has_own_server = main.theirs["mcp_servers"].get(MCP_SERVER).is_some();
        let server = (!has_own_server).then(|| additions::mcp_server(program, paths));
        let mut editor = Editor { paths, settings, server, routes: Routes(Vec::new()) };

        let mut files = Vec::new();
        for path in profiles {
            // A profile that cannot be read troubles only the sessions that name it.
            let Ok(profile) = read(&path) else { continue };
            let setup = Setup::everywhere(&main.theirs, &profile.theirs)?;
            let mut providers = editor.providers(&setup);
            providers.retain(|provider| provider.base_url_in(&profile.theirs).is_some());
            if !providers.is_empty() || profile.now != profile.theirs {
                let ours = editor.entries(&setup, &profile, &providers)?;
                files.push(FileEdit::Merge { path, ours, in_place: None });
            }
        }
        let upstream = Route::of(paths, settings, &setup, &chosen)?.upstream;
        let common = editor.entries(&setup, &main, &editor.providers(&setup))?;
        let hooks = additions::hooks(program, paths)?;
        let Contents { now, theirs } = &main;
        let [ours, in_place] =
            [theirs, now].map(|file| with_hooks(common.clone(), &hooks, &path, file, theirs));
        files.push(FileEdit::Merge { path, ours, in_place: Some(in_place) });
        Ok(InstallEdits {
            mode: Intercept::BaseUrl,
            destination: destination(&upstream),
            own_files: Box::new(editor.routes),
            upstream,
            files,
        })
    }

    /// The profiles, and last the main file.
    fn files(&self) -> Vec<PathBuf> {
        let home = env::codex_home().and_then(|home| std::path::absolute(home).ok());
        let entries = home.iter().flat_map(fs_err::read_dir).flatten().flatten();
        let suffix = format!(".{CONFIG_FILE}");
        let profiles = entries.filter(|it| it.file_name().to_string_lossy().ends_with(&suffix));
        let mut files: Vec<_> = profiles.map(|profile| profile.path()).collect();
        files.sort();
        files.extend(home.map(|home| home.join(CONFIG_FILE)));
        files
    }

    fn recognise(&self, path: &Path, content: &Value, context: &Context<'_>) -> Recognised {
        let mut ours = Recognised::default();
        for provider in Provider::defined_in(content).chain([Provider::OpenAi]) {
            let url = provider.base_url_in(content).and_then(Value::as_str).unwrap_or_default();
            if let Some(before) = before_base_url(&provider, url, content, context) {
                ours.found.push(Found::Value { at: at(&provider.place()), before });
                ours.gateway = routes::read_url(url).map(|(address, _)| address);
            }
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

/// The default provider, or why plain `codex` cannot be led to the gateway.
fn servable_provider(setup: &Setup, settings: &Settings) -> anyhow::Result<Provider> {
    if let Some(reason) = launch::bypass(setup) {
        bail!("{reason}");
    }
    if let Some(list) = route::no_proxy(setup, settings.listen.address()) {
        bail!(
            "Codex would send its requests for the gateway to your proxy: set NO_PROXY={list} in \
             your shell, or in {}",
            setup.home.join(".env").display()
        );
    }
    match launch::provider(setup)? {
        Provider::Oss(port) => bail!(
            "no setting moves Codex's built-in providers `ollama` and `lmstudio`: use `pauseless run \
             --agent codex`, or define a provider with base_url = \"http://localhost:{port}/v1\""
        ),
        provider => Ok(provider),
    }
}

/// Works out our base URLs for each file, and gathers the routes that they name.
struct Editor<'a> {
    paths: &'a Paths,
    settings: &'a Settings,
    /// Our MCP server, unless the user has one of that name.
    server: Option<Value>,
    routes: Routes,
}

impl Editor<'_> {
    /// All the providers that a profile or an option can choose, except those with a mistake in
    /// their base URL, and custom ones that the user has pointed at the gateway.
    fn providers(&self, setup: &Setup) -> Vec<Provider> {
        let Self { paths, settings, .. } = self;
        let mut providers = Provider::servable(setup);
        providers.retain(|provider| !route::is_in_use(paths, settings, setup, provider));
        providers.insert(0, Provider::OpenAi);
        providers.retain(|provider| Route::of(paths, settings, setup, provider).is_ok());
        providers
    }

    /// The base URLs of these providers, and the note that says what they replace in this file.
    fn entries(
        &mut self,
        setup: &Setup,
        file: &Contents,
        providers: &[Provider],
    ) -> anyhow::Result<Value> {
        let (mut ours, mut note) = (json!({}), Note::default());
        for provider in providers {
            let mut route = Route::of(self.paths, self.settings, setup, provider)?;
            let from_shell = self.keep_network(provider, &file.now, &mut route.upstream);
            route.detach(self.settings);
            let id = route.needs_file(self.settings).then(|| routes::id(&route.upstream));
            let id = id.transpose()?;
            let url = route.base_url(self.settings.listen.address(), id.as_deref());
            self.routes.0.extend(id.map(|_| route.upstream));
            provider.set_base_url(&mut ours, &url);
            let before = provider.base_url_in(&file.theirs).cloned().unwrap_or_default();
            note.add(provider, url, before, from_shell);
        }
        let has_own_server = file.theirs["mcp_servers"].get(MCP_SERVER).is_some();
        let needs_note = !providers.is_empty() && !has_own_server;
        if let Some(mut server) = self.server.clone().filter(|_| needs_note) {
            server["env"][REPLACED] = serde_json::to_string(&note)?.into();
            ours["mcp_servers"] = json!({ MCP_SERVER: server });
        }
        Ok(ours)
    }

    /// The proxy and the certificates that the shell had at `enable` hold until a shell has others.
    /// Returns whether `upstream` has any such.
    fn keep_network(&self, provider: &Provider, now: &Value, upstream: &mut Upstream) -> bool {
        let network = |it: &Upstream| (it.proxy.clone(), it.no_proxy.clone(), it.extra_ca.clone());
        let url = provider.base_url_in(now).and_then(Value::as_str).unwrap_or_default();
        let earlier = Note::on(provider, url, &now["mcp_servers"]).filter(|note| note.from_shell);
        let route = earlier.and_then(|_| routes::load(self.paths, &routes::read_url(url)?.1?));
        if let Some(route) = route {
            upstream.proxy = upstream.proxy.take().or(route.proxy);
            upstream.no_proxy = upstream.no_proxy.take().or(route.no_proxy);
            upstream.extra_ca = upstream.extra_ca.take().or(route.extra_ca);
        }
        network(upstream) != network(&self.settings.upstream)
    }
}

struct Routes(Vec<Upstream>);

impl OwnFiles for Routes {
    fn are_written(&self, paths: &Paths) -> io::Result<bool> {
        let ids = self.0.iter().map(routes::id).collect::<io::Result<Vec<_>>>()?;
        Ok(ids.iter().all(|id| routes::load(paths, id).is_some()))
    }

    fn write(&self, paths: &Paths) -> io::Result<()> {
        self.0.iter().try_for_each(|upstream| routes::save(paths, upstream).map(drop))
    }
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
        if by_hand.any(|handler| hooks::is_our_hook(&handler.command)) {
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
fn before_base_url(
    provider: &Provider,
    url: &str,
    content: &Value,
    context: &Context<'_>,
) -> Option<Before> {
    let (address, id) = routes::read_url(url)?;
    let note = Note::on(provider, url, &content["mcp_servers"]);
    // Any other address may be that of a proxy of the user's own.
    if note.is_none() && id.is_none() && !(context.is_gateway)(address) {
        return None;
    }
    if let Some(before) = note.and_then(|note| note.before) {
        return Some(Some(before).into());
    }
    let route = id.map(|id| routes::load(context.paths, &id));
    let own = |route: &Upstream| {
        (route.openai_url == route.chatgpt_url).then(|| route.openai_url.as_str().into())
    };
    match (provider, route) {
        (Provider::OpenAi, None) => Some(Before::Nothing),
        (Provider::OpenAi, Some(None)) => Some(Before::Unknown),
        (Provider::OpenAi, Some(Some(route))) => {
            Some(own(&route).filter(|_| route.openai_url != context.upstream.openai_url).into())
        }
        // Left without a base URL by a guess, a custom provider would send its key to OpenAI.
        (_, route) => Some(own(&route??).into()),
    }
}

/// Whether this is our MCP server, or a remnant of it with which Codex would not start.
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
        // The trust is found by the hook's hash, since its key has another path on another
        // computer.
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
