//! Whose request this is, and what it is for.

use std::borrow::Cow;

use conversation::{Class, ConversationId, Digest, History};
use http::HeaderMap;
use wire::json::Object;

use super::message::Block;
use super::{MessagesHistory, phrases};

pub fn id_in_headers(headers: &HeaderMap) -> Option<ConversationId> {
    let session = header(headers, "x-claude-code-session-id")?.to_owned();
    Some(ConversationId {
        session,
        agent: header(headers, "x-claude-code-agent-id").map(str::to_owned),
    })
}

/// Derives the conversation from the body, for a client that sends no session header.
pub fn id_in_body(history: &History) -> ConversationId {
    let user = user_id(history).unwrap_or_default();
    let session = Object::parse(&user).and_then(|user| user.text("session_id"));
    let session = session.as_deref().and_then(ConversationId::part);
    ConversationId::main(session.map(String::from).unwrap_or_else(|| {
        let opening = history.digest(history.message_count().min(1));
        format!("{:?}", opening.then(Digest::of(&[user.as_bytes()])))
    }))
}

/// The account that the client says it is logged in to.
pub fn account_id(history: &History) -> Option<String> {
    let account = Object::parse(&user_id(history)?)?.text("account_uuid")?.into_owned();
    Some(account).filter(|id| !id.is_empty())
}

/// Goes by the client's hint header, and by the body where there is none.
pub fn classify(headers: &HeaderMap, history: &History) -> Class {
    let plain = history.ends_with_plain_results();
    let last = (!plain).then(|| history.last_user_message()).flatten();
    let blocks = last.map(|message| message.blocks).unwrap_or_default();
    let last_text = blocks.iter().rev().find_map(Block::text).unwrap_or_default();
    let hint = header(headers, "x-claude-code-request-class");
    if hint.map_or(last_text.starts_with(phrases::COMPACTION), |hint| hint == "compaction") {
        return Class::Compaction {
            instructed: phrases::COMPACTION_WISHES.iter().any(|it| last_text.contains(it)),
        };
    }
    let request = history.request();
    let has_tools = request.field_bytes("tools").is_some_and(|tools| tools.contains(&b'{'));
    let aside = blocks.iter().filter_map(Block::text).any(|text| {
        let text = text.trim_start_matches(phrases::REMINDER_OPEN).trim_start();
        phrases::opens_with(text, &phrases::SIDE_REQUESTS)
    });
    let side = match hint {
        // A request of a class that is not known may belong to a thread of the client's own.
        Some(hint) => !CONVERSATION_CLASSES.contains(&hint),
        None => !has_tools && history.turns().is_empty(),
    };
    // Auto mode has a tool call reviewed by a request that asks for no reply.
    let review = request.field("max_tokens") == Some("0");
    let after_tool = plain || blocks.iter().any(|block| block.kind == "tool_result");
    match side || aside || review || (blocks.is_empty() && !plain) {
        true => Class::Side,
        false => Class::Step { after_tool },
    }
}

pub fn is_auto_compaction(headers: &HeaderMap) -> bool {
    header(headers, "x-claude-code-compaction") == Some("auto")
}

/// The value of `metadata.user_id`, which is a string that holds a JSON object.
fn user_id(history: &History) -> Option<Cow<'_, str>> {
    history.request().object("metadata")?.text("user_id")
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    ConversationId::part(headers.get(name)?.to_str().ok()?)
}

/// The values of the client's hint header for a step of the user's work.
const CONVERSATION_CLASSES: [&str; 3] = ["main", "subagent", "workflow"];
