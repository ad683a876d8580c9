//! How long a summary may be in a given window.

use crate::Reply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Length {
    /// The number of words that the instructions allow.
    words: u64,
    /// The limit on the reply's tokens, thinking included. It is `None` if the window is so large
    /// that the client's own limit can stay.
    pub max_output_tokens: Option<u64>,
    window: u64,
}

impl Length {
    /// Chooses the length for the summary of a prompt that has `prompt_tokens` tokens.
    pub fn new(window: u64, prompt_tokens: u64) -> Self {
        let words = (window / TOKENS_OF_WINDOW_PER_WORD / 50 * 50).clamp(MIN_WORDS, MAX_WORDS);
        // Some servers refuse a request whose prompt and limit together exceed the window.
        let room = window.saturating_sub(prompt_tokens + INSTRUCTION_TOKENS);
        let max_output_tokens = (words < MAX_WORDS).then(|| room.min(window / 4).max(words * 2));
        Self { words, max_output_tokens, window }
    }

    /// Whether the server has ignored the limit on the reply, and is still writing.
    pub fn is_exceeded_by(self, reply: &Reply) -> bool {
        self.max_output_tokens.is_some_and(|most| reply.output_bytes > most * MAX_BYTES_PER_TOKEN)
    }

    /// Whether the reply ran into the window or its limit. Some servers call such a reply complete.
    pub fn has_cut(self, reply: &Reply) -> bool {
        reply.usage.is_some_and(|usage| {
            let fills_window = (usage.context + usage.output).abs_diff(self.window) <= 2;
            fills_window || Some(usage.output) == self.max_output_tokens
        })
    }

    pub(super) fn words_as_text(self) -> String {
        match self.words {
            words @ ..1_000 => words.to_string(),
            words => format!("{},{:03}", words / 1_000, words % 1_000),
        }
    }
}

impl Default for Length {
    /// The full length, for a window so large that it sets no bound.
    fn default() -> Self {
        Self::new(u64::MAX, 0)
    }
}

/// With this ratio a summary reaches its full length in a window of 128k, and takes about a
/// twentieth of that window.
const TOKENS_OF_WINDOW_PER_WORD: u64 = 32;
const MIN_WORDS: u64 = 200;
const MAX_WORDS: u64 = 4_000;
const INSTRUCTION_TOKENS: u64 = 1_000;
const MAX_BYTES_PER_TOKEN: u64 = 8;
