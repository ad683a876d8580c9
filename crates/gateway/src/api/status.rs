//! Describing the gateway and its conversations.

use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::extract::{Path, State};
use control::Status;
use control::session;
use conversation::ConversationId;

use super::Shared;
use crate::blocking;

pub async fn status(State(gateway): Shared) -> Json<Status> {
    Json(Status {
        version: control::VERSION.into(),
        pid: std::process::id(),
        listen: gateway.address.to_string(),
        upstream: gateway.settings.get().upstream.origin(),
        started: gateway.started,
        requests: gateway.requests.load(Relaxed),
        unreadable: gateway.unreadable.load(Relaxed),
        problems: gateway.problems(),
        conversations: gateway.described(&gateway.conversations.all()),
        events: gateway.events.recent(),
    })
}

pub async fn sessions(State(gateway): Shared) -> Json<Vec<session::Conversation>> {
    Json(blocking(move || gateway.described(&gateway.known_conversations(None))).await)
}

pub async fn session(
    State(gateway): Shared,
    Path(session): Path<String>,
) -> Json<session::Conversation> {
    let conversation = gateway.conversation(&ConversationId::main(session)).await;
    Json(gateway.describe(&conversation))
}
