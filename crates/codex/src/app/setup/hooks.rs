//! The hooks in Codex's settings, and which of them it would run.
//!
//! Codex runs a hook only while `hooks.state` has its hash, under a key that says where it stands.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use client::user_hooks::{self, UserHook};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ONLY_MANAGED, REQUIREMENTS_FILE, Setup, Source};

#[derive(Clone)]
pub struct Hook {
    pub handler: Handler,
    pub key: String,
    pub plugin: Option<Plugin>,
    matcher: Option<String>,
    is_managed: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handler {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub command: String,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub r#async: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_context_limit: Option<u64>,
}

/// Only Codex itself can run the other kinds.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Command,
}

#[derive(Clone)]
pub struct Plugin {
    pub root: PathBuf,
    pub data: PathBuf,
}

impl Setup {
    /// The user's hooks that Codex would run for `event`, if their matcher takes `subject`.
    pub fn trusted_hooks(&self, event: &str, subject: &str) -> Vec<Hook> {
        let trusts_all = self.args.has("--dangerously-bypass-hook-trust");
        let is_allowed = |hook: &Hook| {
            let state =
                |name| self.values("/hooks/state").find_map(|(it, _)| it[&hook.key].get(name));
            let hash = hook.handler.hash(event, hook.matcher.as_deref());
            let is_trusted = trusts_all || state("trusted_hash").is_some_and(|it| *it == hash);
            let is_enabled = state("enabled").is_none_or(|it| it != false);
            hook.is_managed || (is_trusted && is_enabled && self.requirement(ONLY_MANAGED) != true)
        };
        let mut hooks = self.hooks(event);
        hooks.retain(|hook| {
            !self.has_hooks_off()
                && !is_our_hook(&hook.handler.command)
                && user_hooks::matches(hook.matcher.as_deref().unwrap_or_default(), subject)
                && is_allowed(hook)
        });
        hooks
    }

    /// All the command hooks that are set for `event`, in Codex's order.
    pub fn hooks(&self, event: &str) -> Vec<Hook> {
        let mut hooks = Vec::new();
        let mut add = |source: &dyn Display, file: &Value, is_managed, plugin: Option<Plugin>| {
            for (index, group) in file["hooks"][event].as_array().into_iter().flatten().enumerate()
            {
                for (number, handler) in group["hooks"].as_array().into_iter().flatten().enumerate()
                {
                    let Ok(handler) = Handler::deserialize(handler) else { continue };
                    let (key, plugin) = (key(source, event, index, number), plugin.clone());
                    let matcher = group["matcher"].as_str().map(str::to_owned);
                    hooks.push(Hook { handler, key, plugin, matcher, is_managed });
                }
            }
        };
        add(&REQUIREMENTS_FILE, &self.requirements, true, None);
        for layer in &self.layers {
            let is_managed = matches!(layer.source, Source::System | Source::Managed);
            if matches!(layer.source, Source::System | Source::User | Source::Project) {
                let path = layer.path.with_file_name("hooks.json");
                add(&path.display(), &read_json(&path), is_managed, None);
            }
            add(&layer.path.display(), &layer.settings, is_managed, None);
        }
        for (id, file) in self.plugin_files() {
            let Some(plugin) = self.plugin(id) else { continue };
            add(&format!("{id}:{file}"), &read_json(&plugin.root.join(file)), false, Some(plugin));
        }
        hooks
    }

    /// The plugins' files of hooks, as the keys of those that were reviewed name them.
    fn plugin_files(&self) -> BTreeSet<(&str, &str)> {
        let states = self.values("/hooks/state").filter_map(|(state, _)| state.as_object());
        let keys = states.flat_map(|state| state.keys()).filter(|key| !key.starts_with('/'));
        keys.filter_map(|key| key.rsplitn(4, ':').last()?.split_once(':')).collect()
    }

    /// The newest installed version of a plugin that is on.
    fn plugin(&self, id: &str) -> Option<Plugin> {
        let settings = self.values("/plugins").find_map(|(plugins, _)| plugins.get(id))?;
        let (name, market) = id.rsplit_once('@').filter(|_| settings["enabled"] != false)?;
        let folder = self.home.join("plugins");
        let versions = fs_err::read_dir(folder.join("cache").join(market).join(name)).ok()?;
        let versions = versions.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        let root = versions.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok())?;
        Some(Plugin { root, data: folder.join("data").join(format!("{name}-{market}")) })
    }
}

impl Handler {
    /// What Codex knows the hook by: the SHA-256 of its JSON, with defaults filled in and keys sorted.
    pub fn hash(&self, event: &str, matcher: Option<&str>) -> String {
        let mut handler = json!(self);
        handler["async"] = self.r#async.into();
        handler["timeout"] = self.timeout_seconds().into();
        let mut identity = json!({ "event_name": snake_case(event), "hooks": [handler] });
        if let Some(matcher) = matcher {
            identity["matcher"] = matcher.into();
        }
        identity.sort_all_objects();
        let digest = Sha256::digest(identity.to_string());
        digest.iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
    }

    pub fn timeout_seconds(&self) -> u64 {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).max(1)
    }
}

impl UserHook for Hook {
    fn is_async(&self) -> bool {
        self.handler.r#async
    }
}

/// Shows enough of the hook for the user to tell which one it is.
impl Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.60}", self.handler.command.lines().next().unwrap_or_default())
    }
}

/// The key in `hooks.state` of the hook that has these places in its event's array and its group's.
pub fn key(source: impl Display, event: &str, group: usize, handler: usize) -> String {
    format!("{source}:{}:{group}:{handler}", snake_case(event))
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Codex goes on without a file that it cannot read.
fn read_json(path: &Path) -> Value {
    let text = config::files::read_text(path).ok().flatten();
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// Whether a hook's command is one that any pauseless has written.
pub fn is_our_hook(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    words.split_last_chunk::<3>().is_some_and(|(before, last)| {
        *last == HOOK_ARGUMENTS && before.last().is_some_and(|it| it.contains("pauseless"))
    })
}

pub const HOOK_ARGUMENTS: [&str; 3] = ["hook", "--agent", "codex"];
const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
