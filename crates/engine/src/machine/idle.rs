//! What is done while a conversation sends nothing: keeping its cache warm, then holding a summary.

use std::time::Duration;

use config::compaction::Trigger;
use config::idle::{KeepWarm, Mode};
use conversation::{Cause, Digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::common::Common;
use super::context::Context;
use super::input::Warming;
use super::jobs::{Jobs, Schedule};
use super::output::{CommandResult, Effect, HookResult, WarmPlan};
use super::schedule::Scheduler;
use crate::cost::{Lifetime, Usage};
use crate::event::Notice;
use crate::learned::Feature;
use crate::policy::{Measurement, ReturnModel, Rules, WarmChoice};
use crate::quirks::Quirk;
use crate::request::Request;
use crate::time::elapsed;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Idle {
    #[serde(rename = "idle")]
    period: IdlePeriod,
    returns: ReturnModel,
    /// The key of the held summary that the user was asked about.
    #[serde(skip)]
    offered: Option<Digest>,
}

/// What has happened since the client's last step.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct IdlePeriod {
    /// The start of the last request, the gateway's or the client's, that used the cache.
    touched: Timestamp,
    /// How many keep-warm reads have been made.
    reads: u32,
    /// The client owes the result of a tool call.
    tool_pending: bool,
    /// The user wants no idle summary in this period.
    declined: bool,
    /// When the user last typed a prompt or a command.
    user_acted: Option<Timestamp>,
    /// A summary waits until this time for the user to stop acting.
    postponed: Option<Timestamp>,
    #[serde(skip)]
    read: Option<Read>,
    /// Nothing more is done until the client's next step.
    #[serde(rename = "over")]
    is_over: bool,
}

/// A keep-warm read that is under way.
#[derive(Clone, Copy, Debug)]
struct Read {
    started: Timestamp,
    omits_optional_fields: bool,
}

/// What becomes of a held summary if a request begins now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The full history is sent, and the summary stays held.
    Keep,
    Apply,
    /// The user chooses. Until then, the full history is sent.
    Ask,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IdleWork {
    /// A read of the cache, at this price in dollars.
    KeepWarm(f64),
    Summarise,
    /// The user has just acted, so the summary waits until this time.
    Postpone(Timestamp),
}

/// Why an idle timer led to no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipReason {
    Subagent,
    ClientClosed,
    /// The server runs the model itself, and its cache does not expire with time.
    LocalServer,
    /// The timer was over a minute late, as after sleep.
    Late,
    /// The last keep-warm read has still not ended.
    ReadUnanswered,
    CacheCold,
    NearPlanLimit,
    Overage,
    /// The daily cap would be passed, or today's spending is unknown.
    DailyCap,
    /// No more reads are worth their price, and no summary is allowed or worth its price.
    NothingWorthDoing,
}

/// Following the client and the user.
impl Idle {
    pub fn user_acted(&self) -> Option<Timestamp> {
        self.period.user_acted
    }

    /// When the conversation's cache expires, unless something renews it. `last` is its last step.
    pub fn warm_until(&self, last: Option<Measurement>, rules: &Rules) -> Option<Timestamp> {
        self.period.touched.checked_add(cache_lifetime(last, rules)?).ok()
    }

    /// A step has been answered, which starts a new idle period. `previous_start` is when the step
    /// before it began, on any branch. Returns whether the cache was warm when this step began.
    pub fn handle_step(&mut self, step: &Measurement, previous_start: Option<Timestamp>) -> bool {
        if step.after_prompt {
            let silence = previous_start.map(|started| elapsed(started, step.started));
            self.returns.handle_prompt(silence.unwrap_or_default());
        } else {
            self.returns.handle_tool_result();
        }
        let unused = elapsed(self.period.touched, step.started);
        self.period = IdlePeriod { touched: step.started, ..IdlePeriod::default() };
        step.lifetime.is_some_and(|lifetime| unused <= lifetime.duration())
    }

    pub fn handle_step_end(&mut self, called_tool: bool) {
        self.period.tool_pending = called_tool;
    }

    pub fn handle_user_action(&mut self, now: Timestamp) {
        self.period.user_acted = Some(now);
    }

    /// One of the gateway's requests, which began at `started`, has read the cache.
    pub fn handle_cache_renewed(&mut self, started: Timestamp) {
        self.period.touched = self.period.touched.max(started);
    }

