//! The causes among which every token is divided.

use schemars::JsonSchema;
use serde::Serialize;

use crate::cost::Kind;

/// Each token has exactly one cause, so the causes add up to the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Rereading,
    NewInput,
    Output,
    MissExpired,
    MissModelChanged,
    MissHeadChanged,
    MissHistoryChanged,
    MissSwap,
    MissOverflow,
    MissUnexplained,
    Subagents,
    Auxiliary,
    Compaction,
    Summaries,
    KeepWarm,
    Handoffs,
}

/// The causes in few enough groups for a chart to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "CauseGroup")]
pub enum Group {
    Rereading,
    NewInput,
    Output,
    CacheMisses,
    Subagents,
    Auxiliary,
    Pauseless,
}

impl Cause {
    /// The one cause of a whole request. `None` for a turn of a main conversation, whose tokens
    /// have several.
    pub(super) fn of_whole(kind: Kind, in_subagent: bool) -> Option<Self> {
        match kind {
            Kind::Summary => Some(Self::Summaries),
            Kind::KeepWarm => Some(Self::KeepWarm),
            Kind::Handoff => Some(Self::Handoffs),
            Kind::Auxiliary => Some(Self::Auxiliary),
            Kind::Turn | Kind::Compaction if in_subagent => Some(Self::Subagents),
            Kind::Compaction => Some(Self::Compaction),
            Kind::Turn => None,
        }
    }

    pub fn group(self) -> Group {
        match self {
            Self::Rereading => Group::Rereading,
            Self::NewInput => Group::NewInput,
            Self::Output => Group::Output,
            Self::MissExpired
            | Self::MissModelChanged
            | Self::MissHeadChanged
            | Self::MissHistoryChanged
            | Self::MissSwap
            | Self::MissOverflow
            | Self::MissUnexplained => Group::CacheMisses,
            Self::Subagents => Group::Subagents,
            Self::Auxiliary | Self::Compaction => Group::Auxiliary,
            Self::Summaries | Self::KeepWarm | Self::Handoffs => Group::Pauseless,
        }
    }

    /// The cause's name in a table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rereading => "Rereading context",
            Self::NewInput => "New input",
            Self::Output => "Output",
            Self::MissExpired => "Cache misses: expired",
            Self::MissModelChanged => "Cache misses: model changed",
            Self::MissHeadChanged => "Cache misses: tools or settings changed",
            Self::MissHistoryChanged => "Cache misses: history changed",
            Self::MissSwap => "Cache misses: swap or restore",
            Self::MissOverflow => "Cache misses: overflow",
            Self::MissUnexplained => "Cache misses: unexplained",
            Self::Subagents => "Subagents",
            Self::Auxiliary => "The agent's auxiliary requests",
            Self::Compaction => "The agent's own compaction",
            Self::Summaries => "pauseless: summaries",
            Self::KeepWarm => "pauseless: keep-warm reads",
            Self::Handoffs => "pauseless: handoffs",
        }
    }
}

impl Group {
    /// The group's name within a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rereading => "rereading",
            Self::NewInput => "new input",
            Self::Output => "output",
            Self::CacheMisses => "cache misses",
            Self::Subagents => "subagents",
            Self::Auxiliary => "auxiliary",
            Self::Pauseless => "pauseless",
        }
    }
}
