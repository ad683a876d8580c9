//! Which limits a credential has reached, and so where its requests go.

use std::fmt;
use std::time::Duration;

use config::overflow::{Mode, Overflow, Slot};
use conversation::quota::Exhausted;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::elapsed;

/// The limits that one credential has met.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Limits(Vec<Limit>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Limit {
    pub kind: Kind,
    pub scope: Scope,
    /// `None` if the upstream did not say.
    pub resets: Option<Timestamp>,
    met: Timestamp,
    /// When a request last went to see whether it still holds.
    tried: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// With the upstream's name for it.
    Plan(String),
    SpendCap,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    Family(String),
    Model(String),
}

/// Where a request goes, and the limit that sends it there.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Plan,
    Chain(String, Limit),
    Secondary(Reason),
}

/// Why a request leaves the model that it asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Limit(Limit),
    /// By the user.
    Forced,
    /// Its history has an item from the secondary that the plan cannot read.
    Sealed,
}

impl Reason {
    pub fn limit(&self) -> Option<&Limit> {
        if let Self::Limit(limit) = self { Some(limit) } else { None }
    }
}

/// How long to wait before the secondary gets a request again, after `tries` that have met a
/// passing fault and have taken `elapsed`. `None` if the client is to get the plan's error, after
/// which it tries no more.
pub fn retry_wait(asked: Option<Duration>, tries: u32, elapsed: Duration) -> Option<Duration> {
    let wait = asked.unwrap_or(FIRST_WAIT * tries * tries);
    (tries < MAX_TRIES && elapsed.saturating_add(wait) <= MAX_RETRY_TIME).then_some(wait)
}

impl Limits {
    /// The upstream has refused a request for `model`.
    pub fn handle_refusal(
        &mut self,
        exhausted: Exhausted,
        retry_after: Option<Duration>,
        model: &str,
        now: Timestamp,
    ) {
        let (kind, scope, resets) = match exhausted {
            Exhausted::SpendCap => (Kind::SpendCap, Scope::All, None),
            Exhausted::Plan { claim, all_models, resets } => {
                let scope = if all_models { Scope::All } else { Scope::of(&claim, model) };
                (Kind::Plan(claim), scope, resets.and_then(|it| Timestamp::from_second(it).ok()))
            }
        };
        // A time in the past means that the clocks disagree.
        let waited = retry_after.and_then(|wait| now.checked_add(wait).ok());
        let resets = resets.into_iter().chain(waited).find(|resets| *resets > now);
        self.0.retain(|limit| limit.holds(now) && !limit.scope.covers(model));
        self.0.push(Limit { kind, scope, resets, met: now, tried: now });
    }

    /// The upstream has served a request for `model` that was sent at `sent`. Returns whether that
    /// lifts a limit. One that was in flight when the limit was met shows nothing.
    pub fn handle_success(&mut self, model: &str, sent: Timestamp) -> bool {
        let before = self.0.len();
        self.0.retain(|limit| !(limit.scope.covers(model) && limit.met < sent));
        self.0.len() < before
    }

    pub fn reached(&self, now: Timestamp) -> impl Iterator<Item = &Limit> {
        self.0.iter().filter(move |limit| limit.holds(now))
    }

    pub fn on(&self, model: &str, now: Timestamp) -> Option<&Limit> {
        self.reached(now).filter(|limit| limit.scope.covers(model)).last()
    }

    /// Decides for one request. `skipped` names the models of the chain that cannot take it.
    ///
    /// A limit can lift early, as when the user buys more. So now and then a request tries the plan
    /// first, which costs nothing if it is refused.
    pub fn route(
        &mut self,
        settings: &Overflow,
        slot: Slot,
        model: &str,
        skipped: &[String],
        now: Timestamp,
    ) -> Destination {
        match settings.mode {
            Mode::Off => return Destination::Plan,
            Mode::On => return Destination::Secondary(Reason::Forced),
            Mode::Auto => {}
        }
        let mut limit_on = |model: &str| {
            let limit = self.0.iter_mut().rfind(|it| it.holds(now) && it.scope.covers(model))?;
            let interval = if limit.resets.is_some() { RECHECK } else { RECHECK_UNDATED };
            if elapsed(limit.tried, now) >= interval {
                limit.tried = now;
                return None;
            }
            Some(limit.clone())
        };
        let limit = limit_on(model).filter(|it| it.kind != Kind::SpendCap || settings.on_spend_cap);
        let Some(limit) = limit else { return Destination::Plan };
        let mut chain = settings.chain_of(slot).iter().filter(|other| !skipped.contains(other));
        match chain.find(|other| limit_on(other).is_none()) {
            Some(other) => Destination::Chain(other.clone(), limit),
            None => Destination::Secondary(Reason::Limit(limit)),
        }
    }
}

