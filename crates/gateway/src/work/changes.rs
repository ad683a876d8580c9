//! Telling the policy and the user when a request has gone in another view than the last.

use std::sync::Arc;

use config::compaction::Trigger;
use control::EventKind;
use engine::catalog::{Checkpoint, Reason, State as Standing};
use engine::cost::{Lifetime, Usage};
use engine::policy::Outcome;
use jiff::Timestamp;

use crate::Gateway;
use crate::state::{Answered, Conversation, State};

#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub answered: &'a Answered,
    pub started: Timestamp,
    /// The client has replaced its history with a summary of its own.
    pub compacted: bool,
}

impl Gateway {
    /// Notices a summary, waiting or in use, that the history no longer matches.
    pub(super) fn follow_losses(
        &self,
        conversation: &Conversation,
        state: &mut State,
        change: Change,
    ) {
        let Change { answered, started, compacted } = change;
        let history = &answered.call.history;
        let (old, new) = (state.record.shown, answered.rewrite.shown());
        let matches = |key| self.storage.catalog.lock().find(history, key).is_some();
        // The waiting summary may end with a reply that this request, sent earlier, cannot have.
        let waiting =
            state.record.waiting.and_then(|key| self.storage.catalog.lock().checkpoint(key));
        let waiting_lost = waiting.is_some_and(|it| it.created < started && !matches(it.key));
        let view_lost = old != new && old.checkpoint.is_some_and(|key| !matches(key));
        if waiting_lost {
            state.record.waiting = None;
            if state.job.is_none() {
                state.record.policy.handle_summary(started, Outcome::Dropped);
            }
        }
        if (waiting_lost || view_lost) && !compacted {
            let message =
                state.answered.as_ref().map(|last| history.departure_from(&last.call.history));
            self.announce(conversation, state, EventKind::NoLongerFits { message });
        }
    }

    pub(super) fn follow_view(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        state: &mut State,
        change: Change,
    ) {
        let Change { answered: Answered { call, rewrite, tokens, .. }, started, compacted } =
            change;
        let (old, new) = (state.record.shown, rewrite.shown());
        if old == new && !compacted {
            return;
        }
        state.abort_summary();
        state.marks.clear();
        let used = rewrite.placed.iter().map(|placed| placed.view.key).chain(new.checkpoint);
        state.uses.extend(used);
        (state.record.shown, state.record.waiting) = (new, None);
        state.record.restore.take_if(|_| compacted);
        let (gateway, changed) = (self.clone(), conversation.clone());
        self.background.spawn(async move { gateway.save(&changed).await });

        let another_summary = new.checkpoint != old.checkpoint;
        let swapped_here = rewrite.reason() == Some(Reason::Swap)
            && another_summary
            && new.serial > old.serial
            && rewrite.layout().place == call.history.message_count();
        if let Some(base) = rewrite.base().filter(|_| swapped_here) {
            return self.follow_swap(conversation, state, change, &base.checkpoint);
        }
        if !new.restored {
            state.record.policy.handle_history_change(started);
        }
        // A restore holds for the session, also where a rewind takes its view away.
        if new.restored || (state.record.restore.is_some() && new.checkpoint.is_none()) {
            state.record.policy.handle_restore(started);
        }
        if new.restored && another_summary {
            let in_full = new.checkpoint.is_none();
            self.announce(conversation, state, EventKind::Restored { context: *tokens, in_full });
        }
    }

    fn follow_swap(
        self: &Arc<Self>,
        conversation: &Conversation,
        state: &mut State,
        Change { answered: Answered { call, tokens, .. }, started, .. }: Change,
        checkpoint: &Checkpoint,
    ) {
        let Checkpoint { key, trigger, .. } = *checkpoint;
        if checkpoint.state != Standing::Active {
            let gateway = self.clone();
            self.background.spawn(async move { gateway.set_standing(key, Standing::Active).await });
        }
        let warm_until = state.record.policy.warm_until(&self.rules(conversation, state));
        let was_cold = warm_until.is_none_or(|until| until <= started);
        let record = &mut state.record;
        record.policy.handle_swap(started);
        (record.restore, record.trigger) = (None, Some(trigger));
        record.swaps += 1;

        let (before, after) = (record.sent_tokens.max(checkpoint.covered_tokens), *tokens);
        let lifetime = call.lifetime().unwrap_or(Lifetime::FiveMinutes);
        let not_written = Usage::cached(before.saturating_sub(after), 0, lifetime);
        let prices = self.model(call).prices.filter(|_| trigger == Trigger::Idle && was_cold);
        let saved_dollars = prices.map(|prices| not_written.dollars(&prices));
        self.announce(
            conversation,
            state,
            EventKind::Swapped { trigger, before, after, saved_dollars },
        );
    }
}
