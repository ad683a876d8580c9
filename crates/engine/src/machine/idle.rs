//! What is done while a conversation sends nothing: keep its cache warm, then hold a summary.

use std::time::Duration;

use config::compaction::Trigger;
use config::idle::{Idle, KeepWarm, Mode};
use conversation::Cause;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::backoff::Schedule;
use super::request::Exchange;
use super::{Context, Effect, Machine, Request, WarmPlan, Warming};
use crate::cost::{Lifetime, Usage};
use crate::event::Notice;
use crate::learned::Feature;
use crate::policy::{Reply, Rules, WarmChoice, elapsed};
use crate::quirks::Quirk;

/// The time since the client's last request.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct IdlePeriod {
    /// The start of the last request, ours or the client's, that used the cache.
    touched: Timestamp,
    reads: u32,
    pub tool_pending: bool,
    /// The user wants no idle summary in this period.
    pub declined: bool,
    pub user_acted: Option<Timestamp>,
    /// A summary waits until this time for the user to stop acting.
    postponed: Option<Timestamp>,
    /// The start of the keep-warm request that is under way, and whether it omits optional fields.
    #[serde(skip)]
    warming: Option<(Timestamp, bool)>,
    /// Nothing more is done until the client's next request.
    #[serde(rename = "over")]
    pub is_over: bool,
}

impl IdlePeriod {
    pub fn after(reply: &Reply) -> Self {
        Self { touched: reply.started, ..Self::default() }
    }

    pub fn was_warm_for(&self, reply: &Reply) -> bool {
        let unused = elapsed(self.touched, reply.started);
        reply.lifetime.is_some_and(|lifetime| unused <= lifetime.duration())
    }

    pub fn renew(&mut self, started: Timestamp) {
        self.touched = self.touched.max(started);
    }

    fn warming_since(&self) -> Option<Timestamp> {
        self.warming.map(|(started, _)| started)
    }
}

/// What becomes of a held summary if a request begins now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The full history is sent, and the summary stays held.
    Keep,
    Apply,
    /// The user chooses. Until then, as `Keep`.
    Ask,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IdleWork {
    /// A read of the cache, at this price in dollars.
    KeepWarm(f64),
    Summarise,
    /// The user has just acted, so the summary waits until this time.
    Postpone(Timestamp),
}

/// Why an idle timer led to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SkipReason {
    Subagent,
    ClientClosed,
    /// The server runs the model itself, and its cache does not expire with time.
    LocalServer,
    /// The timer was over a minute late, as after sleep.
    Late,
    /// The last keep-warm request has still not ended.
    ReadUnanswered,
    CacheCold,
    NearPlanLimit,
    Overage,
    /// The cap would be passed, or today's spending is unknown.
    DailyCap,
    /// No more reads are worth their price, and no summary is allowed or worth its price.
    NothingWorthDoing,
}

impl<R: Request + Clone> Machine<R> {
    /// Takes the result of [`Effect::KeepWarm`].
    pub fn handle_warming(&mut self, warming: Warming, cx: &mut Context) {
        self.state.clock.advance(cx.now);
        debug!(?warming, "a keep-warm request has ended");
        let Some((started, omitted)) = self.state.idle.warming.take() else { return };
        let facts = self.answered.as_ref().map(|last| last.request.facts());
        match (warming, facts) {
            (Warming::Served(usage), _) => {
                self.state.idle.renew(started);
                // A read that turned out to be a write shows that the cache does not last.
                self.state.idle.is_over |= usage.cache_read < usage.context() / 10 * 9;
                if let Some(facts) = facts {
                    cx.quirks.learn(facts.account, Quirk::Served, cx.now);
                    if omitted && !cx.quirks.omits_optional_fields(facts.account, cx.now) {
                        cx.quirks.learn(facts.account, Quirk::OptionalFieldsRejected, cx.now);
                    }
                }
            }
            (Warming::Rejected(rejection), Some(facts)) => {
                self.note_rejection(facts.account, &rejection, cx);
                let is_invalid = rejection.status == 400 && rejection.cause != Cause::Limit;
                if is_invalid && facts.has_optional_fields && !omitted {
                    return self.keep_warm(true);
                }
                self.state.idle.is_over = true;
            }
            (Warming::Ignored, Some(facts)) => {
                self.state.idle.is_over = true;
                if cx.quirks.limits.learn_support(Feature::KeepWarm, facts, false, cx.now) {
                    self.notify(Notice::KeepWarmIgnored);
                }
            }
            _ => self.state.idle.is_over = true,
        }
    }

