//! Which sessions get a handoff, when a job may start, and when one that failed is tried again.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use config::handoff::Handoff;
use config::units::Dollars;
use jiff::Timestamp;

use crate::time::elapsed;

/// What is known of a session that has ended.
#[derive(Clone, Copy, Debug)]
pub struct EndedSession {
    /// One of the session's requests came through the gateway.
    pub has_request: bool,
    /// The session's history has grown since its last handoff.
    pub has_new_history: bool,
    pub has_transcript: bool,
    pub attended: bool,
    /// The prompts that hooks have reported since the client was last started.
    pub prompts: u32,
}

/// What a session's transcript shows that it did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub prompts: u32,
    pub changed_files: u32,
}

impl Work {
    pub fn is_enough(self, settings: &Handoff) -> bool {
        self.prompts >= settings.min_prompts || self.changed_files >= settings.min_files
    }
}

/// Why a session gets no handoff.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    Disabled,
    FileGone,
    /// The session worked in a worktree that is no longer there, and nor may its branch be.
    WorktreeGone,
    /// A later visit to the session gets the handoff.
    Superseded,
    /// The file is someone else's, and the user has not turned handoffs on there.
    NoConsent,
    NoRequest,
    NoNewHistory,
    OneShot,
    NoTranscript,
    Short {
        done: Work,
        needed: Work,
    },
}

impl EndedSession {
    /// `None` if the session gets a handoff. `read_work` is called only if the hooks' count does not
    /// settle it. If that returns `None`, the writer runs and reports the unreadable transcript.
    pub fn skip_reason(
        self,
        settings: &Handoff,
        read_work: impl FnOnce() -> Option<Work>,
    ) -> Option<SkipReason> {
        if !self.has_request {
            return Some(SkipReason::NoRequest);
        }
        if !self.has_new_history {
            return Some(SkipReason::NoNewHistory);
        }
        if !self.attended && self.prompts <= 1 {
            return Some(SkipReason::OneShot);
        }
        if !self.has_transcript {
            return Some(SkipReason::NoTranscript);
        }
        if self.prompts >= settings.min_prompts {
            return None;
        }
        let done = read_work()?;
        let needed = Work { prompts: settings.min_prompts, changed_files: settings.min_files };
        (!done.is_enough(settings)).then_some(SkipReason::Short { done, needed })
    }
}

/// Whether a session is taken to be over when its process cannot be seen, as from another container.
pub fn is_abandoned(last_hook: Timestamp, now: Timestamp) -> bool {
    elapsed(last_hook, now) > MAX_SILENCE_TIME
}

/// A job whose session gets a handoff, and that is not written yet.
#[derive(Clone, Copy, Debug)]
pub struct PendingJob {
    pub attempts: u32,
    /// The user asked for the handoff, so neither the cap nor the job's age stops it.
    pub forced: bool,
    pub ended: Timestamp,
    /// The end of the job's backoff.
    pub not_before: Option<Timestamp>,
    pub can_sign_in: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Start,
    Wait(WaitReason),
    Skip(SkipReason),
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitReason {
    Backoff,
    NoCredential,
    CapReached(Dollars),
    SpendingUnknown,
}

impl PendingJob {
    /// `spent_today` is what handoffs have cost, or `None` if the ledger cannot say. The cap then
    /// counts as reached.
    pub fn decide(self, now: Timestamp, settings: &Handoff, spent_today: Option<f64>) -> Decision {
        if !settings.enabled {
            return Decision::Skip(SkipReason::Disabled);
        }
        let is_too_old = !self.forced && elapsed(self.ended, now) > MAX_WAIT_TIME;
        if self.attempts >= MAX_ATTEMPTS || is_too_old {
            return Decision::GiveUp;
        }
        if self.not_before.is_some_and(|time| now < time) {
            return Decision::Wait(WaitReason::Backoff);
        }
        if !self.can_sign_in {
            return Decision::Wait(WaitReason::NoCredential);
        }
        match spent_today {
            _ if self.forced => Decision::Start,
            Some(spent) if spent < settings.daily_cap.0 => Decision::Start,
            Some(_) => Decision::Wait(WaitReason::CapReached(settings.daily_cap)),
            None => Decision::Wait(WaitReason::SpendingUnknown),
        }
    }
}

/// How an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Another attempt would fail too, and might cost again.
    Permanent,
    Transient,
    /// The session's credential was refused. The client's stored login may still serve.
    CredentialRefused {
        has_stored_login: bool,
    },
    StoredLoginRefused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Never,
    /// The job is tried again as soon as it can sign in.
    AtOnce,
    After(Duration),
}

impl FailureKind {
    /// `attempts` includes the one that has failed.
    pub fn retry(self, attempts: u32) -> Retry {
        match self {
            _ if attempts >= MAX_ATTEMPTS => Retry::Never,
            Self::Permanent => Retry::Never,
            // The next attempt signs in another way.
            Self::StoredLoginRefused | Self::CredentialRefused { has_stored_login: true } => {
                Retry::AtOnce
            }
            // The next session may well bring the key that was just refused.
            Self::Transient | Self::CredentialRefused { has_stored_login: false } => {
                Retry::After(FIRST_BACKOFF * 3u32.pow(attempts.saturating_sub(1)))
            }
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Disabled => "handoffs are off",
            Self::FileGone => "HANDOFF.md is no longer there",
            Self::WorktreeGone => {
                "its worktree was removed; `pauseless handoff write` in the repository writes it there"
            }
            Self::Superseded => "a later visit to the session has taken its place",
            Self::NoConsent => {
                "writing is off in this repository: `pauseless handoff init` turns it on"
            }
            Self::NoRequest => "no request of the session's came through the gateway",
            Self::NoNewHistory => "nothing has happened since its last handoff",
            Self::OneShot => "a one-shot headless run",
            Self::NoTranscript => "the client kept no transcript of the session",
            Self::Short { done, needed } => {
                return write!(
                    f,
                    "a short session ({} of {} prompts, {} of {} changed files)",
                    done.prompts, needed.prompts, done.changed_files, needed.changed_files
                );
            }
        })
    }
}

impl std::error::Error for SkipReason {}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backoff => f.write_str("its last attempt failed"),
            Self::NoCredential => f.write_str(
                "it has no credential, since none is ever stored. It runs with the next session \
                 in this repository that uses the same upstream",
            ),
            Self::CapReached(cap) => {
                write!(f, "today's handoffs have reached handoff.daily_cap, {cap}")
            }
            Self::SpendingUnknown => f.write_str(
                "the ledger cannot be read, so handoff.daily_cap could not be kept. It runs once \
                 the ledger is back, or with `pauseless handoff write`",
            ),
        }
    }
}

/// The backoffs between this many attempts add up to 18 hours, which outlasts a plan's five-hour limit.
const MAX_ATTEMPTS: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const MAX_WAIT_TIME: Duration = Duration::from_secs(14 * 86_400);
const MAX_SILENCE_TIME: Duration = Duration::from_secs(24 * 3_600);
