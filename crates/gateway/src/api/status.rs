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

use super::{Refusal, Shared};
use crate::state::status::{
    self, describe, known_conversations, live_conversations, plan_use, problems,
};
use crate::state::{Conversation, Core};

pub async fn status(State(api): Shared) -> Json<Status> {
    let core = &api.core;
    Json(Status {
        version: control::VERSION.into(),
        pid: std::process::id(),
        listen: core.address.to_string(),
        upstream: core.settings.get().upstream.origin(),
        started: core.started,
        requests: core.requests.load(Relaxed),
        unreadable: core.unreadable.load(Relaxed),
        problems: problems(core),
        conversations: list(core, &live_conversations(core, None)),
        events: core.events.recent(),
    })
}

pub async fn sessions(State(api): Shared) -> Json<Vec<session::Conversation>> {
    Json(blocking(move || list(&api.core, &known_conversations(&api.core, None))).await)
}

pub async fn labels(State(api): Shared) -> Json<HashMap<String, Label>> {
    Json(blocking(move || status::labels(&api.core)).await)
}

pub async fn session(
    State(api): Shared,
    Path(session): Path<String>,
) -> Json<session::Conversation> {
    let conversation = api.core.conversation(&ConversationId::main(session)).await;
    Json(describe(&api.core, &conversation))
}

/// What the session has used of its plan. `None` if it has made no request on one.
pub async fn plan(
    State(api): Shared,
    Path(session): Path<String>,
) -> Result<Json<Option<PlanUse>>, Refusal> {
    blocking(move || Ok(Json(plan_use(&api.core, &session)?))).await
}

/// Those that are open or have sent something, the last used first.
fn list(core: &Core, conversations: &[Arc<Conversation>]) -> Vec<session::Conversation> {
    let listed = conversations.iter().filter(|conversation| status::is_listed(conversation));
    let mut listed: Vec<_> = listed.map(|conversation| describe(core, conversation)).collect();
    label::tell_apart(listed.iter_mut().map(|own| &mut own.label));
    listed.sort_by_key(|own| std::cmp::Reverse(own.last_used));
    listed
}
