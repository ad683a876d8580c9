//! What each upstream has shown, for one account and model, of the parts of its contract that are
//! not documented. Each finding expires, since upstreams change.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::learned::LearnedLimits;
use crate::request::{Account, RequestFacts};
use crate::server::Servers;
use crate::time::elapsed;

/// All that has been found out about upstreams. Every conversation shares it.
#[derive(Debug, Default)]
pub struct Quirks {
    accounts: HashMap<u64, UpstreamQuirks>,
    pub limits: LearnedLimits,
    pub servers: Servers,
}

#[derive(Clone, Copy, Debug, Default)]
struct UpstreamQuirks {
    signed_rejected: Expiry,
    signed_failed: Expiry,
    tail_thinking_rejected: Expiry,
    optional_fields_rejected: Expiry,
    roles_alternate: Expiry,
    signed_missed_cache: Expiry,
    text_missed_cache: Expiry,
    /// The credential that drew a 401.
    stale_credential: Option<(u64, Expiry)>,
    throttled: Expiry,
    /// How many of the gateway's own requests in a row were refused.
    refusals: u32,
    halted: Expiry,
}

/// The forms of a stored summary that are worth trying.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forms {
    pub signed: bool,
    /// The thinking in the tail may stay behind a signed summary.
    pub tail_thinking: bool,
    /// The tail keeps its thinking in any form, since the API leaves out what it cannot use.
    pub stale_thinking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    SignedRejected,
    /// A request for a signed summary drew a server error. Stored ones are still sent.
    SignedFailed,
    TailThinkingRejected,
    /// One of the gateway's requests was served only without the client's optional fields.
    OptionalFieldsRejected,
    /// A request for a summary was served only with a reply before its instructions.
    RolesAlternate,
    /// A summary did not read a cache that was warm.
    MissedCache {
        signed: bool,
    },
    Unauthorized,
    /// A 429 said how long to wait.
    Throttled(Duration),
    /// One of the gateway's requests was turned away for what it is, and not for load.
    Refused,
    /// One of the gateway's requests was served, or the user wants another try.
    Served,
}

impl Quirks {
    pub fn with_limits(limits: LearnedLimits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// The window of the request's model, as its server has named it or its replies have shown it.
    pub fn window(&self, facts: RequestFacts, now: Timestamp) -> u64 {
        self.limits.window(facts, &self.servers, now)
    }

    /// Returns true if the quirk changes what is done in a way that the user should be told of.
    pub fn learn(&mut self, account: Account, quirk: Quirk, now: Timestamp) -> bool {
        tracing::debug!(account = account.key, ?quirk, "the upstream has shown a quirk");
        let known = self.accounts.entry(account.key).or_default();
        let expiry = Expiry::after(now, MEMORY);
        match quirk {
            Quirk::SignedRejected => return known.signed_rejected.renew(now),
            Quirk::SignedFailed => return known.signed_failed.renew(now),
            Quirk::TailThinkingRejected => return known.tail_thinking_rejected.renew(now),
            Quirk::MissedCache { signed: true } => return known.signed_missed_cache.renew(now),
            Quirk::MissedCache { signed: false } => return known.text_missed_cache.renew(now),
            Quirk::Refused => {
                known.refusals += 1;
                return known.refusals >= MAX_REFUSALS && known.halted.renew(now);
            }
            Quirk::OptionalFieldsRejected => known.optional_fields_rejected = expiry,
            Quirk::RolesAlternate => known.roles_alternate = expiry,
            Quirk::Unauthorized => known.stale_credential = Some((account.credential, expiry)),
            Quirk::Throttled(wait) => known.throttled = Expiry::after(now, wait.min(MEMORY)),
            Quirk::Served => {
                known.refusals = 0;
                known.halted = Expiry::default();
                known.stale_credential = None;
            }
        }
        false
    }

    pub fn forms(&self, account: Account, now: Timestamp) -> Forms {
        let known = self.of(account);
        Forms {
            signed: !known.signed_rejected.holds(now),
            tail_thinking: !known.tail_thinking_rejected.holds(now),
            stale_thinking: false,
        }
    }

    /// Whether a new summary is asked for in the signed form. It is, unless that form has failed,
    /// or only the text form reads the cache.
    pub fn asks_signed(&self, account: Account, now: Timestamp) -> bool {
        let known = self.of(account);
        !known.signed_rejected.holds(now)
            && !known.signed_failed.holds(now)
            && (!known.signed_missed_cache.holds(now) || known.text_missed_cache.holds(now))
    }

    pub fn omits_optional_fields(&self, account: Account, now: Timestamp) -> bool {
        self.of(account).optional_fields_rejected.holds(now)
    }

    pub fn needs_alternating_roles(&self, account: Account, now: Timestamp) -> bool {
        self.of(account).roles_alternate.holds(now)
    }

    /// Whether the gateway may make a request of its own with this credential.
    pub fn may_send(&self, account: Account, now: Timestamp) -> bool {
        let known = self.of(account);
        let is_stale = known
            .stale_credential
            .is_some_and(|(stale, expiry)| stale == account.credential && expiry.holds(now));
        !(is_stale || known.halted.holds(now) || known.throttled.holds(now))
    }

    /// How much longer the provider has asked the gateway to wait.
    pub fn throttled_for(&self, account: Account, now: Timestamp) -> Option<Duration> {
        let throttled @ Expiry(since, length) = self.of(account).throttled;
        throttled.holds(now).then(|| length.saturating_sub(elapsed(since, now)))
    }

    /// Whether some provider keeps refusing the gateway's own requests, so that none is made there.
    pub fn any_halted(&self, now: Timestamp) -> bool {
        self.accounts.values().any(|known| known.halted.holds(now))
    }

    fn of(&self, account: Account) -> UpstreamQuirks {
        self.accounts.get(&account.key).copied().unwrap_or_default()
    }
}

/// When a finding was made, and how long it holds.
#[derive(Clone, Copy, Debug, Default)]
struct Expiry(Timestamp, Duration);

impl Expiry {
    fn after(now: Timestamp, lifetime: Duration) -> Self {
        Self(now, lifetime)
    }

