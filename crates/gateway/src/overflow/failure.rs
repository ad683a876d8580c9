//! The secondary's failures, in words that the user can act on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use config::overflow::Secondary;
use config::units::Tokens;
use conversation::quota::{self, Exhausted};
use conversation::{ApiError, Cause};
use engine::overflow::ProviderError;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;

use super::key::Key;
use super::{Overflow, SecondaryClient};
use crate::state::Rejection;

/// Why each secondary's last request failed, for `status` to show. These texts are never stored.
#[derive(Clone, Default)]
pub(super) struct LastErrors(Arc<Mutex<HashMap<Secondary, String>>>);

impl LastErrors {
    /// A request that is too long, or has another account's ciphertext, is no failure to show, since
    /// the gateway mends it and sends it again.
    pub fn record(&self, secondary: &Secondary, failure: &Failure) {
        if !matches!(failure.error.cause, Cause::TooLong(_) | Cause::Thinking) {
            self.0.lock().insert(secondary.clone(), failure.error.message.clone());
        }
    }

    pub fn clear(&self, secondary: &Secondary) {
        self.0.lock().remove(secondary);
    }

    pub fn of(&self, secondary: &Secondary) -> Option<String> {
        self.0.lock().get(secondary).cloned()
    }
}

/// A request that the secondary has not served.
pub(super) struct Failure {
    /// The error for the client. Its message includes the provider's own words.
    pub error: ApiError,
    pub provider_error: ProviderError,
    /// No other try would end differently, in any view.
    is_permanent: bool,
}

impl Failure {
    pub fn transient(text: impl Into<String>) -> Box<Self> {
        let text = text.into();
        let error = ApiError::new(StatusCode::BAD_GATEWAY, text.clone());
        let provider_error = ProviderError { text, is_transient: true, retry_after: None };
        Box::new(Self { error, provider_error, is_permanent: false })
    }

    pub fn permanent(text: impl Into<String>) -> Box<Self> {
        let mut failure = Self::transient(text);
        (failure.is_permanent, failure.provider_error.is_transient) = (true, false);
        failure
    }

    /// Adds the provider's own words to the error.
    pub fn quoting(mut self: Box<Self>, words: &str) -> Box<Self> {
        self.error.message += &format!(" (it says: {words})");
        self
    }
}

impl SecondaryClient {
    pub(super) fn unreachable(&self, error: &ApiError) -> Box<Failure> {
        let reason = error.message.trim_start_matches("pauseless ");
        Failure::transient(format!("{} is down ({reason})", self.secondary.name))
    }

    /// Makes a failure of the secondary's error.
    ///
    /// On a 401 the client would doubt its own login, and on a 404 it might try older models, so
    /// neither is passed on as such.
    pub(super) fn classify(
        &self,
        overflow: &Overflow,
        error: ApiError,
        headers: &HeaderMap,
        key: &Key,
    ) -> Box<Failure> {
        let (name, model, api) = (&self.secondary.name, &self.target.id, self.app.api());
        let (status, slot) = (error.status.as_u16(), self.secondary.slot());
        let words = key.hidden_in(&error.message);
        let as_it_came = |text: String| {
            let mut failure = Failure::transient(text);
            failure.error = ApiError { message: failure.error.message, ..error.clone() };
            failure.provider_error.is_transient = status == 429;
            failure
        };
        let lacks_credit = api.read_exhausted(headers, &error) == Some(Exhausted::SpendCap)
            || (error.cause == Cause::Limit && status != 429);
        let mut failure = match (status, error.cause) {
            // The client knows this error by its exact words.
            (_, Cause::TooLong(excess)) => {
                let window = Tokens(excess.map_or(self.target.model.window, |it| it.window));
                let mut failure = as_it_came(format!(
                    "the request cannot be made to fit the {window} window of {model} at {name}"
                ));
                if self.adapter.fixed_url_setting().is_none() {
                    failure.provider_error.text += "; if that takes more, set `overflow.window`";
                }
                failure.error =
                    excess.map_or(ApiError { message: words, ..error }, |it| api.too_long(it));
                return failure;
            }
            (401 | 403, _) => {
                overflow.keys.clear();
                Failure::permanent(match key.secret {
                    Some(_) => format!(
                        "{name} refuses the key in {} with a {status}; `{} --key-stdin` stores another",
                        key.source,
                        slot.setup_command()
                    ),
                    None => format!("{name} wants a key, and {}", key.source),
                })
            }
            (300..400 | 404 | 405, _) => Failure::permanent(format!(
                "{name} has no model {model} at {}; check {}",
                self.secondary.shown_url(),
                match self.adapter.fixed_url_setting() {
                    Some(setting) => format!("`{setting}`, and the models that the key may use"),
                    None => "`overflow.model`, `overflow.url` and `overflow.api`".into(),
                }
            )),
            _ if lacks_credit => Failure::permanent(format!("{name} wants more credit")),
            (429, _) => as_it_came(format!("{name} is limiting requests")),
            (400..500, Cause::Thinking) => {
                as_it_came(format!("{name} cannot read what another account has encrypted"))
            }
            (400..500, _) => as_it_came(format!("{name} refuses the request with a {status}")),
            // The status is not passed on, since for some a client blames its own vendor.
            _ => Failure::transient(format!("{name} has failed with a {status}")),
        };
        failure.provider_error.retry_after = quota::retry_after(headers);
        failure.quoting(&words)
    }

    /// The secondary's error as the client gets it, for when the plan has no error to give.
    pub(super) fn rejection(&self, failure: Failure) -> Box<Rejection> {
        let Failure { mut error, provider_error, is_permanent } = failure;
        if !matches!(error.cause, Cause::TooLong(_)) {
            error.message = format!("pauseless overflow: {}. {}", error.message, self.outlook);
        }
        let is_throttled = error.status == StatusCode::TOO_MANY_REQUESTS;
        let retry_after = provider_error.retry_after.or(is_throttled.then_some(SHORT_WAIT));
        let mut rejection = Rejection::new(self.app.api(), error);
        let headers = rejection.response.headers_mut();
        headers.extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        if is_permanent || retry_after.is_some() {
            let verdict = if is_permanent { "false" } else { "true" };
            headers.insert("x-should-retry", HeaderValue::from_static(verdict));
        }
        rejection
    }
}

/// The wait that an error of Google's asks for. Google puts it in the body's `RetryInfo` only.
pub(super) fn retry_delay_seconds(body: &[u8]) -> Option<u64> {
    let json: serde_json::Value = serde_json::from_slice(body).ok()?;
    // Gemini's endpoint for OpenAI's clients puts the error in a list.
    let details = json.get(0).unwrap_or(&json).pointer("/error/details")?.as_array()?;
    let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    let seconds: f64 = delay.strip_suffix('s')?.parse().ok()?;
    Some(seconds.ceil() as u64)
}

const SHORT_WAIT: Duration = Duration::from_secs(5);
