//! Following a conversation through its replies.

use std::sync::Arc;

use config::compaction::Trigger;
use conversation::Class;
use jiff::Timestamp;
use tracing::debug;

use super::branch::{self, CachePoint, LastView, SummaryPhase};
use super::idle::IdlePeriod;
use super::request::{Exchange, Stage};
use super::{
    Answered, Context, Destination, Effect, Ending, Machine, ReplyEvent, Request, RequestId,
    RequestReport,
};
use crate::catalog::{Checkpoint, CheckpointState, Reason};
use crate::cost::{Billing, Lifetime, RequestMetrics, Usage};
use crate::event::EventKind;
use crate::history::HistoryIndex;
use crate::learned::Limit;
use crate::policy::{Reply, elapsed};
use crate::problem::{Problem, ProblemKind};

impl<R: Request + Clone> Machine<R> {
    pub fn handle_reply(&mut self, id: RequestId, event: ReplyEvent, cx: &mut Context) {
        self.with_exchange(id, cx, |machine, exchange, cx| match event {
            ReplyEvent::Accepted(allowance) => {
                // A key's replies report no allowance, and end what a plan's last said.
                let is_on_plan = exchange.request.facts().billing != Billing::Key;
                let kept = if is_on_plan { machine.allowance } else { Default::default() };
                machine.allowance = allowance.unwrap_or(kept);
                exchange.stage = Stage::Accepted;
                machine.count_queueing(exchange);
                if exchange.is_step() {
                    (machine.failed_probe, machine.rescue_outages) = (None, 0);
                    machine.state.client.step_is_unaccepted = false;
                    machine.learn_from_step_down(exchange, cx);
                    if !exchange.request.facts().limits.compacts_when_too_long {
                        machine.announce_full_context(exchange);
                    }
                    let sent = exchange.attempt.sent.clone();
                    machine.settle_view(exchange, &sent, cx);
                }
            }
            ReplyEvent::CutByWindow => machine.state.client.on_reply_cut_by_window(),
            ReplyEvent::Broken(cause) => machine.on_broken_reply(exchange, cause, cx),
            _ if !matches!(exchange.stage, Stage::Accepted) => {}
            _ if !exchange.is_step() => exchange.stage = Stage::Replying,
            ReplyEvent::Usage(tokens) => {
                exchange.stage = Stage::Replying;
                // No sum of sizes may overflow, whatever the upstream reports.
                let tokens = tokens.min(u32::MAX.into());
                if std::mem::take(&mut machine.is_uncounted) {
                    machine.effects.push_back(Effect::Resolved(ProblemKind::Uncounted));
                }
                machine.learn_from_served(exchange, tokens, cx);
                machine.on_usage(exchange, tokens, cx);
            }
            ReplyEvent::Uncounted(reported) => {
                exchange.stage = Stage::Replying;
                machine.is_uncounted = true;
                machine.effects.push_back(Effect::Problem(Problem::Uncounted { reported }));
                let weight = exchange.attempt.sent.full_weight(exchange.request.history());
                machine.on_usage(exchange, weight / UNCOUNTED_BYTES_PER_TOKEN, cx);
            }
        });
    }

    /// Returns `None` if the request has ended already.
    pub fn handle_end(
        &mut self,
        id: RequestId,
        ending: Ending,
        cx: &mut Context,
    ) -> Option<RequestReport> {
        self.state.clock.advance(cx.now);
        let mut exchange = self.take_exchange(id)?;
        debug!(request = id.0, ?ending, "ended");
        if !matches!(exchange.stage, Stage::Accepted | Stage::Replying) {
            self.keep_best_view(&mut exchange, cx);
        }
        self.resolve_cuts(id, ending);
        // Codex calls the hook for this only with its next turn, which may not come through here.
        let facts = exchange.request.facts();
        let is_compaction = matches!(facts.class, Class::Compaction { .. });
        if is_compaction && !facts.limits.takes_our_summary && matches!(ending, Ending::TurnOver(_))
        {
            self.state.outgrown = false;
        }
        if let Some(last) = self.answered.as_mut().filter(|last| last.id == id) {
            last.ending = Some(ending);
            self.state.idle.tool_pending = matches!(ending, Ending::ToolCall(_));
            match ending {
                Ending::ToolCall(_) if cx.session.is_subagent => self.schedule_summary(cx),
                Ending::TurnOver(_) if cx.session.is_subagent => self.drop_queued_jobs(),
                _ => {}
            }
        }
        let (history, facts) = (exchange.request.history(), exchange.request.facts());
        let view = &exchange.attempt.sent;
        Some(RequestReport {
            waited: exchange.waited.unwrap_or_default(),
            ran_in_background: exchange.ran_beside_step,
            metrics: RequestMetrics {
                lifetime: facts.cache_lifetime,
                client_limit: self.client_limit(facts, cx),
                view: view.located.as_ref().map(|located| located.view.serial),
                head: history.prefix_hash(),
                client_bytes: history.full_weight(),
                sent_bytes: view.full_weight(history),
            },
        })
    }

