//! The context at which the client compacts by itself: learning it, and putting that compaction off.
//!
//! The client keeps a reserve below the window, for the model's reply and for its own summary. While
//! its compaction can be put off, the conversation may use the summary's part of that reserve.
//!
//! Both clients can also compact in the background, well below their limit. Claude Code asks its
//! hook for that just as it does at the limit, but only once in a turn. Codex sends the same request
//! as at the limit, but goes on with its steps meanwhile. Neither says anything of the limit.

use std::time::Duration;

use conversation::{Class, Digest};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::request::{Exchange, Stage};
use super::{
    Context, Ending, HookResult, Limits, LocalError, Machine, Next, Request, RequestFacts,
};
use crate::history::HistoryIndex;
use crate::learned::Limit;
use crate::policy::{elapsed, max_prompt};
use crate::view::ResolvedView;

/// What the client has shown in this conversation.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct ClientConduct {
    /// The [key](Limit::key) of a limit that no setting tells, and its tokens.
    limit: Option<(u64, u64)>,
    /// The client has compacted by itself without asking, so the hook does not reach it.
    skips_hook: bool,
    /// The client has asked to compact since the last reply.
    has_asked: bool,
    /// The hook has blocked the client's last ask, and no step has been answered since.
    is_blocked: bool,
    /// The context of the last step, if that step followed a tool result and an ask to compact.
    asked_at: Option<u64>,
    /// The client's last automatic compaction, until the next step is answered.
    compaction: Option<Compaction>,
    /// The window has cut a reply short, so this conversation needs the client's whole reserve.
    reply_was_cut: bool,
    /// The upstream has not taken the last step. The client may have to compact to go on.
    pub step_is_unaccepted: bool,
}

/// A compaction that came sooner than the client's settings say.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Compaction {
    /// The root of the history that was summarised.
    root: Digest,
    /// The [key](Limit::key) of the limit that the compaction may show.
    key: u64,
    tokens: u64,
}