    /// The distance counts in either direction, so a clock that is set back prolongs a finding little.
    fn holds(self, now: Timestamp) -> bool {
        now.duration_since(self.0).unsigned_abs() < self.1
    }

    /// Starts the finding's lifetime anew. Returns true if the finding did not hold before.
    fn renew(&mut self, now: Timestamp) -> bool {
        !std::mem::replace(self, Self::after(now, MEMORY)).holds(now)
    }
}

const MEMORY: Duration = Duration::from_hours(6);
const MAX_REFUSALS: u32 = 3;

#[cfg(test)]
mod tests {
    use super::*;

    const ACCOUNT: Account = Account { key: 1, credential: 1 };
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn a_quirk_is_news_once_and_holds_for_its_own_account_until_it_expires() {
        let mut quirks = Quirks::default();
        assert!(quirks.learn(ACCOUNT, Quirk::SignedRejected, NOW));
        assert!(!quirks.learn(ACCOUNT, Quirk::SignedRejected, NOW));
        assert!(!quirks.asks_signed(ACCOUNT, NOW + (MEMORY - Duration::from_secs(1))));
        assert!(quirks.asks_signed(ACCOUNT, NOW + MEMORY));
        assert!(quirks.asks_signed(Account { key: 2, ..ACCOUNT }, NOW));
    }

    #[test]
    fn text_is_asked_for_only_while_it_is_the_form_that_reads_the_cache() {
        let mut quirks = Quirks::default();
        quirks.learn(ACCOUNT, Quirk::MissedCache { signed: true }, NOW);
        assert!(!quirks.asks_signed(ACCOUNT, NOW) && quirks.forms(ACCOUNT, NOW).signed);
        quirks.learn(ACCOUNT, Quirk::MissedCache { signed: false }, NOW);
        assert!(quirks.asks_signed(ACCOUNT, NOW));
    }

    #[test]
    fn our_own_requests_wait_for_a_new_token_and_stop_after_three_refusals_in_a_row() {
        let mut quirks = Quirks::default();
        let renewed = Account { credential: 2, ..ACCOUNT };
        quirks.learn(ACCOUNT, Quirk::Unauthorized, NOW);
        assert!(!quirks.may_send(ACCOUNT, NOW) && quirks.may_send(renewed, NOW));
        let mut learn = |quirk| quirks.learn(renewed, quirk, NOW);
        let run = [Quirk::Refused, Quirk::Served, Quirk::Refused, Quirk::Refused, Quirk::Refused];
        assert_eq!(run.map(&mut learn), [false, false, false, false, true]);
        assert!(!quirks.may_send(renewed, NOW) && quirks.any_halted(NOW));
    }

    #[test]
    fn a_clock_that_is_set_back_does_not_prolong_a_throttle() {
        let mut quirks = Quirks::default();
        quirks.learn(ACCOUNT, Quirk::Throttled(Duration::from_secs(30)), NOW);
        assert!(!quirks.may_send(ACCOUNT, NOW));
        assert!(quirks.may_send(ACCOUNT, NOW - Duration::from_mins(5)));
    }
}
