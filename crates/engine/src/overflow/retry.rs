//! What follows when a model or a provider has rejected a request in every view.
//!
//! A request tries each of the plan's models at most once. Once it has gone to the secondary, it is
//! retried there after transient errors, and then goes back to the plan, whose answer is final. So
//! the client gets its plan's own error, on which it stops trying.

use std::time::Duration;

use conversation::{Cause, Class};

use super::limits::ReachedLimit;
use crate::request::Account;

/// What one request has tried so far.
#[derive(Default)]
pub struct Retries {
    /// The plan's accounts, one for each model, that have rejected the request.
    tried: Vec<Account>,
    skipped: Vec<String>,
    secondary_failures: u32,
}

/// Why the secondary has not accepted a request.
#[derive(Clone, Debug)]
pub struct ProviderError {
    /// A description without the provider's words, which may quote the conversation. It can be logged.
    pub text: String,
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

/// A request that the secondary has rejected in every view.
pub struct SecondaryFailure<'a> {
    pub class: Class,
    pub cause: Cause,
    /// `None` if the secondary accepted the request, and then rejected it in the stream.
    pub error: Option<&'a ProviderError>,
    /// The time since the request came.
    pub elapsed: Duration,
    /// The gateway has opened the client's stream to keep the client waiting.
    pub has_opened_stream: bool,
    /// The limit with which the plan would answer the request, as far as is known.
    pub plan_limit: Option<ReachedLimit>,
}

#[derive(Debug, PartialEq)]
pub enum RetryDecision {
    /// Send the request to the secondary again, after this wait.
    Retry(Duration),
    /// Send the request to the plan, which will answer with this limit.
    ReturnToPlan {
        limit: ReachedLimit,
        /// The plan's error will come in a stream that is open, without its status and headers. The
        /// client then retries, and that retry must not go to the secondary.
        needs_cooldown: bool,
    },
    /// Give the client the secondary's error.
    PassError,
}

impl Retries {
    /// The models that have rejected the request for another reason than a limit.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// Whether a destination that was chosen after a rejection is worth sending to.
    pub fn is_untried(&self, account: Account) -> bool {
        !self.tried.contains(&account)
    }

    /// One of the plan's models has rejected the request. Returns true if a destination is to be
    /// chosen again, and false if the client gets this error.
    pub fn handle_plan_rejection(
        &mut self,
        account: Account,
        model: &str,
        status: u16,
        cause: Cause,
    ) -> bool {
        if self.secondary_failures > 0 {
            return false;
        }
        if (400..500).contains(&status) && cause != Cause::Limit {
            self.skipped.push(model.to_owned());
        }
        self.tried.push(account);
        true
    }

    pub fn handle_secondary_failure(&mut self, failure: SecondaryFailure) -> RetryDecision {
        self.secondary_failures += 1;
        // On "too long" the client makes its own compaction smaller, so it must see that error.
        if matches!((failure.class, failure.cause), (Class::Compaction { .. }, Cause::TooLong(_))) {
            return RetryDecision::PassError;
        }
        let Some(limit) = failure.plan_limit else { return RetryDecision::PassError };
        let tries = self.secondary_failures;
        if let Some(error) = failure.error.filter(|error| error.is_transient) {
            let wait = error.retry_after.unwrap_or(FIRST_WAIT * tries * tries);
            if tries < MAX_TRIES && failure.elapsed.saturating_add(wait) <= MAX_RETRY_TIME {
                return RetryDecision::Retry(wait);
            }
        }
        let needs_cooldown = failure.error.is_none() || failure.has_opened_stream;
        RetryDecision::ReturnToPlan { limit, needs_cooldown }
    }
}

const MAX_TRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Providers limit requests by the minute, so a wait of just over a minute outlasts such a limit.
const MAX_RETRY_TIME: Duration = Duration::from_secs(65);

#[cfg(test)]
mod tests {
    use conversation::quota::Exhausted;
    use jiff::Timestamp;

    use super::*;
    use crate::overflow::ReachedLimits;

    const STEP: Class = Class::Step { after_tool: false };

    fn limit() -> ReachedLimit {
        let (mut limits, now) = (ReachedLimits::default(), Timestamp::UNIX_EPOCH);
        limits.handle_refusal(Exhausted::SpendCap, None, "model", now);
        limits.on("model", now).unwrap().clone()
    }

    fn failure(error: Option<&ProviderError>, seconds: u64) -> SecondaryFailure<'_> {
        SecondaryFailure {
            class: STEP,
            cause: Cause::Service,
            error,
            elapsed: Duration::from_secs(seconds),
            has_opened_stream: false,
            plan_limit: Some(limit()),
        }
    }

    fn transient(retry_after: Option<Duration>) -> ProviderError {
        ProviderError { text: String::new(), is_transient: true, retry_after }
    }

    fn back_to_plan(needs_cooldown: bool) -> RetryDecision {
        RetryDecision::ReturnToPlan { limit: limit(), needs_cooldown }
    }

    #[test]
    fn a_passing_fault_is_waited_out_for_a_minute_at_most() {
        let (wait, mut retries) = (Duration::from_secs(40), Retries::default());
        let error = transient(Some(wait));
        let decisions =
            [1, 41].map(|at| retries.handle_secondary_failure(failure(Some(&error), at)));
        assert_eq!(decisions, [RetryDecision::Retry(wait), back_to_plan(false)]);

        let (error, mut retries) = (transient(None), Retries::default());
        let decisions =
            [1; 3].map(|at| retries.handle_secondary_failure(failure(Some(&error), at)));
        let [first, second] = [250, 1_000].map(Duration::from_millis).map(RetryDecision::Retry);
        assert_eq!(decisions, [first, second, back_to_plan(false)]);
    }

    #[test]
    fn a_failure_in_an_open_stream_keeps_the_clients_retry_from_the_secondary() {
        let decide = |failure| Retries::default().handle_secondary_failure(failure);
        let permanent = ProviderError { is_transient: false, ..transient(None) };
        assert_eq!(decide(failure(None, 1)), back_to_plan(true));
        assert_eq!(decide(failure(Some(&permanent), 1)), back_to_plan(false));
        let late = SecondaryFailure { has_opened_stream: true, ..failure(Some(&permanent), 1) };
        assert_eq!(decide(late), back_to_plan(true));
    }

    #[test]
    fn the_client_gets_the_secondarys_error_if_the_plan_has_no_better_one() {
        let decide = |failure| Retries::default().handle_secondary_failure(failure);
        let forced = SecondaryFailure { plan_limit: None, ..failure(None, 1) };
        assert_eq!(decide(forced), RetryDecision::PassError);
        let (class, cause) = (Class::Compaction { instructed: false }, Cause::TooLong(None));
        let too_long = SecondaryFailure { class, cause, ..failure(None, 1) };
        assert_eq!(decide(too_long), RetryDecision::PassError);
    }

    #[test]
    fn each_model_is_tried_once_and_the_plans_answer_after_the_secondary_is_final() {
        let [first, second] = [1, 2].map(|key| Account { key, credential: 0 });
        let mut retries = Retries::default();
        assert!(retries.handle_plan_rejection(first, "first", 429, Cause::Limit));
        assert!(!retries.is_untried(first) && retries.is_untried(second));
        assert!(retries.handle_plan_rejection(second, "second", 400, Cause::Invalid));
        assert_eq!(retries.skipped(), ["second"]);
        retries.handle_secondary_failure(failure(None, 1));
        assert!(!retries.handle_plan_rejection(first, "first", 429, Cause::Limit));
    }
}