    /// Does no more idle work until the client's next step.
    pub fn stop(&mut self) {
        self.period.is_over = true;
    }
}

/// Deciding on idle work, and starting it. The caller does none while a step is under way.
impl Idle {
    /// When idle work is next due. During a read, this is the deadline that follows that read.
    pub fn deadline<R: Request>(&self, common: &Common<R>, rules: &Rules) -> Option<Timestamp> {
        let period = &self.period;
        if period.is_over
            || common.branches.writing_job().is_some()
            || common.held.answered().is_none()
            || rules.idle.mode == Mode::Off
        {
            return None;
        }
        let lifetime = cache_lifetime(common.branches.last_step(), rules)?;
        let touched = period.read.map_or(period.touched, |read| read.started);
        period.postponed.or_else(|| touched.checked_add(lifetime - head_start(lifetime)).ok())
    }

    /// The work to do now, or why there is none. `None` if the deadline has not come.
    pub fn decide<R: Request + Clone>(
        &self,
        spent_today: Option<f64>,
        scheduler: &Scheduler,
        jobs: &Jobs<R>,
        common: &Common<R>,
        cx: &Context,
    ) -> Option<Result<IdleWork, SkipReason>> {
        let (now, rules, session) = (common.now(), common.rules(cx), cx.session);
        let due = self.deadline(common, &rules).filter(|due| *due <= now)?;
        let step = common.branches.last_step()?;
        let lifetime = cache_lifetime(Some(step), &rules)?;
        let facts = common.held.answered()?.request.facts();
        let reasons = [
            (session.is_subagent, SkipReason::Subagent),
            (!session.open || session.is_own_fork, SkipReason::ClientClosed),
            (cx.quirks.servers.is_serial(facts.served, cx.now), SkipReason::LocalServer),
            (self.period.read.is_some(), SkipReason::ReadUnanswered),
            (!self.is_warm(jobs, common, &rules), SkipReason::CacheCold),
            (elapsed(due, now) > MINUTE, SkipReason::Late),
            (common.allowance.in_overage || facts.uses_credits, SkipReason::Overage),
            (common.allowance.utilisation > MAX_UTILISATION, SkipReason::NearPlanLimit),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|(holds, _)| *holds) {
            return Some(Err(reason));
        }
        let afford = |usage: Usage| {
            let price = usage.dollars(&step.prices());
            match spent_today {
                Some(spent) if spent + price <= rules.idle.daily_cap.0 => Ok(price),
                _ => Err(SkipReason::DailyCap),
            }
        };
        if cx.supports(Feature::KeepWarm, facts) != Some(false)
            && self.is_read_worthwhile(&step, common, cx)
        {
            let read = Usage { cache_read: step.context, ..Usage::default() };
            return Some(afford(read).map(IdleWork::KeepWarm));
        }
        let may_hold_summary =
            self.is_summary_wanted(&step, facts.limits.idle_floor_tokens, &rules, cx)
                && !scheduler.is_restored(&common.branches)
                && common.branches.fresh_summary(cx.catalog).is_none()
                && common.summary_would_remove_enough()
                && jobs.backoff().allows(Schedule::IDLE, now);
        if !may_hold_summary {
            return Some(Err(SkipReason::NothingWorthDoing));
        }
        let quiet = MINUTE.min(head_start(lifetime) / 2);
        let work = match self.period.user_acted.and_then(|acted| acted.checked_add(quiet).ok()) {
            Some(quiet_at) if quiet_at > now => IdleWork::Postpone(quiet_at),
            _ => IdleWork::Summarise,
        };
        Some(afford(Usage::of_summary(step.context, step.context)).map(|_| work))
    }

    /// Starts the work that is due.
    pub fn handle_timeout<R: Request + Clone>(
        &mut self,
        spent_today: Option<f64>,
        scheduler: &mut Scheduler,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &Context,
    ) {
        let Some(decision) = self.decide(spent_today, scheduler, jobs, common, cx) else { return };
        tracing::info!("idle: {decision:?}");
        self.period.postponed = None;
        match decision {
            Ok(IdleWork::KeepWarm(price)) => {
                self.period.reads += 1;
                common.risk.pay(price);
                let account = common.held.answered().map(|last| last.request.facts().account);
                let omits = account.is_some_and(|id| cx.quirks.omits_optional_fields(id, cx.now));
                self.start_read(omits, common);
            }
            Ok(IdleWork::Summarise) => {
                self.stop();
                scheduler.start(Trigger::Idle, jobs, common, cx);
            }
            Ok(IdleWork::Postpone(until)) => self.period.postponed = Some(until),
            Err(_) => self.stop(),
        }
    }

