//! The size at which a summary pays for itself, and the size at which the window needs one.

use std::collections::VecDeque;
use std::time::Duration;

use config::compaction::Threshold;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::measurement::Measurement;
use crate::cost::{Lifetime, MAX_HEAD_TOKENS, SUMMARY_TIME, SummarySizes, Usage};
use crate::time::elapsed;

/// How a conversation grows, and what summaries leave of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Size {
    /// The tokens of the system prompt and tools, at most.
    head: Option<u64>,
    /// What the last summary left, without the tail that it did not cover.
    residue: Option<u64>,
    /// The [fill](Measurement::fill) that the last summary left.
    fill_after_swap: f64,
    /// The tail of a swap whose first reply is still to come.
    swapped_tail: Option<u64>,
    /// How long a summary is expected to take.
    summary_time: Option<Duration>,
    /// The tokens that all steps together have added.
    grown: u64,
    /// How many steps have added to `grown`.
    steps: u64,
    /// What each step added, going back by the time that a summary takes.
    #[serde(skip)]
    recent: VecDeque<(Timestamp, u64)>,
    /// `recent` covers all the time that a summary takes, and not only a first burst.
    #[serde(skip)]
    recent_is_full: bool,
}

impl Size {
    pub fn handle_step(&mut self, step: &Measurement, last: Option<&Measurement>) {
        self.head = Some(step.context.min(self.head.unwrap_or(MAX_HEAD_TOKENS)));
        if let Some(tail) = self.swapped_tail.take() {
            self.residue = Some(step.context.saturating_sub(tail));
            self.fill_after_swap = step.fill;
        }
        self.residue = self.residue.map(|residue| residue.min(step.context));
        self.fill_after_swap = self.fill_after_swap.min(step.fill);

        if let Some(growth) = last.and_then(|last| step.context.checked_sub(last.context)) {
            self.grown = self.grown.saturating_add(growth);
            self.steps += 1;
            self.recent.push_back((step.started, growth));
        }
        let span = self.summary_time.unwrap_or(SUMMARY_TIME);
        while self.recent.front().is_some_and(|(at, _)| elapsed(*at, step.started) > span)
            || self.recent.len() > MAX_RECENT_STEPS
        {
            self.recent.pop_front();
            self.recent_is_full = true;
        }
    }

    pub fn handle_swap(&mut self, tail: u64) {
        self.swapped_tail = Some(tail);
    }

    pub fn handle_history_change(&mut self) {
        (self.residue, self.swapped_tail, self.fill_after_swap) = (None, None, 0.0);
    }

    /// A slower summary raises the estimate at once. A quicker one lowers it by half the difference.
    pub fn handle_summary_time(&mut self, took: Duration) {
        self.summary_time = Some(took.max(self.summary_time.map_or(took, |old| (old + took) / 2)));
    }

    pub fn handle_saved_little(&mut self, context: u64) {
        self.residue = Some(context);
    }

    pub fn threshold(&self, latest: &Measurement, setting: Threshold) -> u64 {
        let wanted = match setting {
            Threshold::Fixed(tokens) => tokens.0,
            Threshold::Auto => {
                let break_even = self.break_even(latest).clamp(AUTO_FLOOR, AUTO_CEILING);
                let dearer_above = latest.prices().surcharge.map(|surcharge| surcharge.above.0);
                let dearer_above = dearer_above.filter(|tokens| soft_limit(*tokens) > AUTO_FLOOR);
                break_even.min(dearer_above.map_or(u64::MAX, |limit| self.ready_before(limit)))
            }
        };
        wanted.min(self.window_threshold(latest))
    }

    /// The context at which a summary must start because of the window.
    ///
    /// A step that reaches into the room kept for the reply only waits for the summary under way,
    /// while an earlier start buys more summaries. So half of that room counts towards the margin.
    pub fn window_threshold(&self, latest: &Measurement) -> u64 {
        let (limit, window) = (latest.limit(), latest.model.window);
        let ends_at_reply_room = latest.headroom > 0 && limit == max_prompt(window);
        self.ready_before(if ends_at_reply_room { limit.midpoint(window) } else { limit })
    }

