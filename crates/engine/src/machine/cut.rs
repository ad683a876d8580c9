//! Where a background summary ends.

use std::time::Duration;

use config::compaction::Trigger;
use conversation::{Digest, Turn};
use jiff::Timestamp;

use super::branch::{Branch, CachePoint};
use super::held::Answered;
use super::input::Ending;
use crate::history::HistoryIndex;
use crate::policy::MAX_TAIL_TOKENS;
use crate::request::Request;
use crate::time::elapsed;

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// How many messages the summary replaces.
    pub count: usize,
    /// The key of the turn after the cut. `None` while that turn's reply is still arriving.
    pub key: Option<Digest>,
    /// The size of the prompt up to the cut.
    pub tokens: u64,
    /// The prompt cache should serve the summary's request.
    pub is_cached: bool,
}

impl Cut {
    /// A cut before this turn, where the cache has no entry. The prompt up to there has `tokens`.
    pub fn before(turn: Turn, tokens: u64) -> Self {
        Self { count: turn.start, key: Some(turn.key), tokens, is_cached: false }
    }
}

/// Cuts at the end of the oldest step that is still cached and leaves only a short tail. Returns
/// `None` if the last reply broke off or continues the reply before it, and no earlier turn is left
/// to summarise.
pub fn choose<R: Request>(
    last: &Answered<R>,
    branch: &Branch,
    trigger: Trigger,
    now: Timestamp,
) -> Option<Cut> {
    let history = last.request.history();
    let (count, tokens) = (history.message_count(), branch.last_step()?.context);
    let lifetime = last.request.facts().cache_lifetime;
    let lifetime = lifetime.map_or(Duration::ZERO, |lifetime| lifetime.duration());
    let is_cached = |point: &CachePoint| elapsed(point.started, now) + CACHE_MARGIN < lifetime;
    let points = branch.cache_points();
    let cut = |count, key, tokens| {
        Some(Cut { count, key, tokens, is_cached: points.back().is_some_and(is_cached) })
    };

    // Other triggers leave no tail: only the newest cache entry is kept warm while idle, and a
    // user who asks for a summary means the whole history.
    if trigger == Trigger::Size {
        // The summary itself must fit the window too, so near the window more may have to stay.
        let window = branch.last_step()?.model.window;
        let fits = |point: &&CachePoint| point.tokens + OUTPUT_TOKENS.min(window / 12) <= window;
        let past_fit =
            points.iter().rfind(fits).map_or(0, |point| tokens.saturating_sub(point.tokens));
        // What the session adds while the summary is written stays too, and counts as tail.
        let wanted = MAX_TAIL_TOKENS.saturating_sub(branch.size().sustained_pace());
        let max_tail = wanted.min(tokens / 10).max(past_fit);
        for point in points.iter().filter(|at| at.tokens + max_tail >= tokens && is_cached(at)) {
            let mut turns = history.content_turns().rev().take(points.len());
            if let Some(turn) = turns.find(|turn| turn.before == point.anchor)
                && !history.is_mid_reply(turn.start)
                && history.media_count(turn.start..count) <= MAX_TAIL_MEDIA
            {
                return cut(turn.start, Some(turn.key), point.tokens);
            }
        }
    }
    if last.ending == Some(Ending::Failed) || history.is_mid_reply(count) {
        let turn = history
            .content_turns()
            .rev()
            .find(|turn| !history.is_mid_reply(turn.start))
            .filter(|turn| turn.start > last.view.layout().cut)?;
        return cut(turn.start, Some(turn.key), tokens);
    }
    let fingerprint = last.ending.and_then(Ending::fingerprint);
    cut(count, fingerprint.map(|fingerprint| history.content_end().then(fingerprint)), tokens)
}

const MAX_TAIL_MEDIA: u32 = 5;
/// The room in the window that a long summary needs.
const OUTPUT_TOKENS: u64 = 16_000;
const CACHE_MARGIN: Duration = Duration::from_secs(20);
