//! The phrases in which well-known servers say that a prompt is too long. Recognising one saves a
//! probe, and often gives the window. For any other server, the state machine finds the cause with
//! a probe.

use http::StatusCode;

use crate::{Cause, Excess};

impl Cause {
    /// Returns [`Cause::TooLong`] if the status and the message both fit that cause. A 429 does
    /// not, because a limit on tokens per minute has much the same words. A 500 does, because a
    /// relay gives that status to an error in mid-stream.
    pub fn too_long_with(status: StatusCode, message: &str) -> Option<Self> {
        matches!(status.as_u16(), 400 | 403 | 413 | 422 | 500).then(|| Self::too_long(message))?
    }

    /// Returns [`Cause::TooLong`] if the error's message says that the prompt is too long.
    pub fn too_long(message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let is_too_long = says(&TOO_LONG) || (says(&SIZE_NAMES) && says(&EXCESS_WORDS));
        is_too_long.then(|| Self::TooLong(Excess::read(&message)))
    }
}

impl Excess {
    /// Finds the counts in a lowercase message which says that a prompt is too long. If the message
    /// names only the window, `tokens` is one more than the window.
    fn read(message: &str) -> Option<Self> {
        let message = message.replace(',', "");
        let counts = |text: &str| -> Vec<u64> {
            let numbers = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
            numbers.filter(|number| PLAUSIBLE_TOKENS.contains(number)).collect()
        };
        let named = WINDOW_FOLLOWS
            .iter()
            .find_map(|phrase| counts(message.split_once(phrase)?.1).first().copied());
        let (tokens, window) = match (named, &counts(&message)[..]) {
            (Some(window), all) => (all.iter().copied().fold(window, u64::max), window),
            // The window is the smaller of the first two numbers, unless those are the sizes of the
            // prompt and the output.
            (None, &[a, b, ..]) if !message.contains("max_new_tokens") => (a.max(b), a.min(b)),
            _ => return None,
        };
        Some(Self { tokens: tokens.max(window + 1), window })
    }
}

const TOO_LONG: [&str; 7] = [
    "prompt is too long",
    "input is too long",
    "model token limit",
    "maximum context length",
    "maximum model length",
    "maximum prompt length",
    "`inputs` tokens",
];
/// These phrases also occur in other errors, such as one for a long window that the plan does not
/// cover. So they count only beside one of `EXCESS_WORDS`.
const SIZE_NAMES: [&str; 5] =
    ["context length", "context_length", "context size", "context window", "input token count"];
const EXCESS_WORDS: [&str; 10] = [
    "exceed",
    "must be less",
    "too long",
    "too large",
    "too many",
    "longer than",
    "larger than",
    "greater than",
    "overflow",
    " fit",
];
const WINDOW_FOLLOWS: [&str; 3] = ["context length is", "model token limit", "prompt length is"];
const PLAUSIBLE_TOKENS: std::ops::Range<u64> = 2_000..100_000_000;
