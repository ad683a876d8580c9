//! The API's errors: writing ours in its form, and telling what its own mean.

use http::StatusCode;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub status: StatusCode,
    pub kind: String,
    /// May quote the request, so it is never logged.
    pub message: String,
    pub code: Option<String>,
}

/// What an error says of the request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// More tokens than the window, with both counts if the error gives them.
    TooLong(Option<Excess>),
    /// Too many bytes.
    TooLarge,
    /// A thinking block does not belong to the history before it.
    Thinking,
    /// The compaction parameter, block or beta.
    Compaction,
    /// Something else in the request.
    Invalid,
    Unauthorized,
    /// A rate limit, a plan's limit or a spending cap.
    Limit,
    /// Nothing: the service is down or busy.
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess {
    pub tokens: u64,
    pub window: u64,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = match status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            400..500 => "invalid_request_error",
            _ => "api_error",
        };
        Self { status, kind: kind.into(), message: message.into(), code: None }
    }

    /// In the words that make Claude Code compact its own history.
    pub fn too_long(Excess { tokens, window }: Excess) -> Self {
        let message = format!("prompt is too long: {tokens} tokens > {window} maximum");
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A body that is not the API's envelope becomes the message.
    pub fn parse(status: StatusCode, body: &[u8]) -> Self {
        let envelope: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = |pointer| envelope.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let message =
            text("/error/message").unwrap_or_else(|| String::from_utf8_lossy(body).into());
        let plain = Self::new(status, message);
        Self {
            kind: text("/error/type").unwrap_or(plain.kind),
            code: text("/error/details/error_code"),
            ..plain
        }
    }

    pub fn envelope(&self) -> Value {
        let mut error = json!({ "type": self.kind, "message": self.message });
        if let Some(code) = &self.code {
            error["details"] = json!({ "error_code": code });
        }
        json!({ "type": "error", "error": error })
    }

    /// Whether the same request may well succeed later, or with the client's next token.
    pub fn is_transient(&self) -> bool {
        matches!(self.cause(), Cause::Limit | Cause::Unauthorized)
            || self.status.as_u16() > 501
            || self.kind == "overloaded_error"
    }

    pub fn cause(&self) -> Cause {
        let message = self.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        match self.status.as_u16() {
            _ if self.code.as_ref().is_some_and(|code| code.starts_with("compaction_")) => {
                Cause::Compaction
            }
            401 => Cause::Unauthorized,
            402 | 429 => Cause::Limit,
            413 => Cause::TooLarge,
            400 if says(&["you have reached your specified", "credit balance"]) => Cause::Limit,
            400 if says(&["prompt is too long", "input is too long"]) => {
                let mut numbers = message.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
                let counts = numbers.next().zip(numbers.next());
                let excess = counts.map(|(tokens, window)| Excess { tokens, window });
                Cause::TooLong(excess.filter(|it| it.tokens > it.window && it.window >= 1_000))
            }
            400 if says(&["`thinking` block", "`redacted_thinking`"]) => Cause::Thinking,
            400 | 403 | 422 if says(&["compaction", "compact-20"]) => Cause::Compaction,
            400 | 403 | 422 => Cause::Invalid,
            _ => Cause::Service,
        }
    }
}
