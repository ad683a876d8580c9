//! Errors of an upstream, and the gateway's own.

use http::StatusCode;

/// An error in a form that is independent of any API. Each [`Api`](crate::Api) parses its own
/// errors into this form, and writes them from it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub status: StatusCode,
    /// The error came in a stream and named no status, so `status` is 500 only by default.
    pub is_status_unknown: bool,
    /// The upstream's name for the type of error, which is kept so that it can be passed on.
    pub kind: Option<String>,
    /// The message may quote the request, so only an [excerpt](crate::excerpt) of it is shown or
    /// logged.
    pub message: String,
    pub code: Option<String>,
    pub cause: Cause,
    /// The upstream says that it is overloaded. An error in a stream has no status that could show
    /// this.
    pub overloaded: bool,
    /// The time at which the limit that the error names is reset, in Unix seconds.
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
        Self {
            status,
            is_status_unknown: false,
            kind: None,
            message,
            code: None,
            cause,
            overloaded: false,
            resets: None,
        }
    }

    /// Has `parse` read an error in a stream, with the status that it would have had outside one.
    /// Servers give that as a number in one of the error's fields, or by a name that
    /// `status_of_name` knows.
    pub fn from_event(
        error: &serde_json::Value,
        status_of_name: impl Fn(&str) -> Option<u16>,
        parse: impl FnOnce(StatusCode) -> Self,
    ) -> Self {
        let fields = ["code", "status", "type"].map(|name| &error[name]);
        let status_of = |field: &serde_json::Value| match field.as_str() {
            Some(text) => text.parse().ok().or_else(|| status_of_name(text)),
            None => field.as_u64()?.try_into().ok(),
        };
        let status = fields.into_iter().filter_map(status_of).find(|it| (400..600).contains(it));
        let status = status.and_then(|it| StatusCode::from_u16(it).ok());
        let error = parse(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
        Self { is_status_unknown: status.is_none(), ..error }
    }

    /// Whether the same request may well succeed later, or once the client has renewed its token.
    pub fn is_transient(&self) -> bool {
        matches!(self.cause, Cause::Limit | Cause::Unauthorized)
            || self.status.as_u16() > 501
            || self.overloaded
    }
}

/// What an error says is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The prompt has more tokens than the window. The counts are given if the error names them.
    TooLong(Option<Excess>),
    /// The prompt fits, but not with all the output that the request allows. The client mends this
    /// itself, by asking for less.
    NoRoomForOutput,
    /// The request has too many bytes, or too many images and documents.
    TooLarge,
    /// Thinking in the request does not belong to the history before it.
    Thinking,
    /// The upstream rejects a signed summary, or the request for one.
    Compaction,
    /// Something else in the request is invalid.
    Invalid,
    Unauthorized,
    /// A rate limit, a plan's limit or a spending cap has been reached.
    Limit,
    /// The request is not at fault. The service is down or busy.
    Service,
}

/// The size of a prompt that is too long, and the window that it exceeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess {
    pub tokens: u64,
    pub window: u64,
}