impl ClientConduct {
    /// Stops putting the client's compaction off in this conversation.
    pub fn on_reply_cut_by_window(&mut self) {
        self.reply_was_cut = true;
    }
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
        let room = max_prompt(cx.model(facts).window).saturating_sub(self.client_limit(facts, cx));
        room.min(facts.limits.reserve_tokens)
    }

    pub(super) fn on_compaction_hook(&mut self, cx: &Context) -> HookResult<R> {
        // An ask after a long silence is for the client's idle compaction, which ours replaces.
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
        let is_beside_a_step = self.has_step_under_way();
        let follows_an_error = self.state.client.step_is_unaccepted && !is_beside_a_step;
        let may_be_background = is_beside_a_step || self.may_ask_for_background();
        let has_room = self.last_reply().is_none_or(|reply| reply.context < reply.limit());
        let is_coming = self.is_swap_due(cx) || self.writing_job().is_some();
        let defers = !follows_an_error
            && (self.can_block(cx) && may_be_background
                || self.can_defer(cx) && (has_room || is_coming));
        debug!(defers, may_be_background, has_room, is_coming, "the client asks to compact");
        self.state.client.is_blocked = defers;
        if defers { HookResult::Defer } else { HookResult::Proceed }
    }

    /// The hook does not see the newest results, but the step that follows a block has them. If that
    /// step leaves too little room for the reply, it waits for a summary that is under way. With
    /// none, it is refused as too long, and the client compacts as it had asked to.
    pub(super) fn guard_reply_room(
        &mut self,
        exchange: &mut Exchange<R>,
        view: &ResolvedView,
        cx: &Context,
    ) -> Option<Next> {
        if !exchange.is_step() || !self.state.client.is_blocked {
            return None;
        }
        let (history, facts) = (exchange.request.history(), exchange.request.facts());
        let window = cx.model(facts).window;
        let ceiling = match self.can_defer(cx) {
            true => max_prompt(window),
            false => Limits { client_cap: None, ..facts.limits }.client_limit(window),
        };
        let tokens = self.tokens_in(view, history);
        if tokens <= ceiling {
            return None;
        }
        debug!(request = exchange.id.0, tokens, ceiling, "too little room for the reply");
        if let Some(job) = self.job_serving(history, view.layout().cut) {
            return Some(self.wait(exchange, Stage::Yielding(job)));
        }
        self.state.client.is_blocked = false;
        Some(Next::Refuse(LocalError::TooLong { window }))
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
        self.learn_from_finished_compaction(facts, cx);
        let conduct = &mut self.state.client;
        let has_asked = std::mem::take(&mut conduct.has_asked);
        conduct.is_blocked = false;
        let first_ask = conduct.asked_at.take();
        let Some(previous) = previous else { return };
        let limit = Limit::Client { folder: cx.session.folder };
        if has_asked {
            // Only at its limit does the client ask before two steps in a row of one tool loop.
            if facts.class != (Class::Step { after_tool: true }) {
                return;
            }
            conduct.asked_at = Some(tokens.max(previous));
            if let Some(seen) = first_ask.filter(|seen| self.is_below_known_limit(*seen, facts, cx))
            {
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
    pub(super) fn learn_from_compaction(&mut self, request: &R, cx: &Context) {
        let has_asked = std::mem::take(&mut self.state.client.has_asked);
        let (Some(last), Some(reply)) = (&self.answered, self.last_reply()) else { return };
        // The client also compacts at any size when idle, after an error, and in the background.
        if elapsed(reply.started, self.now()) > MAX_SILENCE
            || self.state.client.step_is_unaccepted
            || self.has_step_under_way()
        {
            return;
        }
        let facts = last.request.facts();
        // After `/model`, or in another history, a compaction says nothing of the last request's limit.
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
        let key = Limit::Client { folder: cx.session.folder }.key(facts);
        let compaction = Compaction { root: request.history().root(), key, tokens: seen };
        self.state.client.compaction =
            self.is_below_known_limit(seen, facts, cx).then_some(compaction);
    }

    /// Whether the user has asked for this compaction. The client asks its hook before one of its
    /// own. Without hooks, only a step that has failed tells its reaction to an error.
    pub(super) fn is_users_compaction(&self, facts: RequestFacts, cx: &Context) -> bool {
        let ClientConduct { has_asked, is_blocked, step_is_unaccepted, .. } = self.state.client;
        let is_own = if cx.session.open { has_asked && !is_blocked } else { step_is_unaccepted };
        !facts.is_auto_compaction && !is_own
    }

    /// A compaction shows the limit only if the client has waited for it, so that the first step
    /// after the request has a new history.
    fn learn_from_finished_compaction(&mut self, facts: RequestFacts, cx: &mut Context) {
        let Some(Compaction { root, key, tokens }) = self.state.client.compaction.take() else {
            return;
        };
        let limit = Limit::Client { folder: cx.session.folder };
        let has_waited = self.latest.as_ref().is_some_and(|step| step.history().root() != root);
        debug!(tokens, has_waited, "the first step after the client's compaction");
        if has_waited && key == limit.key(facts) {
            self.state.client.limit = Some((key, tokens));
            // Each kind of subagent may have a window of its own.
            if !cx.session.is_subagent {
                cx.quirks.limits.learn(limit, facts, tokens, cx.now);
            }
        }
    }

    /// Whether the client's next ask to compact can be for a background compaction.
    fn may_ask_for_background(&self) -> bool {
        let ending = self.answered.as_ref().and_then(|last| last.ending);
        let repeats =
            self.state.client.asked_at.is_some() && matches!(ending, Some(Ending::ToolCall(_)));
        !repeats && self.last_reply().is_some_and(|reply| reply.context < reply.client_limit)
    }

    fn has_step_under_way(&self) -> bool {
        self.exchanges.iter().any(|exchange| exchange.is_step())
    }

    /// Whether our summaries can take the place of a compaction that the hook blocks.
    fn can_block(&self, cx: &Context) -> bool {
        (cx.session.client_defers || cx.session.client_sends_when_blocked)
            && !cx.session.is_own_fork
            && self.rules(cx).summaries
            && self.state.backoff.failures() < MAX_FAILURES
    }

    /// Whether the hook may block the compaction at each step past the client's limit.
    fn can_defer(&self, cx: &Context) -> bool {
        let ClientConduct { skips_hook, reply_was_cut, .. } = self.state.client;
        cx.session.client_defers && !skips_hook && !reply_was_cut && self.can_block(cx)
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

/// After this many failed summaries in a row, the client compacts at its own limit.
const MAX_FAILURES: u32 = 2;
/// The client's idle compaction comes after 54 minutes.
const MAX_SILENCE: Duration = Duration::from_mins(50);
