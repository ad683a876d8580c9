//! What Claude Code's hooks tell us, and what they take back to it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State as Extract;
use config::units::Tokens;
use control::hook::{Call, HookEvent, Reply, StartSource};
use conversation::ConversationId;
use engine::policy::Verdict;

use super::Shared;
use crate::state::{Conversation, SessionClosed, State};
use crate::{Gateway, blocking};

pub async fn hook(Extract(gateway): Shared, Json(call): Json<Call>) -> Json<Reply> {
    let conversation = gateway.conversation(&ConversationId::main(&call.session)).await;
    let mut reply = Reply::default();
    gateway.handoffs.on_hook(&call, &mut reply).await;
    if conversation.lock().record.client.as_ref() != Some(&call.client) {
        let folder = call.client.folder.clone();
        let repository = blocking(move || host::repository(&folder)).await;
        let state = &mut *conversation.lock();
        (state.record.client, state.record.repository) =
            (Some(call.client.clone()), Some(repository));
        state.dirty = true;
    }
    gateway.take_hook(&conversation, &call, &mut reply);
    gateway.changed.send_replace(());
    if let HookEvent::Command { order } = call.event {
        let answer = gateway.obey(&conversation, order).await;
        reply.block = Some(answer.unwrap_or_else(|refusal| refusal.0));
    }
    Json(reply)
}

impl Gateway {
    fn take_hook(&self, conversation: &Arc<Conversation>, call: &Call, reply: &mut Reply) {
        let state = &mut *conversation.lock();
        state.open = true;
        match &call.event {
            HookEvent::Start { source: StartSource::Compact } => {
                (state.record.outgrown, state.dirty) = (false, true);
                let parts = reply.context.take().into_iter().chain(state.words.take());
                reply.context =
                    Some(parts.collect::<Vec<_>>().join("\n")).filter(|it| !it.is_empty());
            }
            HookEvent::Start { .. } => {
                state.notices.clear();
                (state.record.last_used, state.dirty) = (self.now(), true);
            }
            HookEvent::Prompt => {
                state.prompted = Some(self.now());
                state.record.policy.handle_user_action(self.now());
                reply.block = self.ask_about_held_summary(conversation, state);
                state.working = reply.block.is_none();
            }
            HookEvent::Command { .. } => state.record.policy.handle_user_action(self.now()),
            HookEvent::End { .. } => self.close(conversation, state),
            HookEvent::TurnOver => state.working = false,
            HookEvent::ToolDone { .. } => {}
        }
        // The client shows nothing of these.
        let unseen = matches!(
            call.event,
            HookEvent::ToolDone { in_subagent: true }
                | HookEvent::End { .. }
                | HookEvent::Command { .. }
        );
        if !unseen && reply.block.is_none() {
            reply.notices.extend(state.notices.drain(..));
        }
    }

    /// The session has ended, or its client is gone.
    pub(crate) fn close(&self, conversation: &Conversation, state: &mut State) {
        tracing::info!("{}: closed", conversation.id);
        (state.open, state.working, state.dirty) = (false, false, true);
        self.signals.session_closed.emit(SessionClosed {
            session: conversation.id.session.clone(),
            last_request: state.latest.clone(),
        });
        self.changed.send_replace(());
        // A summary that is under way has its own copy, and serves a resume.
        state.drop_requests();
    }

    /// In `ask` mode, holds the first prompt after the cache has expired. Sent again, it declines.
    fn ask_about_held_summary(
        &self,
        conversation: &Conversation,
        state: &mut State,
    ) -> Option<String> {
        let held = self.storage.catalog.lock().checkpoint(state.record.waiting?)?;
        let attended = state.record.client.as_ref().is_some_and(|client| client.attended);
        if !attended
            || state.record.policy.verdict(self.now(), &self.rules(conversation, state))
                != Verdict::Ask
        {
            return None;
        }
        if state.warned.asked.replace(held.key) == Some(held.key) {
            state.record.policy.handle_decline();
            state.record.waiting = None;
            return None;
        }
        Some(format!(
            "The cache of this session has expired, and a summary is ready: about {} in place of {}.\n\
             To use it, type /pauseless:compact and then your prompt. To keep the full history, send \
             your prompt again.",
            Tokens(held.lead_tokens),
            Tokens(held.covered_tokens)
        ))
    }
}