    /// Forgets a request whose end could not be handled, because that panicked.
    pub fn abandon_request(&mut self, id: RequestId) {
        self.take_exchange(id);
        self.resolve_cuts(id, Ending::Failed);
    }

    /// The upstream has served a prompt of this many tokens, which disproves any smaller limit.
    fn learn_from_served(&self, exchange: &Exchange<R>, tokens: u64, cx: &mut Context) {
        let (history, facts) = (exchange.request.history(), exchange.request.facts());
        if tokens > cx.model(facts).window {
            cx.quirks.servers.handle_served(facts.served, tokens);
            let inferred = cx.quirks.limits.get(Limit::ConversationWindow, facts, cx.now);
            match inferred.filter(|window| tokens > *window) {
                // An inferred window is only a lower bound, so a little more does not disprove it.
                Some(window) if tokens < window + window / 3 => {
                    cx.quirks.limits.learn(Limit::ConversationWindow, facts, tokens, cx.now)
                }
                Some(_) => cx.quirks.limits.forget(Limit::ConversationWindow, facts),
                None => {}
            }
        }
        if facts.destination == Destination::Primary && tokens > cx.model(facts).window {
            match facts.limits.long_window {
                Some(long) => {
                    cx.quirks.limits.learn(Limit::Window, facts, long.max(tokens), cx.now)
                }
                None if tokens < facts.model.window => {
                    cx.quirks.limits.learn(Limit::Window, facts, tokens, cx.now)
                }
                None => cx.quirks.limits.forget(Limit::Window, facts),
            }
        }
        if exchange.attempt.sent.bytes(history, history.message_count()) > cx.max_bytes(facts) {
            cx.quirks.limits.forget(Limit::Bytes, facts);
            cx.quirks.limits.forget(Limit::ConversationBytes, facts);
        }
    }

    /// The reply to a step has begun, and its prompt has this many tokens.
    fn on_usage(&mut self, exchange: &Exchange<R>, tokens: u64, cx: &mut Context) {
        let (request, view) = (&exchange.request, &exchange.attempt.sent);
        let (history, facts) = (request.history(), request.facts());
        let branch = exchange.branch.or_else(|| branch::extended_by(&self.state.branches, history));
        // A request that was overtaken says nothing of the present, least of all across a swap.
        if self.is_overtaken(exchange.id, branch) {
            return debug!(request = exchange.id.0, "overtaken");
        }
        let previous_start = self.last_reply().map(|reply| reply.started);
        branch::select(&mut self.state.branches, branch, history);

        let is_primary = facts.destination == Destination::Primary;
        let bytes = view.bytes(history, history.message_count());
        let branch = &self.state.branches[0];
        let continues = branch.view == LastView::from(view) && branch.root == Some(history.root());
        let previous = if continues { branch.reply.map(|reply| reply.context) } else { None };
        self.learn_from_step(facts, previous, tokens, cx);
        let (count, limit) = (history.message_count(), self.client_limit(facts, cx));
        let billing = if self.allowance.in_overage { Billing::Key } else { facts.billing };
        let media = history.media_count(view.layout().cut..count);
        let reply = Reply {
            started: exchange.started + exchange.waited.unwrap_or_default(),
            context: tokens,
            lifetime: facts.cache_lifetime,
            after_prompt: facts.class == Class::Step { after_tool: false },
            model: billing.price(cx.model(facts)),
            client_limit: limit,
            headroom: self.headroom(facts, cx),
            fill: (bytes as f64 / cx.max_bytes(facts) as f64)
                .max(f64::from(media) / f64::from(facts.limits.max_media)),
        };
        let (branch, window) = (self.state.branches[0].id, reply.model.window);
        debug!(request = exchange.id.0, branch, tokens, window, limit, fill = reply.fill, "reply");

        let compacted = self.follow_root(request);
        self.follow_waiting_summary(exchange, compacted, cx);
        let same_view = !self.follow_view(exchange, &reply, compacted, cx);
        self.update_statistics(&reply, same_view, previous_start);
        self.follow_coverage(exchange, cx);

        // A fork comes to share the archive here, and a restart makes up for what it cut short.
        let archived = self.answered.as_ref().and_then(|last| last.view.base());
        if let Some(base) = view.base()
            && archived.is_none_or(|archived| archived.checkpoint.key != base.checkpoint.key)
        {
            self.effects.push_back(Effect::Archive { request: request.clone(), count: base.cut });
        }
        let state = &mut self.state;
        let removed = history.full_weight() as f64 / view.full_weight(history).max(1) as f64;
        state.client_tokens = (tokens as f64 * removed) as u64;
        // Without the gateway, a session would have the primary's window and not the secondary's.
        if is_primary {
            state.outgrown = view.base().is_some() && state.client_tokens > limit;
        }
        state.last_used = state.clock.to_wall(reply.started);
        let branch = &mut state.branches[0];
        branch.request = exchange.id;
        branch.tip = history.content_end();
        branch.reply = Some(reply);
        branch.add_cache_point(CachePoint { anchor: branch.tip, tokens, started: reply.started });
        let (request, view) = (request.clone(), view.clone());
        self.answered = Some(Answered { id: exchange.id, request, view, ending: None });
        self.schedule_summary(cx);
        self.report_stall(&reply, cx);
        self.continue_whole_summary(cx);
    }

