//! The context at which the client compacts by itself: learning it, and putting that compaction off.
//!
//! The client keeps a reserve below the window, for the model's reply and for its own summary. While
//! its compaction can be put off, the conversation may use the summary's part of that reserve.
//!
//! A client may also compact in the background, well below its limit, which says nothing of that
//! limit. Such a compaction shows in one of two ways: the client asks its hook only once in a turn,
//! or it goes on with its steps while the compaction is under way.

use std::time::Duration;

use conversation::{Class, Digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::context::Context;
use crate::history::HistoryIndex;
use crate::learned::client_limit_key;
use crate::policy::{Measurement, max_prompt};
use crate::request::{Limits, Request, RequestFacts};
use crate::time::elapsed;

/// What the client has shown of its automatic compaction in this conversation.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AutoCompaction {
    /// The [key](client_limit_key) and the tokens of a limit that no setting tells.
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
    compaction: Option<EarlyCompaction>,
    /// The window has cut a reply short, so this conversation needs the client's whole reserve.
    reply_was_cut: bool,
    /// The upstream has not taken the last step. The client may have to compact to go on.
    step_is_unaccepted: bool,
}

/// A compaction that came sooner than the client's settings say.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct EarlyCompaction {
    /// The root of the history that was summarised.
    root: Digest,
    /// The [key](client_limit_key) of the limit that the compaction may show.
    key: u64,
    tokens: u64,
}

/// Where the conversation stands when the client asks its hook whether it may compact.
#[derive(Clone, Copy)]
pub struct Situation {
    pub last_step: Option<Measurement>,
    /// The reply to the last step called a tool.
    pub is_in_tool_loop: bool,
    pub has_step_under_way: bool,
    /// A summary is being written, or the next request is to carry one.
    pub has_summary_coming: bool,
    /// The gateway's summaries are allowed, and have not kept failing.
    pub can_summarise: bool,
}

impl AutoCompaction {
    /// The context at which the client would compact by itself.
    pub fn limit(&self, facts: RequestFacts, cx: &Context) -> u64 {
        let by_settings = facts.limits.client_limit(cx.window(facts));
        self.learned_limit(facts, cx).map_or(by_settings, |learned| learned.min(by_settings))
    }

    /// How far the context may pass the client's limit.
    pub fn headroom(&self, facts: RequestFacts, can_summarise: bool, cx: &Context) -> u64 {
        if !self.can_defer(can_summarise, cx) {
            return 0;
        }
        let room = max_prompt(cx.window(facts)).saturating_sub(self.limit(facts, cx));
        room.min(facts.limits.reserve_tokens)
    }

    /// The largest step that leaves room for its reply. `None` unless the hook has just blocked a
    /// compaction, since otherwise the client keeps that room by itself.
    pub fn ceiling(&self, facts: RequestFacts, can_summarise: bool, cx: &Context) -> Option<u64> {
        self.is_blocked.then(|| match self.can_defer(can_summarise, cx) {
            true => max_prompt(cx.window(facts)),
            false => Limits { client_cap: None, ..facts.limits }.client_limit(cx.window(facts)),
        })
    }

    /// Whether the user has asked for this compaction. The client asks its hook before a compaction
    /// of its own. Without hooks, only a failed step shows that the client is reacting to an error.
    pub fn is_users_compaction(&self, facts: RequestFacts, cx: &Context) -> bool {
        let is_automatic = match cx.session.open {
            true => self.has_asked && !self.is_blocked,
            false => self.step_is_unaccepted,
        };
        !facts.is_auto_compaction && !is_automatic
    }

    /// Whether an ask to compact is for the client's idle compaction. `active` is when the last
    /// step began or the user last acted, whichever is later.
    pub fn is_idle_ask(
        &self,
        active: Timestamp,
        idle_silence: Option<Duration>,
        now: Timestamp,
    ) -> bool {
        is_idle(active, idle_silence, now) && !self.step_is_unaccepted
    }

    /// The client asks its hook whether it may compact. Returns true if it is to put that off.
    pub fn handle_ask(&mut self, situation: Situation, cx: &Context) -> bool {
        let Situation { last_step, has_step_under_way, can_summarise, .. } = situation;
        (self.has_asked, self.skips_hook) = (true, false);
        let follows_an_error = self.step_is_unaccepted && !has_step_under_way;
        // The client asks for a background compaction only once in a turn, and below its limit.
        let repeats = self.asked_at.is_some() && situation.is_in_tool_loop;
        let may_be_background = has_step_under_way
            || (!repeats && last_step.is_some_and(|step| step.context < step.client_limit));
        let has_room = last_step.is_none_or(|step| step.context < step.limit());
        let is_coming = situation.has_summary_coming;
        let defers = !follows_an_error
            && (can_block(can_summarise, cx) && may_be_background
                || self.can_defer(can_summarise, cx) && (has_room || is_coming));
        debug!(defers, may_be_background, has_room, is_coming, "the client asks to compact");
        self.is_blocked = defers;
        defers
    }

    /// A step was refused as too long, so the client compacts as it had asked to.
    pub fn unblock(&mut self) {
        self.is_blocked = false;
    }

    /// Stops putting the client's compaction off in this conversation.
    pub fn handle_reply_cut_by_window(&mut self) {
        self.reply_was_cut = true;
    }

