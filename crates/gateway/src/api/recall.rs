//! Searching and reading the archive.

use std::fmt::Write;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use control::{Answer, Lookup, Recall};
use conversation::ConversationId;
use store::archive::{Archive, Scope};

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
        look_up(&archive, Some(&scope), &recall.lookup)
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

/// A page of hits or of a message, as text. With no scope, hits name their session.
pub fn look_up(
    archive: &Archive,
    scope: Option<&Scope>,
    lookup: &Lookup,
) -> anyhow::Result<String> {
    let mut out = String::new();
    if let Some(id) = lookup.id {
        let offset = lookup.offset.unwrap_or(0);
        let Some(page) = archive.read(id, scope, offset)? else {
            anyhow::bail!(
                "there is no message with id {id}: search first, and take an id from a hit"
            );
        };
        writeln!(
            out,
            "id {id}, {}, from offset {offset} of {} characters:\n{}\n",
            page.message.role, page.message.chars, page.text
        )?;
        let next = [
            ("goes on at offset", page.next_offset.map(|it| it as i64)),
            ("the message before has id", page.before),
            ("the message after has id", page.after),
        ];
        let next: Vec<_> = next
            .iter()
            .filter_map(|(what, number)| Some(format!("{what} {}", (*number)?)))
            .collect();
        write!(out, "[{}]", if next.is_empty() { "end".into() } else { next.join("; ") })?;
        return Ok(out);
    }
    let page = lookup.page.unwrap_or(1).max(1);
    let found = archive.search(
        lookup.query.as_deref().unwrap_or_default(),
        scope,
        HITS_A_PAGE,
        page - 1,
    )?;
    for hit in &found.hits {
        let message = &hit.message;
        write!(
            out,
            "id {}, {}, at offset {} of {}",
            message.id, message.role, hit.offset, message.chars
        )?;
        if scope.is_none() {
            write!(
                out,
                ", session {:.8}, {}",
                message.session,
                message.archived_at.strftime("%F")
            )?;
        }
        writeln!(out, "\n  {}\n", hit.snippet.trim().replace('\n', "\n  "))?;
    }
    match found.hits.is_empty() {
        true => out += "No archived message has all of those words. Try fewer, or parts of words.",
        false if found.more => {
            write!(out, "[read a message by its id; more hits are on page {}]", page + 1)?
        }
        false => out += "[read a message by its id]",
    }
    Ok(out)
}

const HITS_A_PAGE: usize = 10;