impl Limit {
    pub fn holds(&self, now: Timestamp) -> bool {
        self.resets.is_none_or(|resets| now < resets)
    }
}

impl Scope {
    /// The set of claims is open. An unknown one binds only the model that met it, and the others
    /// find out for themselves.
    fn of(claim: &str, model: &str) -> Self {
        let mut words = claim.split('_').filter(|word| word.chars().all(char::is_alphabetic));
        match words.find(|word| Self::Family((*word).into()).covers(model)) {
            Some(family) => Self::Family(family.into()),
            None => Self::Model(model.into()),
        }
    }

    fn covers(&self, model: &str) -> bool {
        match self {
            Self::All => true,
            Self::Family(family) => model.split('-').any(|word| word == family),
            Self::Model(name) => name == model,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all models"),
            Self::Family(family) => write!(f, "{family} models"),
            Self::Model(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plan(claim) => write!(f, "{} limit", period_name(claim)),
            Self::SpendCap => f.write_str("spend cap"),
        }
    }
}

/// A claim, or a limit's name in the headers, in the words that the plan's own pages use.
pub fn period_name(name: &str) -> String {
    [
        ("five_hour", "5-hour"),
        ("5h", "5-hour"),
        ("seven_day", "weekly"),
        ("7d", "weekly"),
        ("_", " "),
    ]
    .into_iter()
    .fold(name.to_owned(), |name, (wire, plain)| name.replace(wire, plain))
}

/// After a failure that the client saw only in its stream. Its retry comes within this time.
pub const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);
const MAX_TRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Providers limit requests by the minute.
const MAX_RETRY_TIME: Duration = Duration::from_secs(65);
pub const RECHECK: Duration = Duration::from_secs(30 * 60);
const RECHECK_UNDATED: Duration = Duration::from_secs(5 * 60);

#[cfg(test)]
mod tests {
    use super::*;

    const OPUS: &str = "claude-opus-5-6";
    const SONNET: &str = "claude-sonnet-5-6";

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn met(claim: &str, resets: i64) -> Limits {
        let mut limits = Limits::default();
        let all_models = matches!(claim, "five_hour" | "seven_day");
        let exhausted = Exhausted::Plan { claim: claim.into(), all_models, resets: Some(resets) };
        limits.handle_refusal(exhausted, None, OPUS, at(100));
        limits
    }

    fn overflows(limits: &mut Limits, model: &str, second: i64) -> bool {
        limits.route(&Overflow::default(), Slot::Provider, model, &[], at(second))
            != Destination::Plan
    }

    #[test]
    fn a_claim_binds_the_models_that_it_names() {
        for (claim, expected) in [
            ("five_hour", [true, true, true]),
            ("seven_day_opus", [true, true, false]),
            ("something_new_5", [true, false, false]),
        ] {
            let mut limits = met(claim, 200);
            let models = [OPUS, "claude-opus-5-5", SONNET];
            assert_eq!(models.map(|model| overflows(&mut limits, model, 199)), expected);
            assert!(!overflows(&mut limits, OPUS, 200));
        }
    }

    #[test]
    fn a_passing_fault_is_waited_out_for_a_minute_at_most() {
        let seconds = Duration::from_secs;
        assert_eq!(retry_wait(Some(seconds(40)), 1, seconds(1)), Some(seconds(40)));
        assert_eq!(retry_wait(Some(seconds(40)), 2, seconds(41)), None);
        assert_eq!(
            [2, 3].map(|tries| retry_wait(None, tries, seconds(1))),
            [Some(seconds(1)), None]
        );
    }

    #[test]
    fn one_request_in_a_while_tries_the_plan() {
        for (resets, due) in [(900_000, 1_900), (99, 400)] {
            let mut limits = met("seven_day", resets);
            let seen = [due - 1, due, due].map(|second| overflows(&mut limits, OPUS, second));
            assert_eq!(seen, [true, false, true]);
        }
    }

    #[test]
    fn only_a_request_sent_after_the_limit_lifts_it() {
        let mut limits = met("seven_day_opus", 200);
        assert!(!limits.handle_success(OPUS, at(99)) && !limits.handle_success(SONNET, at(101)));
        assert!(limits.handle_success(OPUS, at(101)) && !overflows(&mut limits, OPUS, 102));
    }
}
