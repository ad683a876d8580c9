//! The secondary's failures, in Anthropic's form and in words that the user can act on.

use std::sync::Arc;
use std::time::Duration;

use claude::api::error;
use config::overflow::Secondary;
use conversation::{ApiError, Cause};
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;

use super::key::Key;
use super::{Overflow, SecondaryClient};
use crate::state::Rejection;

/// Why a secondary's last request failed, for `status` to show.
#[derive(Clone, Default)]
pub(super) struct LastError(Arc<Mutex<Option<(Secondary, String)>>>);

impl LastError {
    pub fn record(&self, secondary: &Secondary, failure: &Failure) {
        // Such an error says nothing of the provider's health, and may quote the conversation.
        let status = failure.error.status;
        if !status.is_client_error() || status == StatusCode::TOO_MANY_REQUESTS {
            *self.0.lock() = Some((secondary.clone(), failure.error.message.clone()));
        }
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    pub fn of(&self, secondary: &Secondary) -> Option<String> {
        self.0.lock().clone().filter(|(failed, _)| failed == secondary).map(|(_, text)| text)
    }
}

/// A request that the secondary has not served.
pub(super) struct Failure {
    pub error: ApiError,
    /// Another try would end the same way.
    pub permanent: bool,
    pub retry_after: Option<Duration>,
}

impl SecondaryClient {
    pub(super) fn unreachable(&self, error: ApiError) -> Failure {
        let reason = error.message.trim_start_matches("pauseless ");
        let mut failure = Failure::transient(format!("{} is down ({reason})", self.secondary.name));
        failure.error.code = Some(UNREACHED.into());
        failure
    }

    /// On a 401 Claude Code would doubt its own login, and on a 404 it would try older models, so
    /// neither is passed on as such.
    pub(super) fn classify(&self, overflow: &Overflow, mut failure: Failure, key: &Key) -> Failure {
        let (error, name) = (&failure.error, &self.secondary.name);
        match error.cause {
            // Claude Code compacts on these exact words. The provider's own might quote the key.
            Cause::TooLong(Some(excess)) => return error::too_long(excess).into(),
            Cause::TooLong(None) => {
                return error::worded(error.status, "prompt is too long").into();
            }
            _ if error.code.as_deref() == Some(UNREACHED) => return failure,
            _ => {}
        }
        let said = format!("{}: {}", error.status.as_u16(), key.hidden_in(&error.message));
        let message = match (error.status.as_u16(), error.cause) {
            (401 | 403, _) => {
                overflow.key.clear();
                return Failure::permanent(match key.secret {
                    Some(_) => format!(
                        "{name} refuses the key in {} ({said}); `pauseless overflow setup` sets another",
                        key.source
                    ),
                    None => format!("{name} wants a key ({said}), and {}", key.source),
                });
            }
            (300..400 | 404 | 405, _) => {
                return Failure::permanent(format!(
                    "{name} has no model {} at {} ({said}); check `overflow.model`, `overflow.url` and `overflow.api`",
                    self.target.id, self.secondary.url
                ));
            }
            (429, _) => {
                failure.retry_after.get_or_insert(SHORT_WAIT);
                format!("{name} is limiting requests ({said})")
            }
            (_, Cause::Limit) => {
                return Failure::permanent(format!("{name} wants more credit ({said})"));
            }
            (400..500, _) => format!("{name} refuses the request ({said})"),
            // For a 529, Claude Code would show words of its own, about Anthropic.
            _ => {
                let message = format!("{name} has failed ({said})");
                failure.error.status = StatusCode::BAD_GATEWAY;
                message
            }
        };
        let error =
            ApiError { code: failure.error.code, ..error::worded(failure.error.status, message) };
        Failure { error, ..failure }
    }
}

impl Failure {
    pub fn transient(message: String) -> Self {
        ApiError::new(StatusCode::BAD_GATEWAY, message).into()
    }

    pub fn permanent(message: String) -> Self {
        Self { permanent: true, ..Self::transient(message) }
    }

    /// The error as the client gets it. `outlook` says when the plan is back.
    pub fn into_rejection(self, outlook: &str) -> Box<Rejection> {
        let Self { mut error, permanent, retry_after } = self;
        // Claude Code knows that error by its words.
        if !matches!(error.cause, Cause::TooLong(_)) {
            error.message = format!("pauseless overflow: {}. {outlook}", error.message);
        }
        let mut rejection = Rejection::new(&claude::Messages, error);
        let headers = rejection.response.headers_mut();
        headers.extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        if permanent || retry_after.is_some() {
            headers.insert(
                "x-should-retry",
                HeaderValue::from_static(if permanent { "false" } else { "true" }),
            );
        }
        rejection
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, permanent: false, retry_after: None }
    }
}

const UNREACHED: &str = "secondary_unreachable";
const SHORT_WAIT: Duration = Duration::from_secs(5);
