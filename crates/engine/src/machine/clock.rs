//! A time that never goes back, made from the wall clock.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// This clock follows the wall clock forward, since caches expire during sleep too. When the wall
/// clock is set back, this clock goes on from where it was, so no wait grows by the difference.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Clock {
    now: Timestamp,
    /// How far this clock is ahead of the wall clock.
    offset: SignedDuration,
}

impl Clock {
    pub fn advance(&mut self, wall: Timestamp) {
        self.now = self.now.max(wall.checked_add(self.offset).unwrap_or(Timestamp::MAX));
        self.offset = self.now.duration_since(wall);
    }

    pub fn now(self) -> Timestamp {
        self.now
    }

    pub fn without_time(self) -> Self {
        Self { now: Timestamp::default(), ..self }
    }

    pub fn to_wall(self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.offset).unwrap_or(Timestamp::MIN)
    }
}