    /// The last size from which a summary is ready before `limit`. While the summary is written,
    /// the session may add one very large tool result, and half of its recent growth in such a time,
    /// since a burst seldom lasts.
    fn ready_before(&self, limit: u64) -> u64 {
        let soft = soft_limit(limit);
        let pace = self.pace() / 2;
        // However fast the loop, a summary must have something to remove.
        let floor = self.residue.or(self.head).unwrap_or(0);
        soft - pace.min(soft.saturating_sub(floor) / 2)
    }

    pub fn window_needs_summary(&self, latest: &Measurement) -> bool {
        latest.context >= self.window_threshold(latest) || self.is_full(latest)
    }

    /// False while most of the context is what the last summary could not remove.
    pub fn summary_saves_enough(&self, latest: &Measurement) -> bool {
        let enough = |residue: u64| {
            // Near the limit, a smaller saving is enough.
            let wanted = (residue / 3).min(latest.limit().saturating_sub(residue) / 3);
            latest.context.saturating_sub(residue) >= wanted.max(residue / 10)
        };
        self.is_full(latest) || self.residue.is_none_or(enough)
    }

    /// Whether the next reply is the first after a swap.
    pub fn is_swapping(&self) -> bool {
        self.swapped_tail.is_some()
    }

    pub fn head(&self) -> u64 {
        self.head.unwrap_or(0)
    }

    /// What the session can be expected to add while a summary is written. This is zero until the
    /// session has run for that long.
    pub fn sustained_pace(&self) -> u64 {
        if self.recent_is_full { self.pace() } else { 0 }
    }

    /// What the session has just added in the time that a summary takes.
    fn pace(&self) -> u64 {
        self.recent.iter().map(|(_, growth)| *growth).fold(0, u64::saturating_add)
    }

    fn is_full(&self, latest: &Measurement) -> bool {
        latest.fill >= FULL.max(self.fill_after_swap + (1.0 - self.fill_after_swap) / 4.0)
    }

    /// With `A` tokens left by a summary that costs `C`, growth of `g` a request and a read price
    /// `r`, the cost of a request is least when summarising at `A + sqrt(2 g C / r)`.
    ///
    /// `A` includes the tail and what the model reads again, since both are written to the cache anew.
    fn break_even(&self, latest: &Measurement) -> u64 {
        let (prices, sizes) = (latest.prices(), SummarySizes::TYPICAL);
        let first_residue = self.head() + sizes.swap_tokens(AUTO_FLOOR, 0, latest.model.window);
        let after = self.residue.unwrap_or(first_residue);
        let after = after.saturating_add(MAX_TAIL_TOKENS + sizes.reread_tokens);
        let lifetime = latest.lifetime.unwrap_or(Lifetime::FiveMinutes);
        let rewritten = Usage::cached(after.saturating_sub(self.head()), 0, lifetime);
        let summary = sizes.summary_usage(AUTO_FLOOR, AUTO_FLOOR);
        let cost = summary.dollars(&prices) + rewritten.dollars(&prices);
        let read = Usage::cached(AUTO_FLOOR, AUTO_FLOOR, lifetime).dollars(&prices);
        let growth = self.grown as f64 / self.steps.max(1) as f64;
        after.saturating_add((2.0 * growth * cost * AUTO_FLOOR as f64 / read).sqrt() as u64)
    }
}

/// The size at which the window needs a summary, in a session that is not growing.
pub fn soft_limit(limit: u64) -> u64 {
    limit - LARGE_STEP.min(limit / 4)
}

/// The largest prompt that leaves the model room for a long reply.
pub fn max_prompt(window: u64) -> u64 {
    window - REPLY_TOKENS.min(window / 10)
}

/// How much of the newest work stays verbatim.
pub(crate) const MAX_TAIL_TOKENS: u64 = 10_000;
/// The room that a long reply needs.
const REPLY_TOKENS: u64 = 20_000;
/// Every summary loses detail, so none is written below this context only to save money. Earlier
/// ones would also save no more, since many sessions end before a summary has paid for itself.
const AUTO_FLOOR: u64 = 120_000;
const AUTO_CEILING: u64 = 400_000;
/// Room for one request that adds several large tool results.
const LARGE_STEP: u64 = 30_000;
/// The share of the API's limits on bytes and media at which a summary starts.
const FULL: f64 = 0.75;
const MAX_RECENT_STEPS: usize = 256;
