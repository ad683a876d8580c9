//! Each client's own secondary. The mode, the cap and the exclusions hold for both.

use serde::{Deserialize, Serialize};

use super::Overflow;

/// A place for a secondary in the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// Claude Code's, in `[overflow]` itself: any provider, after a chain of the plan's models.
    Provider,
    /// Codex's, in `[overflow.codex]`: a key for `upstream.openai_url`.
    OpenAiKey,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpenAiKey {
    pub enabled: bool,
    /// The variable that holds the key. Without it, the key is in the keychain.
    #[serde(deserialize_with = "super::variable_name")]
    pub key_env: Option<String>,
}

impl Slot {
    pub const ALL: [Self; 2] = [Self::Provider, Self::OpenAiKey];

    /// Stands for the client's model where there is no request to go by.
    pub fn usual_model(self) -> &'static str {
        match self {
            Self::Provider => "claude-opus-5-6",
            Self::OpenAiKey => "gpt-6.3-astra",
        }
    }

    pub fn setup_command(self) -> &'static str {
        match self {
            Self::Provider => "pauseless overflow setup",
            Self::OpenAiKey => "pauseless overflow setup --agent codex",
        }
    }

    /// The table that has its settings.
    pub fn table(self) -> &'static str {
        match self {
            Self::Provider => "overflow",
            Self::OpenAiKey => "overflow.codex",
        }
    }

    /// How the names of its keys start in the keychain. Neither starts with the other.
    pub fn keychain_prefix(self) -> &'static str {
        match self {
            Self::Provider => "overflow ",
            Self::OpenAiKey => "overflow-codex ",
        }
    }
}

impl Overflow {
    /// The plan's other models, which are tried before this secondary.
    pub fn chain_of(&self, slot: Slot) -> &[String] {
        if slot == Slot::Provider { &self.chain } else { &[] }
    }
}
