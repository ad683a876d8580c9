//! Whether the conversation is likely enough to go on that keeping its cache warm pays.
//!
//! A silence is one of three things: a pause, which has even odds of lasting as long again; a
//! break, as likely to end in any hour up to the next day; or the end. The longer it lasts, the
//! less it can be a pause. After a tool call it cannot be the end. A turn that only talked is part
//! of a dialogue, while one that did much work may have finished the job. And each silence that
//! the user has come back from makes the end less likely.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct ReturnModel {
    /// The short silences that the user has come back from.
    pauses: u32,
    /// The silences of an hour or more that the user has come back from.
    breaks: u32,
    /// The requests of the latest turn, after the one that its prompt sent.
    tool_rounds: u32,
}

/// The choice of whether to read a cache that is about to expire.
pub(crate) struct WarmChoice {
    pub tool_pending: bool,
    /// The reads already made in this silence.
    pub reads: u32,
    /// The time from one read to the next.
    pub interval: Duration,
    /// How long each read keeps the cache.
    pub lifetime: Duration,
    /// The dollars that one read costs.
    pub price: f64,
    /// The dollars that a return to a warm cache saves.
    pub saving: f64,
    /// The dollars that may be lost if the silence turns out to be the end.
    pub at_risk: f64,
}

impl ReturnModel {
    pub fn handle_tool_result(&mut self) {
        self.tool_rounds += 1;
    }

    pub fn handle_prompt(&mut self, silence: Duration) {
        self.tool_rounds = 0;
        match silence.as_secs_f64() {
            ..MIN_PAUSE_SECONDS => {}
            ..MIN_BREAK_SECONDS => self.pauses += 1,
            _ => self.breaks += 1,
        }
    }

    /// True if some run of reads that starts with this one is expected to save more than it costs.
    /// One read may cost more than it saves, while a run of them that spans the night pays.
    pub fn read_pays(&self, choice: &WarmChoice) -> bool {
        let (interval, lifetime) = (choice.interval.as_secs_f64(), choice.lifetime.as_secs_f64());
        let silent = |seconds: f64| self.still_silent(seconds, choice.tool_pending);
        let affordable =
            if choice.tool_pending { u32::MAX } else { (choice.at_risk / choice.price) as u32 };
        let mut expected = 0.0;
        (choice.reads + 1..=choice.reads.saturating_add(affordable).min(MAX_READS)).any(|read| {
            let at = f64::from(read) * interval;
            let rescued = silent(at - interval + lifetime) - silent(at + lifetime);
            expected += rescued * choice.saving - silent(at) * choice.price;
            expected > 0.0
        })
    }

    /// The chance that a silence lasts longer than `seconds`, up to a constant factor.
    ///
    /// The weights are a maximum-likelihood fit to the silences of 766 real sessions: see
    /// `docs/idle.md`.
    fn still_silent(&self, seconds: f64, tool_pending: bool) -> f64 {
        let (pauses, breaks) = (f64::from(self.pauses), f64::from(self.breaks));
        let work = f64::from(self.tool_rounds) + 0.5;
        let (pausing, ending) = match tool_pending {
            true => (45.0, 0.0),
            false => (11.0 + 5.0 * pauses, 21.0 * work / (work + 1.3)),
        };
        let away = 1.0 + 2.4 * breaks + 0.14 * pauses;
        pausing * (MIN_PAUSE_SECONDS / seconds).min(1.0)
            + away * (1.0 - seconds / MAX_BREAK_SECONDS).max(0.0)
            + ending
    }
}

const MIN_PAUSE_SECONDS: f64 = 300.0;
const MIN_BREAK_SECONDS: f64 = 3_600.0;
const MAX_BREAK_SECONDS: f64 = 20.0 * 3_600.0;
/// This many reads span the longest break on the one-hour cache.
const MAX_READS: u32 = 24;
