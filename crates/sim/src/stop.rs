//! Why a reply ended.

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    EndTurn,
    ToolUse,
    MaxTokens,
    Refusal,
    ModelContextWindowExceeded,
    Compaction,
}

impl Stop {
    /// The five ways in which a compaction ends in a 200 with no summary.
    pub const WITHOUT_SUMMARY: [Self; 5] = [
        Self::MaxTokens,
        Self::ModelContextWindowExceeded,
        Self::ToolUse,
        Self::Refusal,
        Self::EndTurn,
    ];
}
