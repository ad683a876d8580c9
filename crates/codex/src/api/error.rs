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
    let error = read(status, &envelope["error"]);
    // ChatGPT's backend has errors with only this.
    let message = [&error.message, envelope["detail"].as_str().unwrap_or_default()]
        .into_iter()
        .find(|text| !text.is_empty());
    ApiError {
        message: message.map_or_else(|| String::from_utf8_lossy(body).into(), Into::into),
        ..error
    }
}

/// An error in a stream, with the status that it would have had outside one.
pub(super) fn of_event(json: &str) -> ApiError {
    let error: Value = serde_json::from_str(json).unwrap_or_default();
    let is =
        |names: &[&str]| names.iter().any(|name| error["code"] == *name || error["type"] == *name);
    let status = match () {
        () if is(&[PLAN_LIMIT, NO_CREDIT, "rate_limit_exceeded"]) => StatusCode::TOO_MANY_REQUESTS,
        () if is(&[TOO_LONG, BAD_CIPHERTEXT, "invalid_prompt", "invalid_request_error"]) => {
            StatusCode::BAD_REQUEST
        }
        () if is(&[OVERLOADED, "slow_down"]) => StatusCode::SERVICE_UNAVAILABLE,
        () => StatusCode::INTERNAL_SERVER_ERROR,
    };
    read(status, &error)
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
        _ if status != StatusCode::BAD_REQUEST => known.cause,
        _ if known.message.contains("'reasoning'") => Cause::Thinking,
        _ => Cause::too_long(&known.message).unwrap_or(known.cause),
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

pub const PLAN_LIMIT: &str = "usage_limit_reached";
pub(super) const NO_CREDIT: &str = "insufficient_quota";
const TOO_LONG: &str = "context_length_exceeded";
const BAD_CIPHERTEXT: &str = "invalid_encrypted_content";
const OVERLOADED: &str = "server_is_overloaded";
