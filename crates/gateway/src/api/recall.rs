//! Searching and reading the archive.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use control::{Answer, Lookup, Recall};
use conversation::ConversationId;
use store::archive::Request;

use super::{Refusal, Shared};
use crate::state::Conversation;
use crate::{Gateway, blocking};

/// The model's tool. It sees its own conversation and that one's ancestors.
pub async fn recall(
    State(gateway): Shared,
    Json(recall): Json<Recall>,
) -> Result<Json<Answer>, Refusal> {
    let caller =
        gateway.caller(&recall).await.ok_or("pauseless cannot tell which conversation this is")?;
    gateway.storage.archived(&caller.id.session).await;
    let (archive, latest) =
        (gateway.storage.archive_of(&caller.id.session)?, caller.lock().latest.clone());
    let text = blocking(move || {
        let scope = match latest {
            Some(call) => {
                let chain = call.history.chain(call.history.message_count());
                archive.scope(&chain.iter().map(|(key, _)| key.0).collect::<Vec<_>>())?
            }
            None => archive.scope_of_session(&caller.id.to_string())?,
        };
        if scope.is_empty() {
            return Ok("Nothing of this conversation has been summarised yet: all of it is in your context.".into());
        }
        let Lookup { query, queries, page, id, offset } = recall.lookup;
        let mut queries: Vec<_> = query.into_iter().chain(queries).collect();
        // A model may fill in the argument that it does not mean.
        queries.retain(|query| !query.trim().is_empty());
        archive.recall(&Request { queries, page, id, offset }, Some(&scope))
    })
    .await?;
    Ok(Json(Answer { text }))
}

impl Gateway {
    /// All of a session's agents share one MCP server, and its session id is stale after `/clear`.
    async fn caller(&self, recall: &Recall) -> Option<Arc<Conversation>> {
        let all = self.conversations.all();
        let by_call = recall
            .tool_use_id
            .as_ref()
            .and_then(|id| all.iter().find(|it| it.lock().tool_ids.contains(id)));
        let by_process = || {
            all.iter().find(|it| {
                let state = it.lock();
                state.open
                    && recall.pid.is_some()
                    && state.record.client.as_ref().and_then(|it| it.pid) == recall.pid
            })
        };
        match by_call.or_else(by_process) {
            Some(found) => Some(found.clone()),
            None => Some(self.conversation(&ConversationId::main(recall.session.clone()?)).await),
        }
    }
}
