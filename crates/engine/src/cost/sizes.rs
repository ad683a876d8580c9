//! What a summary costs and leaves in real sessions. docs/cost.md says how each size was measured.

use super::usage::Usage;

/// The average sizes of one client's summaries.
#[derive(Clone, Copy, Debug)]
pub struct SummarySizes {
    /// The output of a request for a summary, with its reasoning.
    pub output_tokens: u64,
    /// What the client's own compaction leaves beside the system prompt and tools.
    pub compacted_tokens: u64,
    /// What the model reads again after any summary.
    pub reread_tokens: u64,
    /// The share of a history that a swap carries, which is mostly its dialogue.
    pub carried_share: f64,
}

impl SummarySizes {
    /// The sizes of the client on which most was measured. The policy uses them for every client,
    /// since those of the other add up to about the same cost.
    pub const TYPICAL: Self = Self {
        output_tokens: 5_500,
        compacted_tokens: 13_200,
        reread_tokens: 11_000,
        carried_share: 0.047,
    };

    /// A request for a summary of `context` tokens, of which the cache holds `read`.
    pub(crate) fn summary_usage(&self, context: u64, read: u64) -> Usage {
        Usage { output: self.output_tokens, ..Usage::of_summary(context, read) }
    }

    /// What a swap puts in place of `covered` tokens of history, after `earlier` other summaries.
    pub(crate) fn swap_tokens(&self, covered: u64, earlier: u64, window: u64) -> u64 {
        MIN_SWAP_TOKENS + self.carried_tokens(covered, earlier, window)
    }

    /// The part of a swap that grows with the history: the dialogue, and the earlier findings.
    pub(crate) fn carried_tokens(&self, covered: u64, earlier: u64, window: u64) -> u64 {
        let dialogue = (covered as f64 * self.carried_share) as u64;
        let findings = earlier.saturating_mul(FINDINGS_TOKENS).min(MAX_FINDINGS_TOKENS);
        dialogue.min(MAX_DIALOGUE_TOKENS).min(window / 10) + findings
    }
}

/// The summary's text, and the state that does not grow with the history.
const MIN_SWAP_TOKENS: u64 = 4_500;
/// The dialogue's default budget in a large window. A budget counts four bytes as a token, and real
/// prose has as few as 3.2.
const MAX_DIALOGUE_TOKENS: u64 = 62_500;
/// What is kept of each earlier summary.
const FINDINGS_TOKENS: u64 = 2_000;
const MAX_FINDINGS_TOKENS: u64 = 5_000;