    /// Returns true if the client has replaced its history with a summary of its own.
    fn follow_root(&mut self, request: &R) -> bool {
        let history = request.history();
        let root = history.root();
        let changed = self.state.branches[0].root.replace(root).is_some_and(|old| old != root);
        let compacted = changed && history.continues_a_summary();
        if compacted {
            self.effects.push_back(Effect::LinkArchive(request.clone()));
            self.state.restore = None;
        }
        compacted
    }

    /// Lets go of a summary on its way that can no longer serve this branch. Its job goes on, since
    /// it may serve another.
    fn follow_waiting_summary(&mut self, exchange: &Exchange<R>, compacted: bool, cx: &Context) {
        let (history, view) = (exchange.request.history(), &exchange.attempt.sent);
        let branch = &self.state.branches[0];
        let is_lost = |key| {
            cx.catalog.checkpoint(key).is_some()
                && cx.catalog.find(history, key).is_none()
                && !cx
                    .catalog
                    .matches(history)
                    .any(|it| Self::is_copy(&it.checkpoint, Some(key), cx))
        };
        let (serves, matches) = match branch.summary {
            SummaryPhase::None => (false, true),
            SummaryPhase::Writing(job) => self.job(job).map_or((false, true), |job| {
                let serves = |cut| job.serves(history, cut) || job.serves_dialogue(history, cut);
                (serves(view.layout().cut), serves(0))
            }),
            SummaryPhase::Written(key) => {
                let newer = cx.catalog.newer(history, view.located.as_ref());
                let is_usable = newer.iter().any(|(found, state)| {
                    found.checkpoint.key == key && *state != CheckpointState::Declined
                });
                (is_usable, is_usable || !is_lost(key))
            }
        };
        let view_changed = branch.view != LastView::from(view);
        let view_lost = view_changed && branch.view.checkpoint.is_some_and(is_lost);
        let branch = &mut self.state.branches[0];
        if !serves {
            branch.summary = SummaryPhase::None;
        }
        if !matches {
            branch.last_summary_start = None;
        }
        if view_lost && !compacted {
            self.state.backoff.on_loss(self.now());
        }
        if (view_lost || !matches) && !compacted {
            let last = self.answered.as_ref().map(|last| last.request.history());
            let message = last.map(|last| history.departure_from(last));
            self.emit(EventKind::NoLongerFits { message });
        }
    }

