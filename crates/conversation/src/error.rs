//! Errors of an upstream, and the gateway's own.

use http::StatusCode;

/// An error in no API's form. A [`Dialect`](crate::Dialect) reads it and writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub status: StatusCode,
    /// The upstream's name for it, kept so that it can be passed on.
    pub kind: Option<String>,
    /// May quote the request, so it is never logged.
    pub message: String,
    pub code: Option<String>,
    pub cause: Cause,
    /// The upstream says that it is busy. In a stream, no status can tell.
    pub overloaded: bool,
    /// When the limit that it names ends, in Unix seconds.
    pub resets: Option<i64>,
}

impl ApiError {
    /// An error whose cause follows from its status alone.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let cause = match status.as_u16() {
            401 => Cause::Unauthorized,
            402 | 429 => Cause::Limit,
            413 => Cause::TooLarge,
            400 | 403 | 422 => Cause::Invalid,
            _ => Cause::Service,
        };
        let message = message.into();
        Self { status, kind: None, message, code: None, cause, overloaded: false, resets: None }
    }

    /// Whether the same request may well succeed later, or with the client's next token.
    pub fn is_transient(&self) -> bool {
        matches!(self.cause, Cause::Limit | Cause::Unauthorized)
            || self.status.as_u16() > 501
            || self.overloaded
    }
}

/// What an error says of the request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// More tokens than the window, with both counts if the error gives them.
    TooLong(Option<Excess>),
    /// Too many bytes.
    TooLarge,
    /// Thinking does not belong to the history before it.
    Thinking,
    /// A signed summary, or the request for one.
    Compaction,
    /// Something else in the request.
    Invalid,
    Unauthorized,
    /// A rate limit, a plan's limit or a spending cap.
    Limit,
    /// Nothing: the service is down or busy.
    Service,
}

/// A prompt that does not fit its window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess {
    pub tokens: u64,
    pub window: u64,
}
