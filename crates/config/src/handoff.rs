//! The `[handoff]` settings.

use serde::{Deserialize, Serialize};

use crate::units::Dollars;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Handoff {
    /// Off, a HANDOFF.md is neither written nor read.
    pub enabled: bool,
    pub commit: bool,
    pub notify: bool,
    /// A session gets a handoff if it has this many typed prompts, or has changed `min_files`.
    pub min_prompts: u32,
    pub min_files: u32,
    /// Writes in place of a Claude Code session's own model.
    pub model: Option<String>,
    /// The same for Codex.
    pub codex_model: Option<String>,
    /// The most that handoffs may cost in a day, at API prices.
    pub daily_cap: Dollars,
}

impl Handoff {
    /// The model that writes for the sessions of the client with this id, if it is not their own.
    pub fn model_for(&self, client: &str) -> Option<&str> {
        let model = if client == "codex" { &self.codex_model } else { &self.model };
        model.as_deref().filter(|model| !model.trim().is_empty())
    }
}

impl Default for Handoff {
    fn default() -> Self {
        Self {
            enabled: true,
            commit: true,
            notify: true,
            min_prompts: 3,
            min_files: 3,
            model: None,
            codex_model: None,
            daily_cap: Dollars(10.0),
        }
    }
}
