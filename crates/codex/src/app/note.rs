//! What `enable` notes beside its values in a file of Codex's, as a variable of our MCP server. A
//! comment would not outlast the tools that rewrite the file.

use std::collections::BTreeMap;

use client::install::REPLACED;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::additions::MCP_SERVER;
use super::provider::Provider;

/// The note on one provider's base URL. The outermost note is about `openai_base_url`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Note {
    /// Our base URL.
    #[serde(skip_serializing_if = "String::is_empty")]
    url: String,
    /// The base URL that ours replaced, or null. It is left out if it may hold a secret.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub before: Option<Value>,
    /// The route has a proxy or certificates that came from variables.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_shell: bool,
    /// The notes on custom providers, by id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    providers: BTreeMap<String, Note>,
}

impl Note {
    /// Finds the note in the table `mcp_servers`, if it says that `url` is our base URL for the
    /// provider.
    pub fn on(provider: &Provider, url: &str, servers: &Value) -> Option<Self> {
        let mut all: Self =
            serde_json::from_str(servers[MCP_SERVER]["env"][REPLACED].as_str()?).ok()?;
        let note = std::mem::take(all.about(provider));
        (note.url == url && !url.is_empty()).then_some(note)
    }

    pub fn add(&mut self, provider: &Provider, url: String, before: Value, from_shell: bool) {
        let note = self.about(provider);
        let before = Some(before).filter(client::install::may_be_noted);
        (note.url, note.before, note.from_shell) = (url, before, from_shell);
    }

    fn about(&mut self, provider: &Provider) -> &mut Self {
        match provider {
            Provider::Custom(id) => self.providers.entry(id.clone()).or_default(),
            _ => self,
        }
    }
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}
