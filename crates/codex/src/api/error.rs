//! The API's errors: writing ours in its form, and telling what its own mean.

use conversation::{ApiError, Cause, Excess};
use http::StatusCode;
use serde_json::{Value, json};

pub fn too_long(excess: Excess) -> ApiError {
    let message = "Your input exceeds the context window of this model.";
    ApiError {
        code: Some(TOO_LONG.into()),
        cause: Cause::TooLong(Some(excess)),
        ..ApiError::new(StatusCode::BAD_REQUEST, message)
    }
}

/// A body that is not the API's envelope becomes the message.
pub fn parse(status: StatusCode, body: &[u8]) -> ApiError {
    let envelope: Value = serde_json::from_slice(body).unwrap_or_default();
    let error = read(status, envelope.get("error").unwrap_or(&envelope));
    // Some errors of ChatGPT's backend have only a `detail` field.
    let message = [&error.message, envelope["detail"].as_str().unwrap_or_default()]
        .into_iter()
        .find(|text| !text.is_empty());
    let message: String = message.map_or_else(|| String::from_utf8_lossy(body).into(), Into::into);
    let cause = match error.cause {
        Cause::Invalid | Cause::TooLarge | Cause::Service => Cause::too_long_with(status, &message),
        _ => None,
    };
    ApiError { cause: cause.unwrap_or(error.cause), message, ..error }
}

/// An error in a stream, with the status that it would have had outside one.
pub(super) fn of_event(data: &[u8]) -> ApiError {
    let event: Value = serde_json::from_slice(data).unwrap_or_default();
    let status_of_name = |name: &str| match name {
        PLAN_LIMIT | RATE_LIMIT | "rate_limit_error" => Some(429),
        _ if is_about_billing(name) => Some(429),
        TOO_LONG | BAD_CIPHERTEXT | "invalid_prompt" | "invalid_request_error" => Some(400),
        "invalid_api_key" | "authentication_error" => Some(401),
        "server_error" => Some(500),
        OVERLOADED | "slow_down" => Some(503),
        _ => None,
    };
    let error = event.get("error").unwrap_or(&event);
    ApiError::from_event(error, status_of_name, |status| parse(status, data))
}

/// Writes the error for a stream whose status has been sent. Codex takes a plan's limit in an event
/// as final, and shows no time of reset. So that error is sent as a rate limit, after which Codex
/// retries and gets the whole 429.
pub(super) fn in_stream(error: &ApiError) -> Value {
    if ![&error.kind, &error.code].iter().any(|name| name.as_deref() == Some(PLAN_LIMIT)) {
        return to_json(error);
    }
    json!({ "type": "rate_limit_error", "code": RATE_LIMIT, "message": error.message })
}

pub fn to_json(error: &ApiError) -> Value {
    let kind = error.kind.as_deref().unwrap_or(match error.status.as_u16() {
        429 => "rate_limit_error",
        400..500 => "invalid_request_error",
        _ => "server_error",
    });
    let mut json = json!({ "type": kind, "code": error.code, "message": error.message });
    if let Some(resets) = error.resets {
        json["resets_at"] = resets.into();
    }
    json
}

fn read(status: StatusCode, error: &Value) -> ApiError {
    let text = |name: &str| error[name].as_str().map(str::to_owned);
    let known = ApiError::new(status, text("message").unwrap_or_default());
    let code = text("code");
    let cause = match code.as_deref() {
        // The API's words name no size.
        Some(TOO_LONG) => Cause::too_long(&known.message).unwrap_or(Cause::TooLong(None)),
        Some(BAD_CIPHERTEXT) => Cause::Thinking,
        _ if status == StatusCode::BAD_REQUEST && known.message.contains("'reasoning'") => {
            Cause::Thinking
        }
        _ => known.cause,
    };
    let overloaded = code.as_deref() == Some(OVERLOADED);
    ApiError {
        kind: text("type"),
        code,
        cause,
        overloaded,
        resets: error["resets_at"].as_i64(),
        ..known
    }
}

/// Whether an error's type or code says that a key's credit or budget is used up.
pub(super) fn is_about_billing(name: &str) -> bool {
    [NO_CREDIT, "credit_balance_exhausted", "organization_usage_limit_exceeded"].contains(&name)
        || name.ends_with("_spend_limit_exceeded")
}

pub const PLAN_LIMIT: &str = "usage_limit_reached";
const NO_CREDIT: &str = "insufficient_quota";
const TOO_LONG: &str = "context_length_exceeded";
const BAD_CIPHERTEXT: &str = "invalid_encrypted_content";
const OVERLOADED: &str = "server_is_overloaded";
const RATE_LIMIT: &str = "rate_limit_exceeded";
