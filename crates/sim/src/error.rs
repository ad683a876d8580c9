//! The API's errors.

use std::fmt::Display;

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub status: u16,
    pub message: String,
    /// `details.error_code`, where the API has one.
    pub code: Option<String>,
}

pub(crate) type Checked<T = ()> = Result<T, ApiError>;

impl ApiError {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub fn with_code(self, code: &str) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub(crate) fn extra_input(field: impl Display) -> Self {
        Self::invalid(format!("{field}: Extra inputs are not permitted"))
    }

    /// Puts the place in the body before the message.
    pub(crate) fn at(self, path: impl Display) -> Self {
        Self { message: format!("{path}.{}", self.message), ..self }
    }

    pub(crate) fn envelope(&self, request_id: &str) -> Value {
        let kind = match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({"type": kind, "message": self.message});
        if let Some(code) = &self.code {
            error["details"] = json!({"error_code": code});
        }
        json!({"type": "error", "error": error, "request_id": request_id})
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        match text.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`')) {
            Some((field, _)) => Self::extra_input(field),
            None if error.is_data() => Self::invalid(text),
            None => Self::invalid(format!("The request body is not valid JSON: {text}")),
        }
    }
}

/// Returns a 400 with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, code $code:literal, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ApiError::invalid(format!($($message)+)).with_code($code));
        }
    };
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ApiError::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
