//! Other providers' errors, whose shapes and words all differ.

use conversation::{ApiError, Excess};
use http::StatusCode;
use serde_json::Value;

use crate::api::error;

/// The error in Anthropic's form. One for a prompt that is too long gets Anthropic's very words,
/// with the figures of `expected` where the provider gives none.
pub fn read_error(status: StatusCode, body: &[u8], expected: Excess) -> ApiError {
    let message = describe(body);
    let lowered = message.to_lowercase();
    let limited = matches!(status.as_u16(), 401 | 402 | 403 | 429);
    if limited || !TOO_LONG.iter().any(|phrase| lowered.contains(phrase)) {
        return error::worded(status, message);
    }
    let plain = lowered.replace(',', "");
    let numbers = |text: &str| -> Vec<u64> {
        let numbers = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
        numbers.filter(|it| (2_000..100_000_000).contains(it)).collect()
    };
    let named =
        plain.split_once("context length is").and_then(|(_, rest)| numbers(rest).first().copied());
    let (tokens, window) = match (named, &numbers(&plain)[..]) {
        (Some(window), all) => (all.iter().copied().fold(window, u64::max), window),
        // The window is the smaller of the first two, unless they are the prompt and the output.
        (None, &[a, b, ..]) if !plain.contains("max_new_tokens") => (a.max(b), a.min(b)),
        _ => (expected.tokens, expected.window.min(expected.tokens.max(4_000) / 10 * 9)),
    };
    error::too_long(Excess { tokens: tokens.max(window + 1), window: window.min(expected.window) })
}

/// The words in an error's body, on one short line.
pub(crate) fn describe(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    // A router wraps the error of the provider behind it.
    let places = [
        "/error/metadata/raw",
        "/error/message",
        "/0/error/message",
        "/error",
        "/message",
        "/detail",
    ];
    let text = match places.into_iter().find_map(|place| json.pointer(place)?.as_str()) {
        Some(text) if text.starts_with('{') => return describe(text.as_bytes()),
        Some(text) => text.into(),
        None => String::from_utf8_lossy(body),
    };
    let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
    words.take(MAX_MESSAGE_CHARS).collect::<String>().trim_end().to_owned()
}

const TOO_LONG: [&str; 10] = [
    "prompt is too long",
    "input is too long",
    "context length",
    "context_length",
    "context size",
    "context window",
    "maximum model length",
    "maximum prompt length",
    "input token count",
    "`inputs` tokens",
];
const MAX_MESSAGE_CHARS: usize = 500;