    /// While a read is under way, this is the deadline that follows that read.
    pub(super) fn idle_deadline(&self, rules: &Rules) -> Option<Timestamp> {
        let idle = &self.state.idle;
        let is_busy = self.exchanges.iter().any(Exchange::is_step) || self.writing_job().is_some();
        if is_busy || idle.is_over || self.answered.is_none() || rules.idle.mode == Mode::Off {
            return None;
        }
        let lifetime = self.cache_lifetime(rules)?;
        let touched = idle.warming_since().unwrap_or(idle.touched);
        idle.postponed.or_else(|| touched.checked_add(lifetime - head_start(lifetime)).ok())
    }

    pub(super) fn start_idle_work(&mut self, spent_today: Option<f64>, cx: &mut Context) {
        let Some(decision) = self.decide_idle_work(spent_today, cx) else { return };
        tracing::info!("idle: {decision:?}");
        let idle = &mut self.state.idle;
        idle.postponed = None;
        match decision {
            Ok(IdleWork::KeepWarm(price)) => {
                idle.reads += 1;
                self.state.risk.pay(price);
                let account = self.answered.as_ref().map(|last| last.request.facts().account);
                self.keep_warm(
                    account.is_some_and(|id| cx.quirks.omits_optional_fields(id, cx.now)),
                );
            }
            Ok(IdleWork::Summarise) => {
                idle.is_over = true;
                self.start_summary(Trigger::Idle, cx);
            }
            Ok(IdleWork::Postpone(until)) => idle.postponed = Some(until),
            Err(_) => idle.is_over = true,
        }
    }

    /// `None` if no idle work is due.
    pub(super) fn decide_idle_work(
        &self,
        spent_today: Option<f64>,
        cx: &Context,
    ) -> Option<Result<IdleWork, SkipReason>> {
        let (now, rules, session) = (self.now(), self.rules(cx), cx.session);
        let due = self.idle_deadline(&rules).filter(|due| *due <= now)?;
        let (reply, lifetime) = self.last_reply().zip(self.cache_lifetime(&rules))?;
        let facts = self.answered.as_ref()?.request.facts();
        let reasons = [
            (session.is_subagent, SkipReason::Subagent),
            (!session.open || session.is_own_fork, SkipReason::ClientClosed),
            (cx.quirks.servers.is_serial(facts.served, cx.now), SkipReason::LocalServer),
            (self.state.idle.warming.is_some(), SkipReason::ReadUnanswered),
            (!self.is_warm(&rules), SkipReason::CacheCold),
            (elapsed(due, now) > MINUTE, SkipReason::Late),
            (self.allowance.in_overage || facts.uses_credits, SkipReason::Overage),
            (self.allowance.utilisation > MAX_UTILISATION, SkipReason::NearPlanLimit),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|(holds, _)| *holds) {
            return Some(Err(reason));
        }
        let afford = |usage: Usage| {
            let price = usage.dollars(&reply.prices());
            match spent_today {
                Some(spent) if spent + price <= rules.idle.daily_cap.0 => Ok(price),
                _ => Err(SkipReason::DailyCap),
            }
        };
        if cx.supports(Feature::KeepWarm, facts) != Some(false)
            && self.is_read_worthwhile(&reply, &rules, cx)
        {
            let read = Usage { cache_read: reply.context, ..Usage::default() };
            return Some(afford(read).map(IdleWork::KeepWarm));
        }
        if !self.may_hold_summary(&reply, &rules, cx) {
            return Some(Err(SkipReason::NothingWorthDoing));
        }
        let quiet = MINUTE.min(head_start(lifetime) / 2);
        let quiet_at = self.state.idle.user_acted.and_then(|acted| acted.checked_add(quiet).ok());
        let work = match quiet_at {
            Some(time) if time > now => IdleWork::Postpone(time),
            _ => IdleWork::Summarise,
        };
        Some(afford(Usage::of_summary(reply.context, reply.context)).map(|_| work))
    }

    pub(super) fn verdict(&self, cx: &Context) -> Verdict {
        let rules = self.rules(cx);
        let is_unwanted = self.is_restored() || self.state.idle.declined || !rules.summaries;
        match rules.idle.mode {
            _ if is_unwanted || self.is_warm(&rules) => Verdict::Keep,
            Mode::Auto => Verdict::Apply,
            Mode::Ask => Verdict::Ask,
            Mode::WarmOnly | Mode::Off => Verdict::Keep,
        }
    }

