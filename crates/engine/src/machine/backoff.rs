//! The two bounds on our own requests for summaries: in time, and in tokens.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::elapsed;

/// Counts the summaries since one last paid for itself. Each that failed or went unused doubles the
/// wait before the next. The first unused one is free, since a rewind is enough to cause it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Backoff {
    failed: u32,
    /// Started, and neither failed nor used so far.
    unused: u32,
    /// The last start or failure.
    since: Timestamp,
    /// The summary in force, until it has paid for itself.
    unpaid: Option<Unpaid>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Unpaid {
    /// How many more requests must go in its view.
    requests: u64,
    /// The summaries that count again if it is lost before then, itself included.
    unused: u32,
}

/// The first wait, and the longest.
#[derive(Clone, Copy)]
pub(super) struct Schedule(Duration, Duration);

impl Schedule {
    /// The window is near.
    pub const URGENT: Self = Self(Duration::from_secs(5), Duration::from_mins(5));
    pub const SIZE: Self = Self(Duration::from_mins(5), Duration::from_hours(1));
    pub const IDLE: Self = Self(Duration::from_hours(2), Duration::from_hours(24));
}

impl Backoff {
    pub fn on_start(&mut self, now: Timestamp) {
        self.unused += 1;
        self.since = now;
    }

    pub fn on_failure(&mut self, now: Timestamp) {
        self.on_withdrawal();
        self.failed += 1;
        self.since = now;
    }

    /// A summary of `covered` tokens is swapped in, and saves each request `saved` tokens. The next
    /// may start at once, as long as this one stays in force.
    pub fn on_swap(&mut self, covered: u64, saved: u64) {
        let requests = (covered * PAYBACK_FACTOR).div_ceil(saved.max(1));
        let unpaid = Some(Unpaid { requests, unused: self.failed + self.unused });
        *self = Self { unpaid, ..Self::default() };
    }

    /// One more request has gone in the view of the last.
    pub fn on_use(&mut self) {
        let unpaid = self.unpaid.filter(|unpaid| unpaid.requests > 1);
        self.unpaid = unpaid.map(|unpaid| Unpaid { requests: unpaid.requests - 1, ..unpaid });
    }

    /// The summary in force no longer matches the history.
    pub fn on_loss(&mut self, now: Timestamp) {
        if let Some(unpaid) = self.unpaid.take() {
            self.unused += unpaid.unused;
            self.since = now;
        }
    }

    /// The summary was dropped before any request for it was sent.
    pub fn on_withdrawal(&mut self) {
        self.unused = self.unused.saturating_sub(1);
    }

    /// How many summaries have failed since one was last swapped in.
    pub fn failures(&self) -> u32 {
        self.failed
    }

    pub fn allows(&self, Schedule(first, longest): Schedule, now: Timestamp) -> bool {
        match (self.failed + self.unused.saturating_sub(1)).checked_sub(1) {
            None => true,
            Some(doublings) => {
                elapsed(self.since, now) >= (first * (1 << doublings.min(16))).min(longest)
            }
        }
    }
}

/// A token bucket. Each request of the client's pays for summaries of half its size, and the bucket
/// holds six windows and two copies of the history, so that any history can be summarised once.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct TokenBudget {
    /// The prompt tokens of summaries that the client's requests have not paid for yet.
    debt: u64,
}

impl TokenBudget {
    /// A request does not pay for the `unsent` tokens of summaries that will come after it.
    pub fn on_client_request(&mut self, tokens: u64, unsent: u64) {
        self.debt = self.debt.saturating_sub(tokens / 2).max(unsent);
    }

    pub fn spend(&mut self, tokens: u64) {
        self.debt = self.debt.saturating_add(tokens);
    }

    pub fn refund(&mut self, tokens: u64) {
        self.debt = self.debt.saturating_sub(tokens);
    }

    pub fn allows(&self, tokens: u64, window: u64, history_tokens: u64) -> bool {
        let capacity = window.saturating_mul(6).saturating_add(history_tokens.saturating_mul(2));
        self.debt.saturating_add(tokens) <= capacity
    }
}

/// A summary reads its history once, and its output and the new cache entry cost about three times
/// as much again.
const PAYBACK_FACTOR: u64 = 4;