    /// Takes the result of a keep-warm read.
    pub fn handle_warming<R: Request + Clone>(
        &mut self,
        warming: Warming,
        common: &mut Common<R>,
        cx: &mut Context,
    ) {
        debug!(?warming, "a keep-warm request has ended");
        let Some(read) = self.period.read.take() else { return };
        match (warming, common.held.answered().map(|last| last.request.facts())) {
            (Warming::Served(usage), facts) => {
                self.handle_cache_renewed(read.started);
                // A read that turned out to be a write shows that the cache does not last.
                self.period.is_over |= usage.cache_read < usage.context() / 10 * 9;
                let Some(account) = facts.map(|facts| facts.account) else { return };
                cx.quirks.learn(account, Quirk::Served, cx.now);
                if read.omits_optional_fields && !cx.quirks.omits_optional_fields(account, cx.now) {
                    cx.quirks.learn(account, Quirk::OptionalFieldsRejected, cx.now);
                }
            }
            (Warming::Rejected(rejection), Some(facts)) => {
                common.handle_own_rejection(facts.account, &rejection, cx);
                let is_invalid = rejection.status == 400 && rejection.cause != Cause::Limit;
                if is_invalid && facts.has_optional_fields && !read.omits_optional_fields {
                    return self.start_read(true, common);
                }
                self.stop();
            }
            (Warming::Ignored, Some(facts)) => {
                self.stop();
                if cx.quirks.limits.handle_support(Feature::KeepWarm, facts, false, cx.now) {
                    common.effects.notify(Notice::KeepWarmIgnored);
                }
            }
            _ => self.stop(),
        }
    }

    fn start_read<R: Request + Clone>(
        &mut self,
        omit_optional_fields: bool,
        common: &mut Common<R>,
    ) {
        let Some(last) = common.held.answered() else { return };
        let (request, view) = (last.request.clone(), last.view.clone());
        self.period.read =
            Some(Read { started: common.now(), omits_optional_fields: omit_optional_fields });
        common.effects.push(Effect::KeepWarm(WarmPlan { request, view, omit_optional_fields }));
    }

    fn is_read_worthwhile<R>(&self, step: &Measurement, common: &Common<R>, cx: &Context) -> bool {
        let swap_due = common.branches.is_swap_due(cx.catalog);
        // A request that carries a summary reads only the system prompt and tools from this cache.
        let useful = match common.branches.current() {
            Some(branch) if swap_due => branch.size().head(),
            _ => step.context,
        };
        let lifetime = step.lifetime.map_or(Duration::ZERO, Lifetime::duration);
        let choice = WarmChoice {
            tool_pending: self.period.tool_pending,
            reads: self.period.reads,
            interval: lifetime - head_start(lifetime),
            lifetime,
            price: step.dollars(step.context),
            saving: step.dollars(0) - step.dollars(useful),
            at_risk: common.risk.at_risk(),
        };
        match cx.rules.idle.keep_warm {
            KeepWarm::Times(times) => !swap_due && choice.reads < times.into(),
            // The odds come from sessions of which many were closed. This session is known to be
            // open, so its first read is always made.
            KeepWarm::Auto => (choice.reads == 0 && !swap_due) || self.returns.read_pays(&choice),
        }
    }

    /// Whether the settings and the user want an idle summary of a context of this step's size.
    /// `client_floor` is the client's default for the smallest such context.
    fn is_summary_wanted(
        &self,
        step: &Measurement,
        client_floor: Option<u64>,
        rules: &Rules,
        cx: &Context,
    ) -> bool {
        let is_long = |lifetime: Lifetime| lifetime.duration() >= MIN_LIFETIME_FOR_SUMMARY;
        let has_long_cache =
            step.lifetime.is_some_and(is_long) || rules.idle.cache_lifetime.is_some();
        let is_default_floor = rules.idle.floor == config::idle::Idle::default().floor;
        let floor = cx.session.idle_floor.or(if is_default_floor { client_floor } else { None });
        rules.summaries
            && cx.session.idle_compaction
            && !self.period.declined
            && matches!(rules.idle.mode, Mode::Auto | Mode::Ask)
            && has_long_cache
            && step.context >= floor.unwrap_or(rules.idle.floor.0)
    }

