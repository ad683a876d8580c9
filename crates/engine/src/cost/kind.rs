//! What a request was for.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Kind {
    /// A step of a conversation, the main one or a subagent's.
    #[default]
    Turn,
    /// A title, a permission check or a side question.
    Auxiliary,
    /// The client's own compaction.
    Compaction,
    Summary,
    KeepWarm,
    Handoff,
}

impl Kind {
    /// Whether the request exists only because of the gateway.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Summary | Self::KeepWarm | Self::Handoff)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
