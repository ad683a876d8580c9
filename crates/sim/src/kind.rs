//! What a request is for.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A turn of a conversation, main or subagent.
    Ordinary,
    /// On-demand compaction.
    SignedSummary,
    /// The gateway's request for a summary in text.
    TextSummary,
    /// The client's own request for a summary.
    ClientCompaction,
    /// `max_tokens: 0`, `prewarm`, or the gateway's request for a tiny reply.
    KeepWarm,
    /// A title, a probe or a side question.
    Side,
    CountTokens,
    /// Another path, or a request that could not be read.
    Other,
}

impl Kind {
    /// Whether it is one of the gateway's two forms of summary.
    pub fn is_summary(self) -> bool {
        matches!(self, Self::SignedSummary | Self::TextSummary)
    }

    pub(crate) fn writes_summary(self) -> bool {
        self.is_summary() || self == Self::ClientCompaction
    }
}
