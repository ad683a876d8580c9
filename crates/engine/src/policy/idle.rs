//! What is done for a conversation while nothing is sent: keep it warm, then hold a summary.

use std::time::Duration;

use config::compaction::Trigger;
use config::idle::{KeepWarm, Mode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::odds::WarmChoice;
use super::{Action, IdleInputs, Policy, Reply, Rules, SkipReason, Verdict, Warming, elapsed};
use crate::cost::{Lifetime, Usage};

/// The time since the client's last request.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct IdlePeriod {
    /// The start of the last request, ours or the client's, that used the cache.
    touched: Timestamp,
    reads: u32,
    pub tool_pending: bool,
    pub declined: bool,
    user_acted: Option<Timestamp>,
    /// A summary is waiting for the user to stop acting.
    postponed: Option<Timestamp>,
    /// The start of a keep-warm request that is under way.
    #[serde(skip)]
    warming: Option<Timestamp>,
    over: bool,
}

impl IdlePeriod {
    pub fn after(reply: &Reply) -> Self {
        Self { touched: reply.started, ..Self::default() }
    }

    pub fn was_warm_for(&self, reply: &Reply) -> bool {
        reply.lifetime.is_some_and(|it| elapsed(self.touched, reply.started) <= it.duration())
    }

    pub fn renew(&mut self, started: Timestamp) {
        self.touched = self.touched.max(started);
    }
}

impl Policy {
    /// The user typed or ran something that sent no request.
    pub fn handle_user_action(&mut self, now: Timestamp) {
        self.spell.user_acted = Some(now);
    }

    pub fn handle_warming(&mut self, warming: Warming) {
        let Some(started) = self.spell.warming.take() else { return };
        if warming != Warming::Failed {
            self.spell.renew(started);
        }
        self.spell.over |= warming != Warming::Read;
    }

    /// When to call `poll_idle`, by the wall clock. While a read is under way, it is the deadline
    /// that follows that read.
    pub fn idle_deadline(&self, rules: &Rules) -> Option<Timestamp> {
        let busy = self.in_flight > 0 || self.writing.is_some();
        if busy || self.spell.over || rules.idle.mode == Mode::Off {
            return None;
        }
        let lifetime = self.lifetime(rules)?;
        let touched = self.spell.warming.unwrap_or(self.spell.touched);
        let due = || touched.checked_add(lifetime - head_start(lifetime)).ok();
        self.spell.postponed.or_else(due)
    }

    /// Any restraint but `NotDue` ends idle work until the client's next request.
    pub fn poll_idle(
        &mut self,
        now: Timestamp,
        rules: &Rules,
        circumstances: &IdleInputs,
    ) -> Result<Action, SkipReason> {
        let due = self.idle_deadline(rules).filter(|due| *due <= now).ok_or(SkipReason::NotDue)?;
        let decision = self.decide_idle(now, due, rules, circumstances);
        self.spell.over = !matches!(decision, Ok(Action::KeepWarm) | Err(SkipReason::NotDue));
        decision
    }

    /// Whether a held summary applies to a request that begins now.
    pub fn verdict(&self, now: Timestamp, rules: &Rules) -> Verdict {
        if self.is_due() {
            return Verdict::Apply;
        }
        let unwanted = self.restored || self.spell.declined || !rules.summaries;
        match rules.idle.mode {
            _ if unwanted || self.is_warm(now, rules) => Verdict::Keep,
            Mode::Auto => Verdict::Apply,
            Mode::Ask => Verdict::Ask,
            Mode::WarmOnly | Mode::Off => Verdict::Keep,
        }
    }

    /// When the conversation's cache expires, unless something renews it.
    pub fn warm_until(&self, rules: &Rules) -> Option<Timestamp> {
        self.spell.touched.checked_add(self.lifetime(rules)?).ok()
    }

