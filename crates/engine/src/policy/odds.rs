//! Whether the conversation is likely enough to go on that keeping its cache warm pays.
//!
//! A silence is one of three things: a pause, which ends the sooner the shorter it has been; a
//! break, as likely to last 1 to 2 hours as 8 to 16; or the end. The longer it lasts, the less it
//! can be a pause. After a tool call it cannot be the end, and each break that the user has come
//! back from makes another break likelier.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What the conversation has shown of its user.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Habits {
    breaks: u32,
    /// Roughly what the conversation has cost, in dollars.
    spent: f64,
}

/// The choice of whether to read a cache that is about to expire.
pub(super) struct Bet {
    pub tool_pending: bool,
    /// The reads already made in this silence.
    pub reads: u32,
    /// The time from one read to the next, and how long each keeps the cache.
    pub interval: Duration,
    pub lifetime: Duration,
    /// Dollars: what one read costs, and what a return to a warm cache saves.
    pub price: f64,
    pub prize: f64,
}

impl Habits {
    pub fn handle_request(&mut self, dollars: f64) {
        self.spent += dollars;
    }

    pub fn handle_prompt(&mut self, silence: Duration) {
        self.breaks += u32::from(silence.as_secs_f64() > SHORTEST_BREAK);
    }

    /// True if some run of reads that starts with this one is expected to save more than it costs.
    /// A read that loses by itself may still be the way to the morning.
    pub fn read_pays(&self, bet: &Bet) -> bool {
        let (interval, lifetime) = (bet.interval.as_secs_f64(), bet.lifetime.as_secs_f64());
        let silent = |seconds: f64| self.still_silent(seconds, bet.tool_pending);
        // The odds can be wrong, so a silence that may be the end risks only a small share of
        // the conversation's cost.
        let affordable = (RISKED_SHARE * self.spent / bet.price) as u32;
        let most = if bet.tool_pending { MOST_READS } else { affordable.clamp(1, MOST_READS) };
        let mut expected = 0.0;
        (bet.reads + 1..=most).any(|read| {
            let at = f64::from(read) * interval;
            let rescued = silent(at - interval + lifetime) - silent(at + lifetime);
            expected += rescued * bet.prize - silent(at) * bet.price;
            expected > 0.0
        })
    }

    /// In proportion to the chance that a silence lasts longer than this.
    fn still_silent(&self, seconds: f64, tool_pending: bool) -> f64 {
        let pause = (SHORTEST_PAUSE / seconds).min(1.0).powf(PAUSE_DECAY);
        let away = (LONGEST_BREAK / seconds).log(LONGEST_BREAK / SHORTEST_BREAK).clamp(0.0, 1.0);
        let (pauses, endings) = if tool_pending { AFTER_TOOL_CALL } else { AFTER_TURN };
        pauses * pause + f64::from(1 + self.breaks) * away + endings
    }
}

/// Pauses and endings for each break, among silences of over five minutes in real sessions.
const AFTER_TURN: (f64, f64) = (5.0, 5.0);
const AFTER_TOOL_CALL: (f64, f64) = (17.0, 0.0);
/// Of the pauses that reach some length, 2 to the minus this reach twice that length.
const PAUSE_DECAY: f64 = 1.25;
const SHORTEST_PAUSE: f64 = 300.0;
const SHORTEST_BREAK: f64 = 3_600.0;
const LONGEST_BREAK: f64 = 24.0 * 3_600.0;
const RISKED_SHARE: f64 = 0.04;
/// Enough for a night on the one-hour cache.
const MOST_READS: u32 = 18;
