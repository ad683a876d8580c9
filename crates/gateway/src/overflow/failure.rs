//! The secondary's failures, in Anthropic's form and in words that the user can act on.

use std::sync::Arc;
use std::time::Duration;

use config::overflow::Secondary;
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use wire::error::{ApiError, Cause};

use super::Link;
use super::key::Key;
use crate::Gateway;
use crate::messages::Rejection;

/// Why a secondary's last request failed, for `status` to show.
#[derive(Clone, Default)]
pub(super) struct Trouble(Arc<Mutex<Option<(Secondary, String)>>>);

impl Trouble {
    pub fn note(&self, secondary: &Secondary, failure: &Failure) {
        // Such an error says nothing of the provider's health, and may quote the conversation.
        let status = failure.error.status;
        if !status.is_client_error() || status == StatusCode::TOO_MANY_REQUESTS {
            *self.0.lock() = Some((secondary.clone(), failure.error.message.clone()));
        }
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    pub fn with(&self, secondary: &Secondary) -> Option<String> {
        self.0.lock().clone().filter(|(it, _)| it == secondary).map(|(_, text)| text)
    }
}

/// A request that the secondary has not served.
pub(super) struct Failure {
    pub error: ApiError,
    /// Another try would end the same way.
    pub lasting: bool,
    pub retry_after: Option<Duration>,
}

impl Link {
    pub(super) fn down(&self, error: ApiError) -> Failure {
        let reason = error.message.trim_start_matches("pauseless ");
        let mut failure = Failure::passing(format!("{} is down ({reason})", self.secondary.name));
        failure.error.code = Some(UNREACHED.into());
        failure
    }

    /// On a 401 Claude Code would doubt its own login, and on a 404 it would try older models, so
    /// neither is passed on as such.
    pub(super) fn judge(&self, gateway: &Gateway, mut failure: Failure, key: &Key) -> Failure {
        let (error, name) = (&failure.error, &self.secondary.name);
        match error.cause() {
            // Claude Code goes by these words. The provider's others might quote the key.
            Cause::TooLong(Some(excess)) => return ApiError::too_long(excess).into(),
            Cause::TooLong(None) => {
                return ApiError::new(error.status, "prompt is too long").into();
            }
            _ if error.code.as_deref() == Some(UNREACHED) => return failure,
            _ => {}
        }
        let said = format!("{}: {}", error.status.as_u16(), key.hidden_in(&error.message));
        let message = match (error.status.as_u16(), error.cause()) {
            (401 | 403, _) => {
                gateway.overflow.key.clear();
                return Failure::lasting(match key.secret {
                    Some(_) => format!(
                        "{name} refuses the key in {} ({said}); `pauseless overflow setup` sets another",
                        key.source
                    ),
                    None => format!("{name} wants a key ({said}), and {}", key.source),
                });
            }
            (300..400 | 404 | 405, _) => {
                return Failure::lasting(format!(
                    "{name} has no model {} at {} ({said}); check `overflow.model`, `overflow.url` and `overflow.api`",
                    self.target.id, self.secondary.url
                ));
            }
            (429, _) => {
                failure.retry_after.get_or_insert(SHORT_WAIT);
                format!("{name} is limiting requests ({said})")
            }
            (_, Cause::Limit) => {
                return Failure::lasting(format!("{name} wants more credit ({said})"));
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
            ApiError { code: failure.error.code, ..ApiError::new(failure.error.status, message) };
        Failure { error, ..failure }
    }
}

impl Failure {
    pub fn passing(message: String) -> Self {
        ApiError::new(StatusCode::BAD_GATEWAY, message).into()
    }

    pub fn lasting(message: String) -> Self {
        Self { lasting: true, ..Self::passing(message) }
    }

    /// As the client is to get it.
    pub fn explain(self, outlook: &str) -> Box<Rejection> {
        let Self { mut error, lasting, retry_after } = self;
        // Claude Code knows that error by its words.
        if !matches!(error.cause(), Cause::TooLong(_)) {
            error.message = format!("pauseless overflow: {}. {outlook}", error.message);
        }
        let mut rejection = Box::<Rejection>::from(error);
        let headers = rejection.response.headers_mut();
        headers.extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        if lasting || retry_after.is_some() {
            headers.insert(
                "x-should-retry",
                HeaderValue::from_static(if lasting { "false" } else { "true" }),
            );
        }
        rejection
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, lasting: false, retry_after: None }
    }
}

const UNREACHED: &str = "secondary_unreachable";
const SHORT_WAIT: Duration = Duration::from_secs(5);
