//! Following a conversation: what the start of a reply says of it, and what the policy makes of that.

use std::sync::Arc;

use control::EventKind;
use conversation::{Class, History};
use engine::lessons::Lesson;
use engine::policy::{Action, Reply};
use jiff::Timestamp;

use super::changes::Change;
use crate::Gateway;
use crate::messages::Rewrite;
use crate::state::{Answered, Conversation, Mark, State};

impl Gateway {
    /// The reply to a step of the conversation has begun.
    pub(crate) fn follow(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        answered: Answered,
        started: Timestamp,
    ) {
        let state = &mut *conversation.lock();
        // A request that was overtaken says nothing of the present, least of all across a swap.
        if state.answered.as_ref().is_some_and(|newer| newer.number > answered.number) {
            return;
        }
        let Answered { call, rewrite, tokens, .. } = &answered;
        let (history, count) = (&call.history, call.history.message_count());
        let spec = call.dialect().spec();
        let mut model = self.model(call);
        if *tokens > model.window && call.diversion.is_none() {
            model.window = spec.long_window_tokens.max(*tokens);
            self.accounts.lessons(call.account).learn(Lesson::Window(model.window), self.now());
        }
        let compacted = self.follow_root(conversation, state, history);
        let change = Change { answered: &answered, started, compacted };
        self.follow_losses(conversation, state, change);
        self.follow_view(conversation, state, change);
        // A fork comes to share the archive here, and a restart makes up for what it cut short.
        let last_base = state.answered.as_ref().and_then(|last| last.rewrite.shown().checkpoint);
        if let Some(base) = rewrite.base().filter(|base| Some(base.checkpoint.key) != last_base) {
            self.archive(conversation, call, base.cut);
        }

        let limit = conversation.limit(state, call.dialect(), model.window);
        let record = &mut state.record;
        let raw = Rewrite::default().weight(history, count);
        record.held_tokens =
            (*tokens as f64 * raw as f64 / rewrite.weight(history, count).max(1) as f64) as u64;
        // Without the gateway, a session would have the plan's window and not the secondary's.
        if call.diversion.is_none() {
            record.outgrown = rewrite.base().is_some() && record.held_tokens > limit;
        }
        (record.sent_tokens, record.last_used) = (*tokens, started);
        record.trail.add(history.end(), rewrite.serial());
        record.model = Some(history.model().into_owned());
        if record.title.is_none() && state.answered.is_none() {
            record.title = history.title();
        }
        let media = history.media_count(rewrite.layout().cut..count);
        record.policy.handle_reply(Reply {
            started,
            context: *tokens,
            lifetime: call.lifetime(),
            after_prompt: call.info.class == Class::Step { after_tool: false },
            model,
            client_limit: Some(limit),
            fill: (rewrite.bytes(history, count) as f64 / spec.max_request_bytes as f64)
                .max(f64::from(media) / f64::from(spec.max_media_items)),
        });
        state.marks.push_back(Mark { place: history.end(), tokens: *tokens, started });
        if state.marks.len() > MAX_MARKS {
            state.marks.pop_front();
        }
        (state.answered, state.dirty) = (Some(answered), true);
        self.consult_policy(conversation, state);
    }

    /// Asks the policy what is due, and does it.
    pub(crate) fn consult_policy(
        self: &Arc<Self>,
        conversation: &Arc<Conversation>,
        state: &mut State,
    ) {
        if self.storage.is_writer(&conversation.id.session) {
            return;
        }
        let rules = self.rules(conversation, state);
        match self.storage.trouble() {
            Some(text) if !std::mem::replace(&mut state.warned.storage, true) => {
                self.announce(conversation, state, EventKind::Note { text });
            }
            trouble => state.warned.storage = trouble.is_some(),
        }
        match state.record.policy.poll(self.now(), &rules) {
            Some(Action::Summarise { trigger, .. }) => {
                self.start_summary(conversation, state, trigger)
            }
            Some(Action::Warn { context, threshold }) => {
                self.announce(conversation, state, EventKind::Approaching { context, threshold });
            }
            Some(Action::KeepWarm) | None => {}
        }
    }

    /// Returns whether the client has replaced its history with a summary of its own.
    fn follow_root(
        &self,
        conversation: &Conversation,
        state: &mut State,
        history: &History,
    ) -> bool {
        let root = history.root();
        let changed = state.record.root.replace(root).is_some_and(|old| old != root);
        if changed && history.continues_a_summary() {
            self.link_archive(conversation, root);
            return true;
        }
        false
    }
}

const MAX_MARKS: usize = 64;