    pub fn handle_step_begun(&mut self) {
        self.step_is_unaccepted = true;
    }

    pub fn handle_step_accepted(&mut self) {
        self.step_is_unaccepted = false;
    }

    /// A step of `tokens` has been answered. `previous` is the size of the step before it, if both
    /// went in the same view of the same history. `latest_root` is the root of the newest step.
    pub fn handle_step_measured(
        &mut self,
        facts: RequestFacts,
        (previous, tokens): (Option<u64>, u64),
        latest_root: Option<Digest>,
        cx: &mut Context,
    ) {
        self.confirm_early_compaction(facts, latest_root, cx);
        let (has_asked, first_ask) = (std::mem::take(&mut self.has_asked), self.asked_at.take());
        self.is_blocked = false;
        let Some(previous) = previous else { return };
        if has_asked {
            // Only at its limit does the client ask before two steps in a row of one tool loop.
            if facts.class != (Class::Step { after_tool: true }) {
                return;
            }
            self.asked_at = Some(tokens.max(previous));
            if let Some(seen) = first_ask.filter(|seen| self.is_below_limit(*seen, facts, cx)) {
                debug!(seen, "the client compacts sooner than its settings say");
                self.limit = Some((client_limit_key(facts, cx.session.folder), seen));
            }
        } else if self.learned_limit(facts, cx).is_some_and(|limit| previous > limit + limit / 20) {
            debug!(previous, "the client has passed the limit that was learned");
            self.limit = None;
            if !cx.session.is_subagent {
                cx.quirks.limits.handle_client_limit_passed(facts, cx.session.folder);
            }
        }
    }

    /// The client has sent a compaction that the user did not ask for. `last` is the last answered
    /// step, or `None` if a step is under way, since the compaction then runs in the background.
    pub fn handle_compaction<R: Request>(
        &mut self,
        request: &R,
        last: Option<(&R, Measurement)>,
        tokens_per_weight: f64,
        now: Timestamp,
        cx: &Context,
    ) {
        let has_asked = std::mem::take(&mut self.has_asked);
        let Some((last, step)) = last else { return };
        let (facts, history) = (last.facts(), request.history());
        // The client also compacts at any size when it is idle, and after an error.
        if is_idle(step.started, facts.limits.idle_compaction_silence, now)
            || self.step_is_unaccepted
        {
            return;
        }
        // With another model or history, a compaction says nothing of the last step's limit.
        if request.facts().account.key != facts.account.key
            || history.root() != last.history().root()
        {
            return;
        }
        let added = history.full_weight().saturating_sub(last.history().full_weight());
        let seen = step.context + (added as f64 * tokens_per_weight) as u64;
        debug!(seen, has_asked, "the client compacts by itself");
        self.skips_hook = !has_asked;
        let key = client_limit_key(facts, cx.session.folder);
        let compaction = EarlyCompaction { root: history.root(), key, tokens: seen };
        self.compaction = self.is_below_limit(seen, facts, cx).then_some(compaction);
    }

    /// A compaction shows the limit only if the client has waited for it, so that the first step
    /// after the compaction's request has a new history.
    fn confirm_early_compaction(
        &mut self,
        facts: RequestFacts,
        latest_root: Option<Digest>,
        cx: &mut Context,
    ) {
        let Some(EarlyCompaction { root, key, tokens }) = self.compaction.take() else { return };
        let (has_waited, folder) = (latest_root.is_some_and(|it| it != root), cx.session.folder);
        debug!(tokens, has_waited, "the first step after the client's compaction");
        if has_waited && key == client_limit_key(facts, folder) {
            self.limit = Some((key, tokens));
            // Each kind of subagent may have a window of its own, so its limit is not shared.
            if !cx.session.is_subagent {
                cx.quirks.limits.handle_client_compacted(facts, folder, tokens, cx.now);
            }
        }
    }

    /// Whether the hook may block the compaction at each step past the client's limit.
    fn can_defer(&self, can_summarise: bool, cx: &Context) -> bool {
        cx.session.client_defers
            && !self.skips_hook
            && !self.reply_was_cut
            && can_block(can_summarise, cx)
    }

    fn learned_limit(&self, facts: RequestFacts, cx: &Context) -> Option<u64> {
        let folder = cx.session.folder;
        let own = self.limit.filter(|(key, _)| *key == client_limit_key(facts, folder));
        own.map(|(_, tokens)| tokens)
            .or_else(|| cx.quirks.limits.client_limit(facts, folder, cx.now))
    }

    /// The client estimates its newest messages, so a small difference from its limit means nothing.
    fn is_below_limit(&self, seen: u64, facts: RequestFacts, cx: &Context) -> bool {
        seen + seen / 20 < self.limit(facts, cx)
    }
}

/// Whether the gateway's summaries can take the place of a compaction that the hook blocks.
fn can_block(can_summarise: bool, cx: &Context) -> bool {
    (cx.session.client_defers || cx.session.client_sends_when_blocked)
        && !cx.session.is_own_fork
        && can_summarise
}

/// Whether the silence since `active` is long enough for the client's idle compaction.
fn is_idle(active: Timestamp, idle_silence: Option<Duration>, now: Timestamp) -> bool {
    idle_silence.is_some_and(|silence| elapsed(active, now) > silence)
}
