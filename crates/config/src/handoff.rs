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
    /// The model that writes a Claude Code session's handoff, in place of the session's own.
    pub model: Option<String>,
    /// The model that writes a Codex session's handoff, in place of the session's own.
    pub codex_model: Option<String>,
    /// The most that handoffs may cost in a day, at API prices.
    pub daily_cap: Dollars,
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
