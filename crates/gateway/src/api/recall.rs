//! Searching and reading the archive.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use control::{Answer, Lookup, Recall};
use conversation::ConversationId;
use host::blocking;
use store::archive::Request;

use super::{Refusal, Shared};
use crate::state::{Conversation, Core};

/// Serves the model's `recall` tool, which sees the calling conversation and its ancestors.
pub async fn recall(
    State(api): Shared,
    Json(recall): Json<Recall>,
) -> Result<Json<Answer>, Refusal> {
    let caller = caller(&api.core, &recall)
        .await
        .ok_or("pauseless cannot tell which conversation this is")?;
    let (storage, latest) = (api.core.storage.clone(), caller.latest_request());
    let text = blocking(move || -> Result<String, Refusal> {
        let is_whole = storage.archives.wait_until_stored(&caller.id.session);
        let archive = storage.archives.of_conversation(&caller.id.to_string())?;
        let scope = match latest {
            Some(call) => {
                let chain = call.history.chain(call.history.message_count());
                archive.scope(&chain.iter().map(|(key, _)| key.0).collect::<Vec<_>>())?
            }
            None => archive.scope_of_session(&caller.id.to_string())?,
        };
        if scope.is_empty() && is_whole {
            return Ok("Nothing of this conversation has been summarised yet: all of it is in your context.".into());
        }
        let Lookup { query, queries, page, id, offset } = recall.lookup;
        let mut queries: Vec<_> = query.into_iter().chain(queries).collect();
        // A model may send an empty query beside the argument that it means.
        queries.retain(|query| !query.trim().is_empty());
        let text = archive.recall(&Request { queries, page, id, offset }, Some(&scope))?;
        Ok(if is_whole { text } else { format!("{INCOMPLETE}\n\n{text}") })
    })
    .await?;
    Ok(Json(Answer { text }))
}

/// Finds the conversation that made a call. The session id alone is not enough: all of a session's
/// agents share one MCP server, and that server's session id is stale after `/clear`.
async fn caller(core: &Core, recall: &Recall) -> Option<Arc<Conversation>> {
    let all = core.conversations.all();
    let made_call = |conversation: &&Arc<Conversation>| {
        recall.tool_use_id.as_ref().is_some_and(|id| conversation.lock().tool_ids.contains(id))
    };
    let has_process = |conversation: &&Arc<Conversation>| {
        let record = &conversation.session.lock().record;
        conversation.id.agent.is_none()
            && record.open
            && recall.pid.is_some()
            && record.pid() == recall.pid
    };
    match all.iter().find(made_call).or_else(|| all.iter().find(has_process)) {
        Some(found) => Some(found.clone()),
        None => {
            let id =
                ConversationId { session: recall.session.clone()?, agent: recall.agent.clone() };
            Some(core.conversation(&id).await)
        }
    }
}

const INCOMPLETE: &str = "Some summarised text was not searched, because the disk has not taken it \
                          yet. `pauseless status` says why.";
