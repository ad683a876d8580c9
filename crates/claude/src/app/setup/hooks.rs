//! The hooks that the client would run for an event.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use client::user_hooks::{UserHook, matches};
use serde::Deserialize;
use serde_json::Value;

use super::plugins::Plugin;
use super::{Setup, Source};

pub struct Hook {
    pub handler: Handler,
    pub plugin: Option<Arc<Plugin>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handler {
    #[serde(rename = "type")]
    pub kind: String,
    /// In seconds.
    pub timeout: Option<f64>,
    pub command: String,
    /// If arguments are given, `command` is a program and no shell is involved.
    pub args: Option<Vec<String>>,
    pub shell: Option<String>,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub allowed_env_vars: Vec<String>,
    r#async: bool,
    async_rewake: bool,
    /// A condition on a tool call, which no other event meets.
    r#if: Option<String>,
    tool: String,
}

impl Setup {
    /// The user's hooks for `event` whose matcher takes `subject`, each once, and without ours.
    ///
    /// The client runs no hook at all, ours included, before the folder is trusted. So the hook call
    /// that leads here shows that it is.
    pub fn hooks(&self, event: &str, subject: &str) -> Vec<Hook> {
        let managed = || self.layers.iter().filter(|(source, _)| *source == Source::Managed);
        let is_off = ["--safe-mode", "--bare"].iter().any(|option| self.has_option(option))
            || managed().any(|(_, layer)| layer["disableAllHooks"] == true);
        if is_off {
            return Vec::new();
        }
        let only_managed = self.hooks_stopper().is_some();
        let layers = self
            .layers
            .iter()
            .rev()
            .filter(|(source, _)| !only_managed || *source == Source::Managed);
        let mut sources: Vec<_> = layers.map(|(_, layer)| (layer["hooks"].clone(), None)).collect();
        if !only_managed {
            for plugin in self.plugins().into_iter().map(Arc::new) {
                sources
                    .extend(plugin.hooks.iter().map(|hooks| (hooks.clone(), Some(plugin.clone()))));
            }
        }

        let mut hooks: Vec<Hook> = Vec::new();
        for (events, plugin) in sources {
            let groups = events[event].as_array().into_iter().flatten();
            let groups = groups
                .filter(|group| matches(group["matcher"].as_str().unwrap_or_default(), subject));
            let handlers = groups.filter_map(|group| group["hooks"].as_array()).flatten();
            for handler in handlers.filter_map(|handler| Handler::deserialize(handler).ok()) {
                let hook = Hook { handler, plugin: plugin.clone() };
                if hook.handler.r#if.is_none() && !is_ours(&hook.handler.command) {
                    // The stronger source's copy wins.
                    hooks.retain(|other| other.identity() != hook.identity());
                    hooks.push(hook);
                }
            }
        }
        hooks
    }

    /// The strings that all sources list under `name`. `None` if no source has the setting.
    pub fn merged_list(&self, name: &str) -> Option<Vec<&str>> {
        let mut lists =
            self.layers.iter().filter_map(|(_, layer)| layer[name].as_array()).peekable();
        lists.peek()?;
        Some(lists.flatten().filter_map(Value::as_str).collect())
    }
}

impl Hook {
    fn identity(&self) -> impl PartialEq {
        let Handler { command, args, url, tool, .. } = &self.handler;
        (self.plugin.as_ref().map(|plugin| &plugin.root), command, args, url, tool)
    }
}

impl UserHook for Hook {
    fn is_async(&self) -> bool {
        self.handler.r#async || self.handler.async_rewake
    }
}

/// A URL's path and query may hold a secret.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Handler { url, command, tool, .. } = &self.handler;
        let url = reqwest::Url::parse(url).ok();
        let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
        write!(f, "{:.60}{host}{tool}", command.lines().next().unwrap_or_default())
    }
}

pub(super) fn is_ours(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    matches!(&words[..], [program, word] if program.ends_with("/pauseless") && word == "hook")
}
