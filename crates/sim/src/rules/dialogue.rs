//! The order of turns: where system messages stand, and how tool calls pair with results.

use std::collections::{BTreeSet, HashSet};

use crate::error::{Checked, require};
use crate::{Block, Content, Kind, Request, Role};

/// Neighbouring messages of one role, merged.
struct Turn<'a> {
    /// That of its first message.
    index: usize,
    role: Role,
    blocks: Vec<&'a Block>,
}

pub(super) fn check(request: &Request) -> Checked {
    let turns = merge(request);
    require!(!turns.is_empty(), "messages: at least one message is required");
    let images: usize = request.blocks().map(|block| block.images).sum();
    require!(images <= 600, "messages: too many images: {images} > 600 maximum");
    check_system_messages(request, &turns)?;
    let open = check_pairs(&turns)?;
    let awaits_server = check_server_tools(&turns)?;
    let last = &turns[turns.len() - 1];
    match request.kind {
        Kind::CountTokens => {}
        Kind::Side if request.is_review() => {}
        Kind::SignedSummary => require!(
            open.is_empty() && !awaits_server,
            code "compaction_incomplete_turn",
            "compaction: the last turn has a tool call without a result"
        ),
        _ => {
            require!(open.is_empty(), "{}", unanswered(last.index, &open));
            require!(
                last.role != Role::Assistant
                    || request.spec.has_prefill()
                    || request.params.resumes(),
                "This model does not support assistant message prefill. \
                 The conversation must end with a user message."
            );
        }
    }
    Ok(())
}

/// Entries that only set the effort may stand anywhere, so they make no turn.
fn merge(request: &Request) -> Vec<Turn<'_>> {
    let mut turns: Vec<Turn> = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        match turns.last_mut() {
            _ if message.blocks.is_empty() => {}
            Some(turn) if turn.role == message.role => turn.blocks.extend(&message.blocks),
            _ => turns.push(Turn {
                index,
                role: message.role,
                blocks: message.blocks.iter().collect(),
            }),
        }
    }
    turns
}

fn check_system_messages(request: &Request, turns: &[Turn]) -> Checked {
    require!(
        request.spec.has_system_messages()
            || request.messages.iter().all(|message| message.role != Role::System),
        "messages: role 'system' is not supported on this model"
    );
    for (i, turn) in turns.iter().enumerate().filter(|(_, turn)| turn.role == Role::System) {
        let follows_input = turns[..i].last().is_some_and(|before| {
            let last = before.blocks.last().map(|block| &block.content);
            before.role == Role::User
                || matches!(last, Some(Content::Server { is_result: true, .. }))
        });
        let index = turn.index;
        require!(follows_input, "messages.{index}: role 'system' must follow a 'user' message");
        require!(
            turns.get(i + 1).is_none_or(|next| next.role == Role::Assistant),
            "messages.{index}: role 'system' must precede an 'assistant' message or end the array"
        );
    }
    Ok(())
}

/// Returns the calls that the last turn leaves open.
fn check_pairs<'a>(turns: &[Turn<'a>]) -> Checked<BTreeSet<&'a str>> {
    let mut seen = HashSet::new();
    let mut calls = BTreeSet::new();
    let mut caller = 0;
    for turn in turns {
        let mut open = calls.clone();
        let mut leading = true;
        let mut new_calls = BTreeSet::new();
        for (j, block) in turn.blocks.iter().enumerate() {
            let at = format_args!("messages.{}.content.{j}", turn.index);
            match &block.content {
                Content::ToolResult { id, .. } => {
                    require!(
                        calls.contains(id.as_str()),
                        "{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each \
                         `tool_result` block must have a corresponding `tool_use` block in the \
                         previous message."
                    );
                    require!(
                        open.contains(id.as_str()),
                        "{at}: each tool_use must have a single result. Found multiple \
                         `tool_result` blocks with id: {id}"
                    );
                    if leading {
                        open.remove(id.as_str());
                    }
                }
                Content::ToolUse { id, .. } => {
                    require!(seen.insert(id), "{at}: `tool_use` ids must be unique");
                    new_calls.insert(id.as_str());
                }
                _ => leading = false,
            }
        }
        require!(open.is_empty(), "{}", unanswered(caller, &open));
        (calls, caller) = (new_calls, turn.index);
    }
    Ok(calls)
}

/// A reply that calls the client's tools beside a server's leaves the server's call open, and the
/// next reply has its result. Returns whether one is open at the end.
fn check_server_tools(turns: &[Turn]) -> Checked<bool> {
    let mut open = HashSet::new();
    for turn in turns {
        for (j, block) in turn.blocks.iter().enumerate() {
            let at = format_args!("messages.{}.content.{j}", turn.index);
            match (&block.content, turn.role) {
                (Content::Server { id, is_result: false }, Role::Assistant) => _ = open.insert(id),
                (Content::Server { id, is_result: true }, Role::Assistant) => {
                    require!(open.remove(id), "{at}: unexpected `tool_use_id` found: {id}");
                }
                (Content::ToolResult { .. }, _) | (_, Role::Assistant | Role::System) => {}
                (_, Role::User) => require!(
                    open.is_empty(),
                    "{at}: only `tool_result` blocks may follow a server tool's call that has no result"
                ),
            }
        }
    }
    Ok(!open.is_empty())
}

fn unanswered(index: usize, calls: &BTreeSet<&str>) -> String {
    format!(
        "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately \
         after: {}. Each `tool_use` block must have a corresponding `tool_result` block in the \
         next message.",
        Vec::from_iter(calls.iter().copied()).join(", ")
    )
}
