//! Summaries in the background: where to cut, and what becomes of the result.

use std::sync::Arc;
use std::time::Duration;

use config::compaction::Trigger;
use control::EventKind;
use conversation::Digest;
use engine::catalog::{Checkpoint, State as Standing};
use engine::policy::Outcome;
use tokio::sync::watch;

use super::summary::{Cut, Failure, Order, Written};
use crate::state::{Conversation, Job, State};
use crate::{Gateway, blocking, elapsed};

impl Gateway {
    /// Starts the summary that the policy has asked for.
    pub(super) fn start_summary(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        state: &mut State,
        trigger: Trigger,
    ) {
        let Some(order) = self.order(state, trigger) else {
            return state.record.policy.handle_summary(self.now(), Outcome::Withdrawn);
        };
        state.abort_summary();
        state.record.waiting = None;
        self.announce(conversation, state, EventKind::Started { trigger, context: order.tokens });
        let (running, ended) = watch::channel(());
        let (gateway, conversation, own) = (self.clone(), conversation.clone(), ended.clone());
        let task = self.background.spawn(async move {
            let started = gateway.now();
            let outcome = gateway.write_summary(&conversation, &order).await;
            {
                let state = &mut *conversation.lock();
                if state.job.take_if(|job| job.ended.same_channel(&own)).is_some() {
                    gateway.conclude(
                        &conversation,
                        state,
                        &order,
                        outcome,
                        elapsed(started, gateway.now()),
                    );
                }
            }
            drop(running);
            gateway.save(&conversation).await;
        });
        state.job = Some(Job { task: task.abort_handle(), trigger, ended });
    }

    /// The oldest recent request that is still cached and leaves only a short tail.
    fn order(&self, state: &mut State, trigger: Trigger) -> Option<Order> {
        let last = state.answered.as_ref()?;
        let history = &last.call.history;
        let lifetime = last.call.lifetime().map_or(Duration::ZERO, |it| it.duration());
        let cached = |since| elapsed(since, self.now()) + CACHE_MARGIN < lifetime;
        let tail = MAX_TAIL_TOKENS.min(last.tokens / 10);
        // Only the newest entry is kept warm while idle, and the user's request is for all of it.
        let marks = state.marks.iter().filter(|_| trigger == Trigger::Size);
        let mut marks =
            marks.filter(|mark| mark.tokens + tail >= last.tokens && cached(mark.started));
        let earlier = marks.find_map(|mark| {
            let turn = history
                .turns()
                .iter()
                .rev()
                .take(state.marks.len())
                .find(|turn| turn.before == mark.place)?;
            let light = history.media_count(turn.start..history.message_count()) <= MAX_TAIL_MEDIA;
            light.then_some((turn.start, Cut::AtTurn, mark.tokens))
        });
        let broke_off = last.reply.has_changed().is_err() && last.reply.borrow().is_none();
        let newest = match history.turns().last().filter(|_| broke_off) {
            Some(turn) if turn.start > last.rewrite.layout().cut => {
                (turn.start, Cut::AtTurn, last.tokens)
            }
            _ => (history.message_count(), Cut::AtReply(last.reply.clone()), last.tokens),
        };
        let (count, cut, tokens) = earlier.unwrap_or(newest);
        Some(Order {
            call: last.call.clone(),
            view: last.rewrite.clone(),
            count,
            cut,
            tokens,
            trigger,
            focus: state.focus.take(),
            warm: state.marks.back().is_some_and(|mark| cached(mark.started)),
            forced: false,
        })
    }

    fn conclude(
        &self,
        conversation: &Conversation,
        state: &mut State,
        order: &Order,
        outcome: Result<Written, Failure>,
        took: Duration,
    ) {
        let trigger = order.trigger;
        let (outcome, kind) = match outcome {
            Ok(Written { checkpoint, read_cache }) => {
                // A request may have carried it already.
                let swapped = state.record.shown.checkpoint == Some(checkpoint.key);
                state.record.waiting = Some(checkpoint.key).filter(|_| !swapped);
                state.record.trigger = Some(trigger);
                let kind = match trigger {
                    Trigger::Idle => EventKind::Held { trigger, context: order.tokens },
                    _ => EventKind::Ready { trigger, seconds: took.as_secs() },
                };
                (Outcome::Written { read_cache }, kind)
            }
            Err(Failure::ReplyBrokeOff) if trigger == Trigger::Manual => {
                state.record.policy.handle_summary(self.now(), Outcome::Withdrawn);
                state.record.policy.handle_manual(self.now());
                state.focus.clone_from(&order.focus);
                let text =
                    "the reply broke off, so the summary starts again with the next request".into();
                return self.announce(conversation, state, EventKind::Note { text });
            }
            Err(Failure::ReplyBrokeOff) => {
                (Outcome::Dropped, EventKind::NoLongerFits { message: None })
            }
            Err(failure) => {
                let outcome = if matches!(failure, Failure::SavesLittle) {
                    Outcome::SavedLittle
                } else {
                    Outcome::Failed
                };
                (outcome, EventKind::Failed { trigger, reason: failure.to_string() })
            }
        };
        state.record.policy.handle_summary(self.now(), outcome);
        state.dirty = true;
        self.announce(conversation, state, kind);
    }

    pub(crate) async fn set_standing(&self, key: Digest, standing: Standing) {
        let storage = self.storage.clone();
        let Some(old) = storage.catalog.lock().checkpoint(key) else { return };
        let new = Arc::new(Checkpoint { state: standing, ..Checkpoint::clone(&old) });
        blocking(move || storage.update_checkpoint(new)).await;
    }
}

/// How many tokens of the newest work stay verbatim.
const MAX_TAIL_TOKENS: u64 = 10_000;
const MAX_TAIL_MEDIA: u32 = 5;
const CACHE_MARGIN: Duration = Duration::from_secs(20);
