//! When to summarise a conversation, and when to keep its cache warm.

mod events;
mod idle;
mod odds;
mod purse;
mod size;
#[cfg(test)]
mod tests;

use std::time::Duration;

use config::compaction::Trigger;
use config::models::Prices;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cost::Usage;
pub use events::{Action, Ending, IdleInputs, Outcome, Reply, Rules, SkipReason, Verdict, Warming};
pub use size::soft_limit;

/// The spending decisions of one conversation. It reads no clock and does no I/O.
///
/// For each request of the client's, in this order:
///
/// 1. [`verdict`](Self::verdict), if a summary is held.
/// 2. [`handle_swap`](Self::handle_swap), if the request is the first to carry a summary.
/// 3. [`handle_request`](Self::handle_request).
/// 4. [`handle_reply`](Self::handle_reply) when usage is known, then [`poll`](Self::poll).
/// 5. [`handle_ending`](Self::handle_ending), whatever happened.
///
/// After any input, [`idle_deadline`](Self::idle_deadline) says when to call
/// [`poll_idle`](Self::poll_idle). A serialised policy keeps what it has learnt, and forgets the
/// work that was under way.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Policy {
    /// The latest reply to a request that was sent in the view now in force.
    latest: Option<Reply>,
    /// The latest reply in any view.
    previous: Option<Reply>,
    /// When the view last changed. Earlier requests say nothing of the present size.
    view_since: Option<Timestamp>,
    #[serde(skip)]
    in_flight: u32,
    #[serde(skip)]
    writing: Option<Draft>,
    /// A summary that is written and not yet swapped in.
    written: Option<Written>,
    last_start: Option<Timestamp>,
    /// How many summaries have failed in a row, and when the last did.
    failures: Option<(u32, Timestamp)>,
    /// A summary has lost its history since the last swap.
    lost_one: bool,
    asked: bool,
    restored: bool,
    warned: bool,
    size: size::Size,
    spell: idle::IdlePeriod,
    habits: odds::ReturnModel,
    purse: purse::RiskBudget,
}

#[derive(Clone, Copy, Debug)]
struct Draft {
    trigger: Trigger,
    started: Timestamp,
    covers: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Written {
    covers: u64,
    /// Since when the next request is to carry it. `None` while it is held.
    due: Option<Timestamp>,
}

impl Policy {
    pub fn handle_request(&mut self) {
        self.in_flight += 1;
    }

    pub fn handle_reply(&mut self, reply: Reply) {
        // No sum of sizes may overflow, whatever the upstream reports.
        let reply = Reply { context: reply.context.min(u32::MAX.into()), ..reply };
        let newest = self.previous.map(|previous| previous.started).max(self.view_since);
        // A request that seems older than any can be tells that the clock was set back.
        let age = newest.map_or(Duration::ZERO, |newest| elapsed(reply.started, newest));
        if !age.is_zero() && age < MAX_REQUEST_TIME {
            return;
        }
        self.view_since = None;
        // A summary that was due and not carried, or that covers more than there is, has lost its
        // history to a rewind.
        if self.written.is_some_and(|written| {
            written.due.is_some_and(|due| due < reply.started) || reply.context < written.covers / 2
        }) {
            self.count_loss(reply.started);
        }
        let last = self.previous.replace(reply);
        let silence = last.map_or(Duration::ZERO, |last| elapsed(last.started, reply.started));
        match reply.after_prompt {
            true => self.habits.handle_prompt(silence),
            false => self.habits.handle_tool_result(),
        }
        let kept = self.latest.map_or(self.size.head(), |latest| latest.context);
        let cached = if self.spell.was_warm_for(&reply) { kept } else { 0 };
        self.purse.handle_reply(&reply, last.as_ref(), cached, self.size.is_swapping());
        // Only a summary that the upstream has accepted ends a run of failures.
        self.failures.take_if(|_| self.size.is_swapping());
        self.size.handle_reply(&reply, self.latest.as_ref());
        self.spell = idle::IdlePeriod::after(&reply);
        self.latest = Some(reply);
    }

    pub fn handle_ending(&mut self, ending: Ending) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.spell.tool_pending = ending == Ending::ToolCall;
    }

    /// `started` is the start of the first request that carries the summary, or any earlier time
    /// after the start of the last request that did not.
    pub fn handle_swap(&mut self, started: Timestamp) {
        let covers = self.written.map(|written| written.covers);
        let tail =
            self.latest.zip(covers).map(|(last, covers)| last.context.saturating_sub(covers));
        self.size.handle_swap(tail.unwrap_or(0));
        self.change_view(started);
        (self.restored, self.lost_one, self.asked) = (false, false, false);
    }

    /// The history changed by neither a swap nor a restore: a rewind past the summary, the client's
    /// own compaction, a step back to an earlier view. `started` is as for `handle_swap`.
    pub fn handle_history_change(&mut self, started: Timestamp) {
        self.size.handle_history_change();
        self.change_view(started);
    }

