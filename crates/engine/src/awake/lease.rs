//! Holding a system-wide setting for a gateway that may die.

use std::time::Duration;

use config::awake::Interval;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::elapsed;

/// What a gateway asks for. A length of zero ends the hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Terms {
    pub length: Duration,
    pub mains_only: bool,
}

impl Terms {
    /// No gateway renews less often than twice in this time.
    pub const LONGEST: Duration = Interval::LONGEST.get().saturating_mul(2);
}

/// Carry out each [`next_step`](Self::next_step) until there is none. Store the lease after each
/// change, and a crash at any point loses nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Lease {
    granted: Timestamp,
    terms: Terms,
    /// Whether sleep was disabled before the hold. This field is set from before the first change
    /// until after the last.
    pub earlier: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Note the setting in `earlier`.
    Record,
    SetDisabled(bool),
    /// Clear `earlier`, after putting a shut computer to sleep if `sleep` is set. The system does
    /// not do so when the setting is cleared.
    Finish {
        sleep: bool,
    },
}

impl Lease {
    pub fn renew(&mut self, now: Timestamp, terms: Terms) {
        self.granted = now;
        self.terms = Terms { length: terms.length.min(Terms::LONGEST), ..terms };
    }

    /// `None` once the lease has run out. A clock that is set back by much also ends the lease.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let passed = elapsed(self.granted, now).max(elapsed(now, self.granted));
        self.terms.length.checked_sub(passed).filter(|left| !left.is_zero())
    }

    pub fn next_step(&self, now: Timestamp, on_mains: bool, disabled: bool) -> Option<Step> {
        let wanted = self.time_left(now).is_some() && (on_mains || !self.terms.mains_only);
        match (wanted, self.earlier) {
            (true, None) => Some(Step::Record),
            (true, Some(_)) => (!disabled).then_some(Step::SetDisabled(true)),
            (false, Some(earlier)) if earlier != disabled => Some(Step::SetDisabled(earlier)),
            (false, Some(earlier)) => Some(Step::Finish { sleep: !earlier }),
            (false, None) => None,
        }
    }
}
