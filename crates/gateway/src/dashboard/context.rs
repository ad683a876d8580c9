//! What fills a conversation's context. The API counts only the whole prompt, so that count is
//! divided among the parts by their share of the text.

use std::cmp::Reverse;
use std::collections::HashMap;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use conversation::view::Summary;
use conversation::{ConversationId, History, JsonString, Part, Role};
use engine::view::ResolvedView;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Shared;

#[derive(Deserialize)]
pub struct Which {
    agent: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Context {
    tokens: u64,
    system: u64,
    tools: u64,
    summary: u64,
    carried: u64,
    prompts: u64,
    replies: u64,
    results: u64,
    largest_results: Vec<ToolResult>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
struct ToolResult {
    tool: String,
    /// The file, command or query that the tool was called with.
    subject: String,
    tokens: u64,
}

/// Answers `null` once the conversation's last request is no longer in memory.
pub async fn context(
    State(dashboard): Shared,
    Path(session): Path<String>,
    Query(Which { agent }): Query<Which>,
) -> Response {
    dashboard
        .answer(move |core| {
            let conversation = core.conversations.get(&ConversationId { session, agent });
            let answered = conversation.and_then(|conversation| {
                conversation.inspect_machine(core, |machine, cx| {
                    let (request, view) = machine.answered_request()?;
                    Some((request.clone(), view.clone(), machine.status(cx).sent_tokens))
                })
            });
            let Some((request, view, tokens)) = answered else { return Ok(None) };
            let summary = match view.base() {
                Some(base) => core.storage.checkpoints.summary(base.checkpoint.key)?,
                None => None,
            };
            Ok(Some(weigh(&request.history, &view, tokens, summary)))
        })
        .await
}

fn weigh(history: &History, view: &ResolvedView, tokens: u64, summary: Option<Summary>) -> Context {
    let count = history.message_count();
    let whole = view.full_weight(history);
    let fields = history.format().fields();
    let system = history.request().field_bytes(fields.system).map_or(0, |it| it.len() as u64);
    let summary = summary
        .map_or(0, |it| it.block.filter(|_| view.inserted.signed).unwrap_or(it.text).len() as u64);
    let share = |weight: u64| weight * tokens / whole.max(1);
    // A client may put its tools and instructions in the first messages, which a swap restates.
    let opening = (0..count).take_while(|index| history.role(*index) == Role::System).count();
    let (cut, inserted) = (view.layout().cut, view.inserted.weight().saturating_sub(summary));
    let mut opening_weight = history.weight(0..opening);
    if cut > 0 {
        opening_weight = opening_weight.min(inserted);
    }
    let definitions = (0..opening).filter(|index| history.parts(*index).is_empty());
    let definitions: u64 = definitions.map(|index| history.weight(index..index + 1)).sum();
    let definitions = definitions.min(opening_weight);
    let mut context = Context {
        tokens,
        system: share(system + opening_weight - definitions),
        tools: share(history.head_weight().saturating_sub(system) + definitions),
        summary: share(summary),
        carried: share(inserted.saturating_sub(opening_weight)),
        ..Context::default()
    };
    let mut calls = HashMap::new();
    for index in cut.max(opening)..count {
        let mut parts = history.parts(index);
        // An encrypted item has no readable parts, but it still takes room in the context.
        if parts.is_empty() {
            parts.push(Part::Text(JsonString::default()));
        }
        let all_parts: u64 = parts.iter().map(size).sum();
        for part in parts {
            let tokens = share(history.weight(index..index + 1) * size(&part) / all_parts);
            *match (part, history.role(index)) {
                (Part::Result { id, .. }, _) => {
                    let call = calls.get(&id).cloned().unwrap_or_default();
                    context.largest_results.push(ToolResult { tokens, ..call });
                    &mut context.results
                }
                (call @ Part::Call { id, tool, .. }, _) => {
                    let (tool, subject) = (tool.decode().into(), subject(call));
                    calls.insert(id, ToolResult { tool, subject, tokens: 0 });
                    &mut context.replies
                }
                (_, Role::Assistant) => &mut context.replies,
                (_, Role::User | Role::System) => &mut context.prompts,
            } += tokens;
        }
    }
    context.largest_results.sort_by_key(|result| Reverse(result.tokens));
    context.largest_results.truncate(LARGEST);
    context
}

/// A part's size is never 0, so that a message with only hidden thinking still counts.
fn size(part: &Part) -> u64 {
    part.size().max(1) as u64
}

/// A tool call's file, command or query, in the words that the archive uses for it.
fn subject(call: Part) -> String {
    let body: String = call.render().skip(1).collect();
    store::archive::subject(&body).unwrap_or_default()
}

const LARGEST: usize = 6;