    pub fn handle_summary(&mut self, now: Timestamp, outcome: Outcome) {
        match (outcome, self.writing.take()) {
            (Outcome::Written { read_cache }, Some(draft)) => {
                let held = draft.trigger == Trigger::Idle;
                self.written = Some(Written { covers: draft.covers, due: (!held).then_some(now) });
                self.size.handle_summary_time(elapsed(draft.started, now));
                if held && read_cache {
                    self.spell.renew(draft.started);
                }
            }
            (Outcome::Failed, Some(_)) => self.count_failure(now),
            (Outcome::SavedLittle, Some(draft)) => {
                self.count_failure(now);
                self.size.handle_saved_little(draft.covers);
            }
            (Outcome::Rejected, draft) => {
                (self.writing, self.written) = (draft, None);
                self.count_failure(now);
                self.size.handle_history_change();
            }
            (Outcome::Dropped, _) => self.count_loss(now),
            (Outcome::Withdrawn, _) => {
                (self.written, self.last_start, self.asked) = (None, None, false);
            }
            // The user had already turned it down.
            (_, None) => {}
        }
    }

    /// The user went back to the full history. It stays until the window forces a summary or the
    /// user asks for one. A summary that is being written is to be thrown away.
    pub fn handle_restore(&mut self, now: Timestamp) {
        self.handle_history_change(now);
        self.restored = true;
    }

    /// The user does not want the idle summary that is held, being written, or still to come.
    pub fn handle_decline(&mut self) {
        self.written.take_if(|written| written.due.is_none());
        self.writing.take_if(|draft| draft.trigger == Trigger::Idle);
        self.spell.declined = true;
    }

    /// The user wants a summary now; call `poll` next. One that is held or under way serves, and
    /// `verdict` then says to apply it.
    pub fn handle_manual(&mut self, now: Timestamp) {
        match &mut self.writing {
            Some(draft) => draft.trigger = Trigger::Manual,
            None => self.asked = !self.release_written(now),
        }
    }

    /// What to do after a reply has begun, or after `handle_manual`.
    pub fn poll(&mut self, now: Timestamp, rules: &Rules) -> Option<Action> {
        let latest = self.latest?;
        let needed = self.size.window_needs_summary(&latest);
        if let Some(draft) = &mut self.writing {
            if needed && draft.trigger == Trigger::Idle {
                draft.trigger = Trigger::Size;
            }
            return None;
        }
        if self.asked {
            return Some(self.start(now, Trigger::Manual, needed));
        }
        if self.is_due() || !rules.summaries || (self.restored && !needed) {
            return None;
        }
        let threshold = self.size.threshold(&latest, rules.threshold);
        if needed || latest.context >= threshold {
            let spaced =
                self.last_start.is_none_or(|last| elapsed(last, now) >= rules.min_interval);
            let allowed = (needed || spaced) && self.size.summary_saves_enough(&latest);
            if !allowed || self.release_written(now) || !self.may_retry(now, needed) {
                return None;
            }
            return Some(self.start(now, Trigger::Size, needed));
        }
        let warn = !self.warned && latest.context >= threshold - threshold / 4;
        self.warned |= warn;
        warn.then_some(Action::Warn { context: latest.context, threshold })
    }

    /// Whether the next request is to carry a summary that is written.
    pub fn is_due(&self) -> bool {
        self.written.is_some_and(|written| written.due.is_some())
    }

    /// The context at which a summary starts, once a reply has been seen in the present view.
    pub fn threshold(&self, rules: &Rules) -> Option<u64> {
        let latest = self.latest.as_ref()?;
        Some(match self.restored {
            true => self.size.window_threshold(latest),
            false => self.size.threshold(latest, rules.threshold),
        })
    }

    fn start(&mut self, now: Timestamp, trigger: Trigger, needed: bool) -> Action {
        let covers = self.latest.map_or(0, |latest| latest.context);
        let prices = self.latest.map_or(Prices::CAUTIOUS, |latest| latest.prices());
        self.purse.pay(Usage::of_summary(covers, covers).dollars(&prices));
        self.writing = Some(Draft { trigger, started: now, covers });
        self.written = None;
        self.last_start = Some(now);
        self.asked = false;
        Action::Summarise { trigger, needed }
    }

    /// Lets the next request carry the written summary, if it is as good as a new one.
    fn release_written(&mut self, now: Timestamp) -> bool {
        let current = self.written_is_current();
        if let Some(written) = self.written.as_mut().filter(|_| current) {
            written.due.get_or_insert(now);
        }
        current
    }

    fn written_is_current(&self) -> bool {
        self.written.zip(self.latest).is_some_and(|(written, latest)| {
            written.due.is_some() || latest.context <= written.covers + written.covers / 5
        })
    }

    /// One loss is a rewind. More may be a client that keeps changing its history, and for which
    /// every summary would be paid for and lost.
    fn count_loss(&mut self, now: Timestamp) {
        self.written = None;
        match std::mem::replace(&mut self.lost_one, true) {
            true => self.count_failure(now),
            false => self.last_start = None,
        }
    }

    fn count_failure(&mut self, now: Timestamp) {
        self.failures = Some((self.failures.map_or(1, |(count, _)| count + 1), now));
    }

    fn may_retry(&self, now: Timestamp, needed: bool) -> bool {
        self.failures.is_none_or(|(count, last)| {
            let (first, longest) = if needed { URGENT_RETRY } else { RETRY };
            elapsed(last, now) >= (first * (1 << (count - 1).min(16))).min(longest)
        })
    }

    fn change_view(&mut self, since: Timestamp) {
        self.view_since = Some(since);
        self.latest = None;
        self.writing = None;
        self.written = None;
        self.warned = false;
    }
}

/// Zero if the wall clock has been set back.
pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

/// The wait after one failure, which doubles with each further one, and the longest wait.
const RETRY: (Duration, Duration) = (Duration::from_secs(300), Duration::from_secs(3_600));
const URGENT_RETRY: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));
const MAX_REQUEST_TIME: Duration = Duration::from_secs(600);
