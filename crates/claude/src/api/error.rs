//! The API's errors: writing ours in its form, and telling what its own mean.

use conversation::{ApiError, Cause, Excess};
use http::StatusCode;
use serde_json::{Value, json};

/// Writes the error for a long prompt in the words that make Claude Code compact its own history.
pub fn too_long(Excess { tokens, window }: Excess) -> ApiError {
    let message = format!("prompt is too long: {tokens} tokens > {window} maximum");
    worded(StatusCode::BAD_REQUEST, message)
}

/// An error whose cause follows from its words too.
pub fn worded(status: StatusCode, message: impl Into<String>) -> ApiError {
    let error = ApiError::new(status, message);
    ApiError { cause: cause(&error), ..error }
}

/// A body that is not the API's envelope becomes the message.
pub fn parse(status: StatusCode, body: &[u8]) -> ApiError {
    let envelope: Value = serde_json::from_slice(body).unwrap_or_default();
    let text = |pointer| envelope.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let message = text("/error/message").or(text("/message")).or(text("/error"));
    let message = message.unwrap_or_else(|| String::from_utf8_lossy(body).into());
    let kind = text("/error/type");
    let error = ApiError {
        overloaded: kind.as_deref() == Some(OVERLOADED),
        kind,
        code: text("/error/details/error_code"),
        ..ApiError::new(status, message)
    };
    ApiError { cause: cause(&error), ..error }
}

/// An error in a stream, with the status that it would have had outside one.
pub fn of_event(data: &[u8]) -> ApiError {
    let event: Value = serde_json::from_slice(data).unwrap_or_default();
    let status_of_kind = |kind: &str| KINDS.iter().find(|it| it.1 == kind).map(|it| it.0);
    let error = event.get("error").unwrap_or(&event);
    ApiError::from_event(error, status_of_kind, |status| parse(status, data))
}

pub fn envelope(error: &ApiError) -> Value {
    let named = KINDS.iter().find(|(status, _)| *status == error.status.as_u16()).map(|it| it.1);
    let general = if error.status.is_client_error() { INVALID } else { "api_error" };
    let kind = error.kind.as_deref().or(named).unwrap_or(general);
    let mut inner = json!({ "type": kind, "message": error.message });
    if let Some(code) = &error.code {
        inner["details"] = json!({ "error_code": code });
    }
    json!({ "type": "error", "error": inner })
}

/// Refines the cause that the status gives.
fn cause(error: &ApiError) -> Cause {
    let message = error.message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match error.status.as_u16() {
        _ if error.code.as_ref().is_some_and(|code| code.starts_with("compaction_")) => {
            Cause::Compaction
        }
        400 if says(&["you have reached your specified", "credit balance"]) => Cause::Limit,
        400 if says(&["`max_tokens` exceed context limit"]) => Cause::NoRoomForOutput,
        _ if let Some(too_long) = Cause::too_long_with(error.status, &message) => too_long,
        400 if says(&["too much media", "too many images and documents"]) => Cause::TooLarge,
        400 if says(&["`thinking` block", "`redacted_thinking`"]) => Cause::Thinking,
        400 | 403 | 422 if says(&["compaction", "compact-20"]) => Cause::Compaction,
        _ => error.cause,
    }
}

const OVERLOADED: &str = "overloaded_error";
const INVALID: &str = "invalid_request_error";
/// The API's name for the error of each status.
const KINDS: [(u16, &str); 8] = [
    (400, INVALID),
    (401, "authentication_error"),
    (402, "billing_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (413, "request_too_large"),
    (429, "rate_limit_error"),
    (529, OVERLOADED),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_that_is_too_long_is_known_in_any_providers_words() {
        let too_long = |tokens, window| Cause::TooLong(Some(Excess { tokens, window }));
        for (status, message, cause) in [
            (400, "prompt is too long: 210000 tokens > 200000 maximum", too_long(210_000, 200_000)),
            (400, "Input is too long for requested model.", Cause::TooLong(None)),
            (
                400,
                "this request exceeded model token limit: 45000 (requested: 52000)",
                too_long(52_000, 45_000),
            ),
            (400, "This model's maximum context length is 45000 tokens", too_long(45_001, 45_000)),
            (
                403,
                "Input token count + max_tokens must be less than the context length of the model",
                Cause::TooLong(None),
            ),
            (400, "Too much media: 0 document pages + 101 images > 100", Cause::TooLarge),
            (403, "The 1M context window needs usage credits", Cause::Invalid),
            (429, "exceeded model token limit: 30000 per minute", Cause::Limit),
            // Claude Code mends this one itself, by asking for less output.
            (
                400,
                "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
                Cause::NoRoomForOutput,
            ),
        ] {
            let error = worded(StatusCode::from_u16(status).unwrap(), message);
            assert_eq!(error.cause, cause, "{message}");
        }
    }
}
