//! When the computer leaves its network for the hotspot.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use config::hotspot::Hotspot;
use jiff::Timestamp;

use crate::time::elapsed;

/// What one check found. Each finding is looked for only if those above it do not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    NoSession,
    LidOpen,
    Online,
    /// The upstream does not answer, but the rest of the internet does.
    Outage,
    /// The computer is offline, but on the hotspot. It stays there, since a phone that loses its last
    /// client stops offering the hotspot.
    Attached,
    Offline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stay(Finding),
    Join,
    GaveUp,
}

/// Call [`decide`](Self::decide) after each check, and [`handle_join_end`](Self::handle_join_end)
/// after each join, however it went: only the next check says whether it helped.
#[derive(Debug, Default)]
pub struct Watcher(Option<Outage>);

/// An unbroken run of checks that found the computer offline.
#[derive(Debug)]
struct Outage {
    misses: u8,
    /// The end of the last check or join.
    seen: Timestamp,
    /// The start of the first join, and the end of the last.
    joins: Option<(Timestamp, Timestamp)>,
}

impl Watcher {
    pub fn decide(&mut self, now: Timestamp, settings: &Hotspot, finding: Finding) -> Verdict {
        if finding != Finding::Offline {
            self.0 = None;
            return Verdict::Stay(finding);
        }
        // After sleep the usual network needs a moment to come back, and the place may be new.
        let gap = settings.check_every.get() + MIN_SLEEP_TIME;
        self.0.take_if(|outage| now < outage.seen || elapsed(outage.seen, now) > gap);
        let outage = self.0.get_or_insert(Outage { misses: 0, seen: now, joins: None });
        (outage.misses, outage.seen) = (outage.misses.saturating_add(1), now);
        match outage.joins {
            None if outage.misses >= settings.misses.0 => {
                outage.joins = Some((now, now));
                Verdict::Join
            }
            Some((first, _)) if elapsed(first, now) >= settings.give_up_after.0 => Verdict::GaveUp,
            Some((_, last)) if elapsed(last, now) >= settings.retry_after.0 => Verdict::Join,
            _ => Verdict::Stay(finding),
        }
    }

    pub fn handle_join_end(&mut self, now: Timestamp) {
        if let Some(Outage { seen, joins: Some((_, last)), .. }) = &mut self.0 {
            (*seen, *last) = (now, now);
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stay(Finding::NoSession) => "standing by until a session is open",
            Self::Stay(Finding::LidOpen) => "standing by until the lid is shut",
            Self::Stay(Finding::Online) => "online",
            Self::Stay(Finding::Outage) => "the API does not answer, but the network works",
            Self::Stay(Finding::Attached) => "on the hotspot, and waiting for the phone's signal",
            Self::Stay(Finding::Offline) => "offline, and waiting to join",
            Self::Join => "offline, and joining",
            Self::GaveUp => "offline, and no longer trying to join",
        })
    }
}

/// A check cannot take this long, so a gap of this much more than the interval means sleep.
const MIN_SLEEP_TIME: Duration = Duration::from_secs(30);
