//! The route that tells what fills a conversation's context.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use conversation::ConversationId;
use serde::Deserialize;

use super::Shared;
use crate::state::{Core, composition};

#[derive(Deserialize)]
pub struct Which {
    agent: Option<String>,
}

/// Answers `null` once the conversation's last request is no longer in memory.
pub async fn context(
    State(dashboard): Shared,
    Path(session): Path<String>,
    Query(Which { agent }): Query<Which>,
) -> Response {
    let id = ConversationId { session, agent };
    let answer = move |core: &Core| match core.conversations.get(&id) {
        Some(conversation) => composition::of(core, &conversation),
        None => Ok(None),
    };
    dashboard.answer(answer).await
}
