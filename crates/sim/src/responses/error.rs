//! OpenAI's errors.

use serde_json::{Value, json};

use crate::limits::unix_seconds;
use crate::{ApiError, Fault, Record};

pub(crate) const TOO_LONG: &str = "context_length_exceeded";
pub(super) const PLAN_LIMIT: &str = "usage_limit_reached";

/// It names neither the size nor the window.
pub(super) fn too_long() -> ApiError {
    let message = "Your input exceeds the context window of this model. \
                   Please adjust your input and try again.";
    ApiError::invalid(message).with_code(TOO_LONG)
}

pub(crate) fn overloaded() -> ApiError {
    ApiError::new(503, "Our servers are currently overloaded.").with_code("server_error")
}

/// The error that is sent in place of a 200, if any.
pub(super) fn of_fault(fault: &Fault, streamed: bool) -> Option<ApiError> {
    let error = fault.error(streamed)?;
    Some(match fault {
        Fault::Overloaded | Fault::CompactionUnavailable | Fault::StreamError { .. } => {
            overloaded()
        }
        Fault::PlanLimit { .. } => {
            ApiError::new(429, "The usage limit has been reached").with_code(PLAN_LIMIT)
        }
        Fault::Throttled { .. } => {
            ApiError::new(429, "Rate limit reached.").with_code("rate_limit_exceeded")
        }
        Fault::TierCap | Fault::SpendCap => {
            ApiError::new(429, "You exceeded your current quota.").with_code("insufficient_quota")
        }
        _ => error,
    })
}

pub(crate) fn envelope(error: &ApiError, record: &Record) -> Value {
    if let Some(Fault::PlanLimit { resets_in, .. }) = record.fault {
        return json!({"error": {
            "type": PLAN_LIMIT,
            "message": error.message,
            "plan_type": "pro",
            "resets_at": unix_seconds(record.at + resets_in),
            "resets_in_seconds": resets_in.as_secs(),
        }});
    }
    let kind = match (error.status, error.code.as_deref()) {
        (429, Some("insufficient_quota")) => "insufficient_quota",
        (429, _) => "rate_limit_error",
        (500.., _) => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": error.message, "type": kind, "param": null, "code": error.code}})
}

/// The same error as a response that failed after its 200.
pub(crate) fn failed(error: &ApiError, record: &Record) -> Value {
    json!({
        "id": format!("resp_{}", record.id),
        "object": "response",
        "status": "failed",
        "model": record.model,
        "error": {"code": error.code, "message": error.message},
        "output": [],
        "usage": null,
    })
}