    fn is_warm<R: Request + Clone>(
        &self,
        jobs: &Jobs<R>,
        common: &Common<R>,
        rules: &Rules,
    ) -> bool {
        // A read or a summary that is under way has renewed the cache already.
        let summary = common.branches.writing_job().and_then(|job| jobs.origin(job));
        let own = self.period.read.map(|read| read.started).or(summary.map(|(_, started)| started));
        let touched = self.period.touched.max(own.unwrap_or(Timestamp::MIN));
        let lifetime = cache_lifetime(common.branches.last_step(), rules);
        lifetime.is_some_and(|lifetime| elapsed(touched, common.now()) < lifetime)
    }
}

/// Using or declining a held summary.
impl Idle {
    pub fn verdict<R: Request + Clone>(
        &self,
        scheduler: &Scheduler,
        jobs: &Jobs<R>,
        common: &Common<R>,
        cx: &Context,
    ) -> Verdict {
        let rules = common.rules(cx);
        let is_unwanted =
            scheduler.is_restored(&common.branches) || self.period.declined || !rules.summaries;
        match rules.idle.mode {
            _ if is_unwanted || self.is_warm(jobs, common, &rules) => Verdict::Keep,
            Mode::Auto => Verdict::Apply,
            Mode::Ask => Verdict::Ask,
            Mode::WarmOnly | Mode::Off => Verdict::Keep,
        }
    }

    /// In `ask` mode, holds back the first prompt after the cache has expired. If the user sends
    /// the prompt again, that declines the summary.
    pub fn handle_prompt<R: Request + Clone>(
        &mut self,
        scheduler: &mut Scheduler,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> HookResult<R> {
        self.handle_user_action(common.now());
        let Some(held) = common.branches.waiting_summary(cx.catalog) else {
            return HookResult::Proceed;
        };
        if !cx.session.attended
            || common.branches.is_swap_due(cx.catalog)
            || self.verdict(scheduler, jobs, common, cx) != Verdict::Ask
        {
            return HookResult::Proceed;
        }
        if self.offered.replace(held.key) == Some(held.key) {
            self.decline(scheduler, jobs, common, cx);
            return HookResult::Proceed;
        }
        HookResult::Offer(held)
    }

    /// Drops the idle summary that is being written or held, and makes none in this idle period.
    pub fn decline<R: Request + Clone>(
        &mut self,
        scheduler: &mut Scheduler,
        jobs: &mut Jobs<R>,
        common: &mut Common<R>,
        cx: &mut Context,
    ) -> CommandResult {
        self.period.declined = true;
        let trigger = match common.branches.writing_job() {
            Some(job) => jobs.origin(job).map(|(trigger, _)| trigger),
            None => common.branches.waiting_summary(cx.catalog).map(|found| found.trigger),
        };
        match trigger {
            Some(Trigger::Idle) => scheduler.drop_waiting_summary(jobs, common, cx),
            _ => CommandResult::NothingToDrop,
        }
    }
}

/// How long the cache of this step lasts. `None` if the step was not cached.
fn cache_lifetime(step: Option<Measurement>, rules: &Rules) -> Option<Duration> {
    let real = step?.lifetime?.duration();
    Some(rules.idle.cache_lifetime.map_or(real, |lifetime| lifetime.0))
}

/// How long before the cache expires idle work starts: 6 minutes of an hour, and 1 minute of 5.
fn head_start(lifetime: Duration) -> Duration {
    (lifetime / 10).max(MINUTE.min(lifetime / 5))
}

const MINUTE: Duration = Duration::from_secs(60);
/// With a shorter cache, the user is mostly still there when the cache expires.
const MIN_LIFETIME_FOR_SUMMARY: Duration = Duration::from_mins(30);
/// Above this share of a plan's limit, the rest is left to the user's own requests.
const MAX_UTILISATION: f64 = 0.8;
