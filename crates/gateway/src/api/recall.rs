//! Searching and reading the archive for the model.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use config::RecallScope;
use control::{Answer, Lookup, Recall};
use conversation::ConversationId;
use host::blocking;
use store::archive::{self, Archive, Request, Scope, Source};

use super::{Refusal, Shared};
use crate::state::{Conversation, Core, Record, status};

/// Serves the model's `recall` tool. It sees the calling conversation and its ancestors, and then
/// the repository's other sessions as far as `storage.recall` allows.
pub async fn recall(
    State(api): Shared,
    Json(recall): Json<Recall>,
) -> Result<Json<Answer>, Refusal> {
    let caller = caller(&api.core, &recall)
        .await
        .ok_or("pauseless cannot tell which conversation this is")?;
    let Lookup { query, queries, page, id, offset } = recall.lookup;
    let mut queries: Vec<_> = query.into_iter().chain(queries).collect();
    // A model may send an empty query beside the argument that it means.
    queries.retain(|query| !query.trim().is_empty());
    let (core, request) = (api.core.clone(), Request { queries, page, id, offset });
    Ok(Json(Answer { text: blocking(move || answer(&core, &caller, &request)).await? }))
}

/// The line that tells a new session of the earlier ones, if its `recall` is likely to see any. The
/// session has sent no request yet, so its client stands in for its upstream and account.
pub(super) async fn announcement(core: &Core, conversation: &Conversation) -> Option<String> {
    let repository = conversation.session.lock().record.repository.clone()?;
    let client = core.client_of(&conversation.session);
    let prefix = match core.settings.get().storage.recall {
        RecallScope::Conversation => return None,
        RecallScope::Account => format!("{}:", client.id()),
        RecallScope::Repository => String::new(),
    };
    let archives = core.storage.archives.clone();
    let has_earlier = blocking(move || {
        let mut searchable = archives.searchable().into_iter().flatten();
        searchable.any(|archive| archive.has_repository(&repository, &prefix).unwrap_or(false))
    });
    has_earlier.await.then(|| {
        format!(
            "Earlier sessions in this repository can be searched with {}: ask it for what was \
             decided, tried or found before.",
            client.dialect().recall_tool()
        )
    })
}

fn answer(core: &Core, caller: &Conversation, request: &Request) -> Result<String, Refusal> {
    let (archives, name) = (&core.storage.archives, caller.id.to_string());
    let is_whole = archives.wait_until_stored(&caller.id.session);
    let own_archive = archives.of_conversation(&name)?;
    let own = match caller.latest_request() {
        Some(call) => {
            let chain = call.history.chain(call.history.message_count());
            own_archive.scope(&chain.iter().map(|(key, _)| key.0).collect::<Vec<_>>())?
        }
        None => own_archive.scope_of_session(&name)?,
    };
    let mut scopes = vec![(own_archive.clone(), own.clone(), false)];
    for archive in archives.searchable()? {
        let Some(mut others) = of_repository(core, caller, &archive)? else { continue };
        // The session's rewound branches and its other conversations are not earlier sessions.
        others = others.foreign_to(&archive.scope_of_whole_session(&caller.id.session)?);
        if Arc::ptr_eq(&archive, &own_archive) {
            others = others.foreign_to(&own);
        }
        scopes.push((archive, others, true));
    }
    scopes.retain(|(_, scope, _)| !scope.is_empty());
    if scopes.is_empty() && is_whole {
        return Ok(NOTHING_TO_SEARCH.into());
    }
    let sources = scopes.iter().map(|(archive, scope, names_sessions)| Source {
        archive,
        scope: Some(scope),
        names_sessions: *names_sessions,
    });
    let text = archive::recall(request, &sources.collect::<Vec<_>>(), &|id| name_of(core, id))?;
    Ok(if is_whole { text } else { format!("{INCOMPLETE}\n\n{text}") })
}

/// The turns of the caller's repository that the setting lets it see.
fn of_repository(
    core: &Core,
    caller: &Conversation,
    archive: &Archive,
) -> Result<Option<Scope>, Refusal> {
    let repository = caller.session.lock().record.repository.clone();
    let recipient = caller.lock().recipient.clone();
    Ok(match (core.settings.get().storage.recall, repository, recipient) {
        (RecallScope::Account, Some(repository), Some(recipient)) => {
            Some(archive.scope_of_recipient(&repository, &recipient)?)
        }
        (RecallScope::Repository, Some(repository), _) => {
            let labels = status::labels(core);
            let sessions = engine::label::sessions_in(&repository, labels.values());
            Some(archive.scope_of_repository(&repository, &sessions)?)
        }
        _ => None,
    })
}

fn name_of(core: &Core, session: &str) -> String {
    let id = ConversationId::main(session);
    let conversation = core.conversations.get(&id).unwrap_or_else(|| {
        let stored = core.storage.records.peek::<Record>(&id).unwrap_or_default();
        Arc::new(Conversation::new(id, None, (stored, Default::default()), core.now()))
    });
    status::label(core, &conversation).id_and_heading()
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
const NOTHING_TO_SEARCH: &str = "Nothing of this conversation has been summarised yet: all of it is \
    in your context. There is no earlier session of this repository that you may search.";
