//! The routes that describe the gateway and its conversations.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::extract::{Path, State};
use control::Status;
use control::session::{self, Label, label};
use conversation::ConversationId;
use host::blocking;
use store::ledger::PlanUse;

use super::{Api, Refusal, Shared};
use crate::state::Conversation;
use crate::state::status::{self, known_conversations, live_conversations, plan_use, problems};

pub async fn status(State(api): Shared) -> Json<Status> {
    let (core, settings) = (&api.core, api.core.settings.get());
    let others = [&settings.upstream.openai_url, &settings.upstream.chatgpt_url];
    Json(Status {
        version: control::VERSION.into(),
        pid: std::process::id(),
        listen: core.address.to_string(),
        upstream: settings.upstream.origin(),
        other_upstreams: others.map(|url| url.origin().ascii_serialization()).into(),
        started: core.started,
        requests: core.requests.load(Relaxed),
        unreadable: core.unreadable.load(Relaxed),
        problems: problems(core),
        conversations: list(&api, &live_conversations(core, None)),
        events: core.events.recent(),
    })
}

pub async fn sessions(State(api): Shared) -> Json<Vec<session::Conversation>> {
    Json(blocking(move || list(&api, &known_conversations(&api.core, None))).await)
}

pub async fn labels(State(api): Shared) -> Json<HashMap<String, Label>> {
    Json(blocking(move || status::labels(&api.core)).await)
}

pub async fn session(
    State(api): Shared,
    Path(session): Path<String>,
) -> Json<session::Conversation> {
    let id = ConversationId::main(session);
    // A status line asks every few seconds, which must not count as use of the session.
    let conversation = match api.core.conversations.get(&id) {
        Some(conversation) if conversation.is_loaded() => conversation,
        _ => api.core.conversation(&id).await,
    };
    Json(describe(&api, &conversation))
}

/// What the session has used of its plan. `None` if it has made no request on one.
pub async fn plan(
    State(api): Shared,
    Path(session): Path<String>,
) -> Result<Json<Option<PlanUse>>, Refusal> {
    blocking(move || Ok(Json(plan_use(&api.core, &session)?))).await
}

/// Describes a conversation, and adds where overflow is sending it.
pub(super) fn describe(api: &Api, conversation: &Conversation) -> session::Conversation {
    let ConversationId { session, agent } = &conversation.id;
    let overflow = api.overflow.serving(session).filter(|_| agent.is_none());
    session::Conversation { overflow, ..status::describe(&api.core, conversation) }
}

/// Describes the conversations that are open or have sent something, the last used first.
fn list(api: &Api, conversations: &[Arc<Conversation>]) -> Vec<session::Conversation> {
    let listed = conversations.iter().filter(|conversation| status::is_listed(conversation));
    let mut listed: Vec<_> = listed.map(|conversation| describe(api, conversation)).collect();
    label::tell_apart(listed.iter_mut().map(|own| &mut own.label));
    listed.sort_by_key(|own| std::cmp::Reverse(own.last_used));
    listed
}