    fn decide_idle(
        &mut self,
        now: Timestamp,
        due: Timestamp,
        rules: &Rules,
        circumstances: &IdleInputs,
    ) -> Result<Action, SkipReason> {
        let (latest, lifetime) = self.latest.zip(self.lifetime(rules)).ok_or(SkipReason::NotDue)?;
        let restraints = [
            (!circumstances.main, SkipReason::Subagent),
            (!circumstances.client_open, SkipReason::ClientClosed),
            (self.spell.warming.is_some(), SkipReason::ReadUnanswered),
            (!self.is_warm(now, rules), SkipReason::CacheCold),
            (elapsed(due, now) > MINUTE, SkipReason::Late),
            (circumstances.in_overage, SkipReason::Overage),
            (circumstances.utilisation > MAX_UTILISATION, SkipReason::NearPlanLimit),
        ];
        if let Some((_, restraint)) = restraints.into_iter().find(|(holds, _)| *holds) {
            return Err(restraint);
        }
        let afford = |usage: Usage| {
            Some(usage.dollars(&latest.prices()))
                .filter(|price| circumstances.spent_today + price <= rules.idle.daily_cap.0)
                .ok_or(SkipReason::DailyCap)
        };

        if self.read_is_wanted(&latest, rules) {
            let price = afford(Usage { cache_read: latest.context, ..Usage::default() })?;
            self.purse.pay(price);
            self.spell.reads += 1;
            self.spell.warming = Some(now);
            self.spell.postponed = None;
            return Ok(Action::KeepWarm);
        }
        if !self.may_hold_summary(&latest, rules, circumstances) {
            return Err(SkipReason::NothingWorthDoing);
        }
        afford(Usage::of_summary(latest.context, latest.context))?;
        let quiet = MINUTE.min(head_start(lifetime) / 2);
        if let Some(acted) = self.spell.user_acted.filter(|acted| elapsed(*acted, now) < quiet) {
            self.spell.postponed = acted.checked_add(quiet).ok();
            return Err(SkipReason::NotDue);
        }
        Ok(self.start(now, Trigger::Idle, false))
    }

    fn read_is_wanted(&self, latest: &Reply, rules: &Rules) -> bool {
        // A request that carries a summary reads only the system prompt and tools from this cache.
        let swap_due = self.is_due();
        let useful = if swap_due { self.size.head() } else { latest.context };
        let lifetime = latest.lifetime.map_or(Duration::ZERO, Lifetime::duration);
        let bet = WarmChoice {
            tool_pending: self.spell.tool_pending,
            reads: self.spell.reads,
            interval: lifetime - head_start(lifetime),
            lifetime,
            price: latest.dollars(latest.context),
            prize: latest.dollars(0) - latest.dollars(useful),
            purse: self.purse.at_risk(),
        };
        match rules.idle.keep_warm {
            KeepWarm::Times(times) => !swap_due && self.spell.reads < times.into(),
            // The odds come from sessions of which many were closed. This one is known to be open.
            KeepWarm::Auto => (bet.reads == 0 && !swap_due) || self.habits.read_pays(&bet),
        }
    }

    fn may_hold_summary(&self, latest: &Reply, rules: &Rules, known: &IdleInputs) -> bool {
        let wanted = rules.summaries && known.idle_compaction && !self.spell.declined;
        let long_cache =
            latest.lifetime == Some(Lifetime::Hour) || rules.idle.cache_lifetime.is_some();
        wanted
            && matches!(rules.idle.mode, Mode::Auto | Mode::Ask)
            && long_cache
            && latest.context >= known.client_floor.unwrap_or(rules.idle.floor.0)
            && !self.restored
            && !self.written_is_current()
            && self.size.summary_saves_enough(latest)
    }

    fn is_warm(&self, now: Timestamp, rules: &Rules) -> bool {
        // A request of ours that is under way has renewed the cache already.
        let ours = self.spell.warming.or(self.writing.map(|draft| draft.started));
        let touched = ours.unwrap_or(self.spell.touched).max(self.spell.touched);
        self.lifetime(rules).is_some_and(|lifetime| elapsed(touched, now) < lifetime)
    }

    fn lifetime(&self, rules: &Rules) -> Option<Duration> {
        let real = self.latest?.lifetime?.duration();
        Some(rules.idle.cache_lifetime.map_or(real, |lifetime| lifetime.0))
    }
}

/// How long before the cache expires idle work starts: 6 minutes of an hour, and 1 of 5.
fn head_start(lifetime: Duration) -> Duration {
    (lifetime / 10).max(MINUTE.min(lifetime / 5))
}

const MINUTE: Duration = Duration::from_secs(60);
const MAX_UTILISATION: f64 = 0.8;
