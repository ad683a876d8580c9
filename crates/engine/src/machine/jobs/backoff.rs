//! The two bounds on the gateway's requests for summaries: one in time, and one in tokens.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::elapsed;

/// Counts the summaries since the last that paid for itself. Each summary that failed or went unused
/// doubles the wait before the next. The first unused one is free, since a rewind can cause that.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Backoff {
    failed: u32,
    /// The summaries that have started, and have neither failed nor been used so far.
    unused: u32,
    /// When a summary last started, failed or was lost.
    since: Timestamp,
    /// The summary in force, until it has paid for itself.
    unpaid: Option<Unpaid>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Unpaid {
    /// How many more requests must go in the summary's view before the summary has paid for itself.
    requests: u64,
    /// How many summaries count as unused again if this one is lost unpaid, this one included.
    unused: u32,
}

/// The first wait of a backoff, and its longest wait.
#[derive(Clone, Copy)]
pub struct Schedule(Duration, Duration);

impl Schedule {
    /// The schedule for a context that is near the window.
    pub const URGENT: Self = Self(Duration::from_secs(5), Duration::from_mins(5));
    pub const SIZE: Self = Self(Duration::from_mins(5), Duration::from_hours(1));
    pub const IDLE: Self = Self(Duration::from_hours(2), Duration::from_hours(24));
}

impl Backoff {
    pub fn handle_start(&mut self, now: Timestamp) {
        self.unused += 1;
        self.since = now;
    }

    pub fn handle_failure(&mut self, now: Timestamp) {
        self.handle_withdrawal();
        self.failed += 1;
        self.since = now;
    }

    /// A summary of `covered` tokens is swapped in, and saves each request `saved` tokens. The next
    /// summary may start at once, as long as this one stays in force.
    pub fn handle_swap(&mut self, covered: u64, saved: u64) {
        let requests = (covered * PAYBACK_FACTOR).div_ceil(saved.max(1));
        let unpaid = Some(Unpaid { requests, unused: self.failed + self.unused });
        *self = Self { unpaid, ..Self::default() };
    }

    /// One more request has gone in the same view as the request before it.
    pub fn handle_use(&mut self) {
        let unpaid = self.unpaid.filter(|unpaid| unpaid.requests > 1);
        self.unpaid = unpaid.map(|unpaid| Unpaid { requests: unpaid.requests - 1, ..unpaid });
    }

    /// The summary in force no longer matches the history.
    pub fn handle_loss(&mut self, now: Timestamp) {
        if let Some(unpaid) = self.unpaid.take() {
            self.unused += unpaid.unused;
            self.since = now;
        }
    }

    /// A summary was dropped before any request for it was sent.
    pub fn handle_withdrawal(&mut self) {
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
pub struct TokenBudget {
    /// The prompt tokens of summaries that the client's requests have not paid for yet.
    debt: u64,
}

impl TokenBudget {
    /// A request does not pay for the `unsent` tokens of summaries that will come after it.
    pub fn handle_client_request(&mut self, tokens: u64, unsent: u64) {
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
/// as much again as that read.
const PAYBACK_FACTOR: u64 = 4;
