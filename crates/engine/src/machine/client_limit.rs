//! The context at which the client compacts by itself: learning it, and putting that compaction off.
//!
//! The client keeps a reserve below the window for its own summary. While it can be put off, the
//! conversation may use that room, and so needs fewer summaries. Putting it off is safe: if a request
//! then does not fit and cannot be rescued, the client compacts after the error.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracing::debug;

use super::{Context, HookResult, Machine, Request, RequestFacts};
use crate::history::HistoryIndex;
use crate::learned::Limit;
use crate::policy::elapsed;

/// What the client has shown in this conversation.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct ClientConduct {
    /// The [key](Limit::key) of a limit that no setting tells, and its tokens.
    limit: Option<(u64, u64)>,
    /// It has compacted by itself without asking, so the hook does not reach it.
    skips_hook: bool,
    /// It has asked to compact since the last reply.
    has_asked: bool,
    /// The upstream has not taken the last step. The client may have to compact to go on.
    pub step_is_unaccepted: bool,
}

impl<R: Request + Clone> Machine<R> {
    /// The context at which the client would compact by itself.
    pub(super) fn client_limit(&self, facts: RequestFacts, cx: &Context) -> u64 {
        let by_settings = facts.limits.client_limit(cx.model(facts).window);
        self.learned_limit(facts, cx).map_or(by_settings, |learned| learned.min(by_settings))
    }

    /// How far the context may pass the client's limit.
    pub(super) fn headroom(&self, facts: RequestFacts, cx: &Context) -> u64 {
        if !self.can_defer(cx) {
            return 0;
        }
        let room = cx.model(facts).window.saturating_sub(self.client_limit(facts, cx));
        room.min(facts.limits.reserve_tokens)
    }

    pub(super) fn on_compaction_hook(&mut self, cx: &Context) -> HookResult<R> {
        // Its idle compaction, which ours replaces, and which says nothing of its limit.
        let is_long_ago = |time| elapsed(time, self.now()) > MAX_SILENCE;
        if self.last_reply().is_some_and(|reply| is_long_ago(reply.started))
            && self.state.idle.user_acted.is_none_or(is_long_ago)
            && self.exchanges.is_empty()
            && !self.state.client.step_is_unaccepted
            && !cx.session.is_subagent
        {
            return if self.rules(cx).summaries { HookResult::Defer } else { HookResult::Proceed };
        }
        self.state.client.has_asked = true;
        self.state.client.skips_hook = false;
        let has_room = self.last_reply().is_none_or(|reply| {
            reply.context + MIN_OUTPUT_TOKENS.min(reply.headroom / 4) < reply.limit()
        });
        let defers = self.can_defer(cx)
            && !self.state.client.step_is_unaccepted
            && (has_room || self.is_swap_due(cx));
        debug!(defers, has_room, "the client asks to compact");
        if defers { HookResult::Defer } else { HookResult::Proceed }
    }

    /// A step of `tokens` has been answered. `previous` is the size of the one before it, if both
    /// went in the same view of the same history.
    pub(super) fn learn_from_step(
        &mut self,
        facts: RequestFacts,
        previous: Option<u64>,
        tokens: u64,
        cx: &mut Context,
    ) {
        let has_asked = std::mem::take(&mut self.state.client.has_asked);
        let Some(previous) = previous else { return };
        let limit = Limit::Client { folder: cx.session.folder };
        if has_asked {
            let seen = tokens.max(previous);
            if self.is_below_known_limit(seen, facts, cx) {
                debug!(seen, "the client compacts sooner than its settings say");
                self.state.client.limit = Some((limit.key(facts), seen));
            }
        } else if self
            .learned_limit(facts, cx)
            .is_some_and(|learned| previous > learned + learned / 20)
        {
            debug!(previous, "the client has passed the limit that was learned");
            self.state.client.limit = None;
            if !cx.session.is_subagent {
                cx.quirks.limits.forget(limit, facts);
            }
        }
    }

    /// The client has sent a compaction that the user did not ask for.
    pub(super) fn learn_from_compaction(&mut self, request: &R, cx: &mut Context) {
        let has_asked = std::mem::take(&mut self.state.client.has_asked);
        let (Some(last), Some(reply)) = (&self.answered, self.last_reply()) else { return };
        // The client also compacts a session that has been idle, at any size.
        if elapsed(reply.started, self.now()) > MAX_SILENCE || self.state.client.step_is_unaccepted
        {
            return;
        }
        let facts = last.request.facts();
        // After `/model`, or in another history, it says nothing of the last request's limit.
        if request.facts().account.key != facts.account.key
            || request.history().root() != last.request.history().root()
        {
            return;
        }
        let added =
            request.history().full_weight().saturating_sub(last.request.history().full_weight());
        let seen = reply.context + (added as f64 * self.tokens_per_weight()) as u64;
        debug!(seen, has_asked, "the client compacts by itself");
        self.state.client.skips_hook = !has_asked;
        if self.is_below_known_limit(seen, facts, cx) {
            let limit = Limit::Client { folder: cx.session.folder };
            self.state.client.limit = Some((limit.key(facts), seen));
            // Each kind of subagent may have a window of its own.
            if !cx.session.is_subagent {
                cx.quirks.limits.learn(limit, facts, seen, cx.now);
            }
        }
    }

    fn can_defer(&self, cx: &Context) -> bool {
        cx.session.client_defers
            && !cx.session.is_own_fork
            && !self.state.client.skips_hook
            && self.rules(cx).summaries
            && self.state.backoff.failures() < MAX_FAILURES
    }

    fn learned_limit(&self, facts: RequestFacts, cx: &Context) -> Option<u64> {
        let limit = Limit::Client { folder: cx.session.folder };
        let own = self.state.client.limit.filter(|(key, _)| *key == limit.key(facts));
        own.map(|(_, tokens)| tokens).or_else(|| cx.quirks.limits.get(limit, facts, cx.now))
    }

    /// The client estimates its newest messages, so a small difference means nothing.
    fn is_below_known_limit(&self, seen: u64, facts: RequestFacts, cx: &Context) -> bool {
        seen + seen / 20 < self.client_limit(facts, cx)
    }
}

/// With less room than this for its reply, a step is not worth sending.
const MIN_OUTPUT_TOKENS: u64 = 4_000;
/// After this many failed summaries in a row, the client compacts at its own limit.
const MAX_FAILURES: u32 = 2;
/// The client's idle compaction comes after 54 minutes.
const MAX_SILENCE: Duration = Duration::from_mins(50);