    /// Returns true if the request went in another view than the last of its branch.
    fn follow_view(
        &mut self,
        exchange: &Exchange<R>,
        reply: &Reply,
        compacted: bool,
        cx: &mut Context,
    ) -> bool {
        let (view, branch) = (&exchange.attempt.sent, &mut self.state.branches[0]);
        let new = LastView::from(view);
        let old = std::mem::replace(&mut branch.view, new);
        if old == new && !compacted {
            return false;
        }
        debug!(?old, ?new, compacted, "the view has changed");
        branch.cache_points.clear();
        branch.warned = false;
        let uses = view.key().into_iter().chain(new.checkpoint).collect();
        self.effects.push_back(Effect::Persist { uses });

        // An earlier try of this very request may have made the view, so the view itself tells.
        let is_copy =
            view.base().is_some_and(|it| Self::is_copy(&it.checkpoint, old.checkpoint, cx));
        let other_summary = new.checkpoint != old.checkpoint && !is_copy;
        let swapped_here = view.reason() == Some(Reason::Swap)
            && other_summary
            && new.serial > old.serial
            && view.layout().start_index == exchange.request.history().message_count();
        match view.base() {
            Some(base) if swapped_here => self.on_swap(exchange, reply, &base.checkpoint, cx),
            _ => branch.size.handle_history_change(),
        }
        if new.restored && other_summary {
            let in_full = new.checkpoint.is_none();
            self.emit(EventKind::Restored { context: reply.context, in_full });
        }
        true
    }

    fn on_swap(
        &mut self,
        exchange: &Exchange<R>,
        reply: &Reply,
        checkpoint: &Arc<Checkpoint>,
        cx: &mut Context,
    ) {
        let Checkpoint { key, trigger, covered_tokens, .. } = **checkpoint;
        // A restore that came while this request was under way holds for the next.
        if self.state.restore.is_none_or(|serial| exchange.attempt.sent.serial() > serial) {
            self.set_checkpoint_state(key, CheckpointState::Active, cx);
            self.state.restore = None;
        }
        let was_cold = self.warm_until(&cx.rules).is_none_or(|until| until <= reply.started);
        let before = self.last_reply().map_or(0, |last| last.context).max(covered_tokens);
        let state = &mut self.state;
        // A piece of a rescue covers less than it replaces, since it follows other pieces.
        let tail = if exchange.was_rescued { 0 } else { before - covered_tokens };
        state.branches[0].size.handle_swap(tail);
        if !exchange.was_rescued {
            state.backoff.on_swap(covered_tokens, before.saturating_sub(reply.context));
        }
        state.summary_wanted = false;
        state.trigger = Some(trigger);
        state.swaps += 1;

        let after = reply.context;
        let mut saved_dollars = None;
        if trigger == Trigger::Idle && was_cold {
            let lifetime = reply.lifetime.unwrap_or(Lifetime::FiveMinutes);
            let not_written = Usage::cached(before.saturating_sub(after), 0, lifetime);
            let prices = exchange.request.facts().model.prices;
            saved_dollars = prices.map(|prices| not_written.dollars(&prices));
        }
        self.emit(EventKind::Swapped { trigger, before, after, saved_dollars });
        let (request, checkpoint) = (exchange.request.clone(), checkpoint.clone());
        self.effects.push_back(Effect::Swapped { request, checkpoint });
    }

    /// Updates what the spending decisions go by. `previous_start` is that of the last reply on any
    /// branch.
    fn update_statistics(
        &mut self,
        reply: &Reply,
        same_view: bool,
        previous_start: Option<Timestamp>,
    ) {
        let state = &mut self.state;
        if reply.after_prompt {
            let silence = previous_start.map(|started| elapsed(started, reply.started));
            state.returns.handle_prompt(silence.unwrap_or_default());
        } else {
            state.returns.handle_tool_result();
        }
        if same_view {
            state.backoff.on_use();
        }
        let branch = &mut state.branches[0];
        let comparable = if same_view { branch.reply.as_ref() } else { None };
        let kept = comparable.map_or(branch.size.head(), |last| last.context);
        let cached = if state.idle.was_warm_for(reply) { kept } else { 0 };
        state.risk.handle_reply(reply, branch.reply.as_ref(), cached, branch.size.is_swapping());
        branch.size.handle_reply(reply, comparable);
        state.idle = IdlePeriod::after(reply);
    }
}

/// Code and JSON take fewer bytes for a token than prose, and a summary must not start too late.
const UNCOUNTED_BYTES_PER_TOKEN: u64 = 3;