    /// When the conversation's cache expires, unless something renews it.
    pub(super) fn warm_until(&self, rules: &Rules) -> Option<Timestamp> {
        self.state.idle.touched.checked_add(self.cache_lifetime(rules)?).ok()
    }

    fn keep_warm(&mut self, omit_optional_fields: bool) {
        let Some(last) = &self.answered else { return };
        let (request, view) = (last.request.clone(), last.view.clone());
        self.state.idle.warming = Some((self.now(), omit_optional_fields));
        self.effects.push_back(Effect::KeepWarm(WarmPlan { request, view, omit_optional_fields }));
    }

    fn is_read_worthwhile(&self, reply: &Reply, rules: &Rules, cx: &Context) -> bool {
        let (state, swap_due) = (&self.state, self.is_swap_due(cx));
        // A request that carries a summary reads only the system prompt and tools from this cache.
        let useful = if swap_due { state.branches[0].size.head() } else { reply.context };
        let lifetime = reply.lifetime.map_or(Duration::ZERO, Lifetime::duration);
        let choice = WarmChoice {
            tool_pending: state.idle.tool_pending,
            reads: state.idle.reads,
            interval: lifetime - head_start(lifetime),
            lifetime,
            price: reply.dollars(reply.context),
            saving: reply.dollars(0) - reply.dollars(useful),
            at_risk: state.risk.at_risk(),
        };
        match rules.idle.keep_warm {
            KeepWarm::Times(times) => !swap_due && choice.reads < times.into(),
            // The odds come from sessions of which many were closed. This one is known to be open.
            KeepWarm::Auto => (choice.reads == 0 && !swap_due) || state.returns.read_pays(&choice),
        }
    }

    fn may_hold_summary(&self, reply: &Reply, rules: &Rules, cx: &Context) -> bool {
        let is_wanted = rules.summaries && cx.session.idle_compaction && !self.state.idle.declined;
        let is_long = |lifetime: Lifetime| lifetime.duration() >= MIN_LIFETIME_FOR_SUMMARY;
        let has_long_cache =
            reply.lifetime.is_some_and(is_long) || rules.idle.cache_lifetime.is_some();
        is_wanted
            && matches!(rules.idle.mode, Mode::Auto | Mode::Ask)
            && has_long_cache
            && reply.context >= self.idle_floor(rules, cx)
            && !self.is_restored()
            && self.current_summary(cx).is_none()
            && self.would_remove_enough(reply)
            && self.state.backoff.allows(Schedule::IDLE, self.now())
    }

    fn idle_floor(&self, rules: &Rules, cx: &Context) -> u64 {
        let clients =
            self.answered.as_ref().and_then(|last| last.request.facts().limits.idle_floor_tokens);
        let clients = clients.filter(|_| rules.idle.floor == Idle::default().floor);
        cx.session.idle_floor.or(clients).unwrap_or(rules.idle.floor.0)
    }

    fn is_warm(&self, rules: &Rules) -> bool {
        // A request of ours that is under way has renewed the cache already.
        let summary = self.writing_job().and_then(|job| self.job_origin(job));
        let ours = self.state.idle.warming_since().or(summary.map(|(_, started)| started));
        let touched = self.state.idle.touched.max(ours.unwrap_or(Timestamp::MIN));
        self.cache_lifetime(rules).is_some_and(|lifetime| elapsed(touched, self.now()) < lifetime)
    }

    fn cache_lifetime(&self, rules: &Rules) -> Option<Duration> {
        let real = self.last_reply()?.lifetime?.duration();
        Some(rules.idle.cache_lifetime.map_or(real, |lifetime| lifetime.0))
    }
}

/// How long before the cache expires idle work starts: 6 minutes of an hour, and 1 of 5.
fn head_start(lifetime: Duration) -> Duration {
    (lifetime / 10).max(MINUTE.min(lifetime / 5))
}

const MINUTE: Duration = Duration::from_secs(60);
/// With a shorter cache, the user is mostly still there when it ends.
const MIN_LIFETIME_FOR_SUMMARY: Duration = Duration::from_mins(30);
const MAX_UTILISATION: f64 = 0.8;
