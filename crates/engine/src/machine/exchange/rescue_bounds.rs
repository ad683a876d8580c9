//! The bounds on what rescues may cost, which hold across the client's retries.

use std::time::Duration;

use conversation::Digest;
use jiff::Timestamp;

use crate::history::HistoryIndex;
use crate::machine::capacity::Capacity;
use crate::request::{ProviderKind, Request};
use crate::time::elapsed;

#[derive(Default)]
pub struct RescueBounds {
    streak: Option<Streak>,
    /// How often in a row the client has been told to retry because a piece met an outage.
    outages: u32,
    /// The content of the last request that bought pieces, and the prompt tokens of those pieces.
    spent: (Digest, u64),
}

/// Requests in a row that were rescued from the same checkpoint on.
struct Streak {
    from: Option<Digest>,
    last: Timestamp,
    count: u32,
}

impl RescueBounds {
    /// The prompt tokens of pieces that this request may still buy. A secondary's window may be a
    /// small part of the session's own, so there only the daily cap bounds the pieces.
    pub fn tokens_left(&self, request: &impl Request, capacity: &Capacity) -> u64 {
        if request.facts().provider != ProviderKind::Primary {
            return u64::MAX;
        }
        (MAX_WINDOWS * capacity.window()).saturating_sub(self.spent_by(request))
    }

    pub fn spend(&mut self, request: &impl Request, tokens: u64) {
        self.spent = (request.history().content_end(), self.spent_by(request) + tokens);
    }

    /// Takes back the tokens of a piece that was turned away, and so cost nothing.
    pub fn refund(&mut self, tokens: u64) {
        self.spent.1 = self.spent.1.saturating_sub(tokens);
    }

    /// Counts one more request that is rescued from the checkpoint `from` on.
    pub fn count_rescue(&mut self, from: Option<Digest>, now: Timestamp) {
        self.streak = Some(Streak { from, last: now, count: self.streak_from(from, now) + 1 });
    }

    /// Whether request after request has needed a rescue from `from` on. The gateway's summaries
    /// then do not match what the client sends, and the client has to compact by itself.
    pub fn keeps_recurring(&self, from: Option<Digest>, now: Timestamp) -> bool {
        self.streak_from(from, now) >= MAX_RESCUES
    }

    /// Counts an outage that a piece has met. Returns true once outages have outlasted the retries.
    pub fn count_outage(&mut self) -> bool {
        self.outages += 1;
        self.outages > MAX_OUTAGES
    }

    pub fn handle_step_accepted(&mut self) {
        self.outages = 0;
    }

    fn streak_from(&self, from: Option<Digest>, now: Timestamp) -> u32 {
        let continues = |it: &&Streak| it.from == from && elapsed(it.last, now) < STREAK_MEMORY;
        self.streak.as_ref().filter(continues).map_or(0, |streak| streak.count)
    }

    fn spent_by(&self, request: &impl Request) -> u64 {
        let (content, tokens) = self.spent;
        if request.history().content_end() == content { tokens } else { 0 }
    }
}

/// How many windows of pieces one request may buy.
const MAX_WINDOWS: u64 = 2;
const MAX_OUTAGES: u32 = 2;
const MAX_RESCUES: u32 = 2;
const STREAK_MEMORY: Duration = Duration::from_hours(1);
