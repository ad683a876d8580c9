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
pub struct ReachedLimits(Vec<ReachedLimit>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ReachedLimit {
    pub kind: Kind,
    pub scope: Scope,
    /// When the limit ends. `None` if the upstream did not say.
    pub resets: Option<Timestamp>,
    /// When the upstream refused a request for this limit.
    met: Timestamp,
    /// When a request last went to see whether the limit still holds.
    tried: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A limit of a subscription, with the upstream's name for it.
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
pub enum Selection {
    Plan,
    /// Another model of the same plan.
    Chain(String, ReachedLimit),
    Secondary(Reason),
}

/// Why a request leaves the model that it asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Limit(ReachedLimit),
    /// The user has forced overflow on.
    Forced,
    /// The request's history has an item from the secondary that the plan cannot read.
    Sealed,
}

impl Reason {
    pub fn limit(&self) -> Option<&ReachedLimit> {
        if let Self::Limit(limit) = self { Some(limit) } else { None }
    }
}

impl ReachedLimits {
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
        self.0.push(ReachedLimit { kind, scope, resets, met: now, tried: now });
    }

    /// The upstream has served a request for `model` that was sent at `sent`. Returns whether that
    /// lifts a limit. A request that was in flight when the limit was met shows nothing.
    pub fn handle_success(&mut self, model: &str, sent: Timestamp) -> bool {
        let before = self.0.len();
        self.0.retain(|limit| !(limit.scope.covers(model) && limit.met < sent));
        self.0.len() < before
    }

    pub fn reached(&self, now: Timestamp) -> impl Iterator<Item = &ReachedLimit> {
        self.0.iter().filter(move |limit| limit.holds(now))
    }

    pub fn on(&self, model: &str, now: Timestamp) -> Option<&ReachedLimit> {
        self.reached(now).filter(|limit| limit.scope.covers(model)).last()
    }

    /// Decides where one request goes. `skipped` names the chain's models that cannot take it.
    ///
    /// A limit can lift early, as when the user buys more. So now and then a request tries the plan
    /// first, which costs nothing if it is refused.
    pub fn select(
        &mut self,
        settings: &Overflow,
        slot: Slot,
        model: &str,
        skipped: &[String],
        now: Timestamp,
    ) -> Selection {
        match settings.mode {
            Mode::Off => return Selection::Plan,
            Mode::On => return Selection::Secondary(Reason::Forced),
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
        let Some(limit) = limit else { return Selection::Plan };
        let mut chain = settings.chain_of(slot).iter().filter(|other| !skipped.contains(other));
        match chain.find(|other| limit_on(other).is_none()) {
            Some(other) => Selection::Chain(other.clone(), limit),
            None => Selection::Secondary(Reason::Limit(limit)),
        }
    }
}

impl ReachedLimit {
    pub fn holds(&self, now: Timestamp) -> bool {
        self.resets.is_none_or(|resets| now < resets)
    }
}

impl Scope {
    /// The set of claims is open. An unknown claim binds only the model that met it, and the other
    /// models find out for themselves.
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

/// How often a request tries the plan although a limit is known, if the limit has a reset time.
pub(super) const RECHECK: Duration = Duration::from_secs(30 * 60);
/// How often a request tries the plan if the limit has no reset time.
const RECHECK_UNDATED: Duration = Duration::from_secs(5 * 60);

#[cfg(test)]
mod tests {
    use super::*;

    const OPUS: &str = "claude-opus-5-6";
    const SONNET: &str = "claude-sonnet-5-6";

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn met(claim: &str, resets: i64) -> ReachedLimits {
        let mut limits = ReachedLimits::default();
        let all_models = matches!(claim, "five_hour" | "seven_day");
        let exhausted = Exhausted::Plan { claim: claim.into(), all_models, resets: Some(resets) };
        limits.handle_refusal(exhausted, None, OPUS, at(100));
        limits
    }

    fn overflows(limits: &mut ReachedLimits, model: &str, second: i64) -> bool {
        limits.select(&Overflow::default(), Slot::Provider, model, &[], at(second))
            != Selection::Plan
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
