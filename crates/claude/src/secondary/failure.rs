//! Other providers' errors, whose shapes and words all differ.

use client::overflow::Broken;
use conversation::{ApiError, Cause, Excess};
use http::StatusCode;
use serde_json::Value;

use crate::api::error;

/// The error in Anthropic's form. One for a prompt that is too long gets Anthropic's very words,
/// with the figures of `expected` where the provider gives none.
pub fn read_error(status: StatusCode, body: &[u8], expected: Excess) -> ApiError {
    let message = describe(body);
    // Gemini answers a wrong key with a 400.
    let is_about_key = ["API key not valid", "valid API key", "API key expired"];
    if status == StatusCode::BAD_REQUEST && is_about_key.iter().any(|it| message.contains(it)) {
        return ApiError::new(StatusCode::UNAUTHORIZED, message);
    }
    let limited = matches!(status.as_u16(), 401 | 402 | 429);
    let (Some(Cause::TooLong(named)), false) = (Cause::too_long(&message), limited) else {
        return error::worded(status, message);
    };
    let guessed = Excess { window: expected.tokens.max(4_000) / 10 * 9, ..expected };
    let Excess { tokens, window } = named.unwrap_or(guessed);
    let window = window.min(expected.window);
    error::too_long(Excess { tokens: tokens.max(window + 1), window })
}

/// Reads the data of an event that holds an error.
pub fn said(data: &str) -> Broken {
    Broken::Said(error::of_event(data.as_bytes()).status, describe(data.as_bytes()))
}

/// The words in an error's body, on one short line.
fn describe(body: &[u8]) -> String {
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

const MAX_MESSAGE_CHARS: usize = 500;
