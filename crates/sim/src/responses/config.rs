//! What a test can choose about the Responses API.

/// What OpenAI's documentation leaves open. The default is `true` for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenAiUnknowns {
    /// Reasoning that followed the summarised items stays valid behind a `compaction` item.
    pub reasoning_survives_compaction: bool,
    /// ChatGPT's backend takes a gateway's own requests.
    pub own_requests: bool,
    /// A plan's cache lasts 30 minutes, like a key's, and not five.
    pub plan_cache_lasts: bool,
    /// `prewarm` reads and renews the entry that the client wrote.
    pub prewarm_renews: bool,
    /// Another account's reasoning is dropped, and not refused.
    pub foreign_reasoning_dropped: bool,
    /// A `compaction` item and an encrypted agent message open under another account.
    pub items_cross_accounts: bool,
}

/// How a streamed request learns that it exceeds the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TooLong {
    /// A 400.
    #[default]
    Status,
    /// A 200 with `response.created`, and then `response.failed`.
    Failed,
    /// A 200 with `response.failed` alone.
    FailedAtOnce,
}

impl OpenAiUnknowns {
    /// Every switch set to `answer`.
    pub fn all(answer: bool) -> Self {
        Self {
            reasoning_survives_compaction: answer,
            own_requests: answer,
            plan_cache_lasts: answer,
            prewarm_renews: answer,
            foreign_reasoning_dropped: answer,
            items_cross_accounts: answer,
        }
    }

    /// All on, each one off by itself, and all off.
    pub fn each_way() -> [Self; 8] {
        let on = Self::all(true);
        [
            on,
            Self { reasoning_survives_compaction: false, ..on },
            Self { own_requests: false, ..on },
            Self { plan_cache_lasts: false, ..on },
            Self { prewarm_renews: false, ..on },
            Self { foreign_reasoning_dropped: false, ..on },
            Self { items_cross_accounts: false, ..on },
            Self::all(false),
        ]
    }
}

impl Default for OpenAiUnknowns {
    fn default() -> Self {
        Self::all(true)
    }
}

impl TooLong {
    pub const ALL: [Self; 3] = [Self::Status, Self::Failed, Self::FailedAtOnce];
}
