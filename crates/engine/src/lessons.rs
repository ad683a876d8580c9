//! What one upstream has shown, for one account and model, of the parts of its contract that are
//! not documented. Each lesson fades, since upstreams change.

use std::time::Duration;

use jiff::Timestamp;

#[derive(Debug, Default)]
pub struct UpstreamQuirks {
    signed_rejected: Expiry,
    signed_failed: Expiry,
    tail_thinking_rejected: Expiry,
    signed_missed_cache: Expiry,
    text_missed_cache: Expiry,
    window: Option<(u64, Expiry)>,
    /// The credential that drew a 401.
    stale_credential: Option<(u64, Expiry)>,
    throttled: Expiry,
    /// How many of our own requests in a row were refused.
    refusals: u32,
    halted: Expiry,
}

/// Which forms are worth trying.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forms {
    pub signed: bool,
    pub tail_thinking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lesson {
    SignedRejected,
    /// A request for a signed summary drew a server error. Blocks that exist are still sent.
    SignedFailed,
    TailThinkingRejected,
    /// A summary did not read a cache that was warm.
    MissedCache {
        signed: bool,
    },
    Window(u64),
    Unauthorized {
        credential: u64,
    },
    /// A 429 said how long to wait.
    Throttled(Duration),
    /// One of our own requests was turned away for what it is, and not for load.
    Refused,
    /// One of our own requests was served, or the user wants another try.
    Served,
}

impl UpstreamQuirks {
    /// Returns whether this changes what is done, which the user is then told.
    pub fn learn(&mut self, lesson: Lesson, now: Timestamp) -> bool {
        match lesson {
            Lesson::SignedRejected => self.signed_rejected.renew(now),
            Lesson::SignedFailed => self.signed_failed.renew(now),
            Lesson::TailThinkingRejected => self.tail_thinking_rejected.renew(now),
            Lesson::MissedCache { signed: true } => self.signed_missed_cache.renew(now),
            Lesson::MissedCache { signed: false } => self.text_missed_cache.renew(now),
            Lesson::Window(tokens) => {
                let known = self.window(now);
                self.window = Some((tokens, Expiry(Some(now + MEMORY))));
                known != Some(tokens)
            }
            Lesson::Unauthorized { credential } => {
                self.stale_credential = Some((credential, Expiry(Some(now + MEMORY))));
                false
            }
            Lesson::Throttled(wait) => {
                self.throttled = Expiry(Some(now + wait.min(MEMORY)));
                false
            }
            Lesson::Refused => {
                self.refusals += 1;
                self.refusals >= MAX_REFUSALS && self.halted.renew(now)
            }
            Lesson::Served => {
                (self.refusals, self.halted, self.stale_credential) = Default::default();
                false
            }
        }
    }

    /// The forms in which a stored summary is sent.
    pub fn forms(&self, now: Timestamp) -> Forms {
        Forms {
            signed: !self.signed_rejected.holds(now),
            tail_thinking: !self.tail_thinking_rejected.holds(now),
        }
    }

    /// Whether a new summary is asked for in the signed form: unless only text reads the cache.
    pub fn asks_signed(&self, now: Timestamp) -> bool {
        self.forms(now).signed
            && !self.signed_failed.holds(now)
            && (!self.signed_missed_cache.holds(now) || self.text_missed_cache.holds(now))
    }

    pub fn window(&self, now: Timestamp) -> Option<u64> {
        self.window.filter(|(_, learned)| learned.holds(now)).map(|(tokens, _)| tokens)
    }

    /// Whether the provider keeps refusing our own requests, so that none is made.
    pub fn halted(&self, now: Timestamp) -> bool {
        self.halted.holds(now)
    }

    pub fn may_send(&self, credential: u64, now: Timestamp) -> bool {
        let stale =
            self.stale_credential.is_some_and(|(it, memory)| it == credential && memory.holds(now));
        !(stale || self.halted(now) || self.throttled.holds(now))
    }
}

/// Holds until the time in it.
#[derive(Clone, Copy, Debug, Default)]
struct Expiry(Option<Timestamp>);

impl Expiry {
    fn holds(self, now: Timestamp) -> bool {
        self.0.is_some_and(|until| now < until)
    }

    /// Returns whether it is news.
    fn renew(&mut self, now: Timestamp) -> bool {
        !std::mem::replace(self, Self(Some(now + MEMORY))).holds(now)
    }
}

const MEMORY: Duration = Duration::from_secs(6 * 3600);
const MAX_REFUSALS: u32 = 3;
