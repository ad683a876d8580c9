//! Whose request this is, and what it is for.

use std::path::PathBuf;

use conversation::{Class, ConversationId, History, Role};
use http::HeaderMap;
use wire::json::Object;

use super::form::Form;
use super::item::ResponsesHistory;
use super::{carry, kinds};

/// Finds the conversation in the headers. `session-id` steers the cache, and an ephemeral fork has
/// its parent's. So that header names the session only for a thread that is not the user's own.
pub fn id_in_headers(headers: &HeaderMap) -> Option<ConversationId> {
    let named = |name| ConversationId::part(headers.get(name)?.to_str().ok()?).map(str::to_owned);
    let (session, thread) = (named("session-id"), named("thread-id"));
    let metadata = metadata(headers);
    let source = metadata.text("thread_source");
    if let Some(id) =
        source.as_ref().and_then(|it| ConversationId::part(it.strip_prefix(OWN_FORK)?))
    {
        return Some(ConversationId::main(id));
    }
    if is_aside(&metadata) {
        let parent = ["forked_from_thread_id", "parent_thread_id"]
            .iter()
            .find_map(|name| ConversationId::part(&metadata.text(name)?).map(str::to_owned));
        return parent.or(session).or(thread).map(ConversationId::main);
    }
    let parent = named("x-codex-parent-thread-id");
    if parent.is_none() && !headers.contains_key("x-openai-subagent") {
        return thread.or(session).map(ConversationId::main);
    }
    match [session, parent].into_iter().flatten().find(|id| Some(id) != thread.as_ref()) {
        Some(session) => Some(ConversationId { session, agent: thread }),
        None => thread.map(ConversationId::main),
    }
}

pub fn id_in_body(history: &History) -> ConversationId {
    let key = history.request().text("prompt_cache_key");
    let key = key.as_deref().and_then(ConversationId::part).map(str::to_owned);
    ConversationId::main(key.unwrap_or_else(|| format!("{:?}", history.root())))
}

pub fn is_title_thread(headers: &HeaderMap) -> bool {
    metadata(headers).text("thread_source").is_some_and(|source| source == TITLE)
}

pub fn is_auto_compaction(headers: &HeaderMap) -> bool {
    let compaction = metadata(headers).object("compaction").unwrap_or_default();
    let says = |field, value| compaction.text(field).is_some_and(|text| text == value);
    // A compaction after a turn has a threshold of its own, which is not the limit.
    says("reason", "context_limit") && !says("phase", "post_turn")
}

pub fn working_folders(history: &History) -> Vec<PathBuf> {
    let folders = carry::texts_of(history, kinds::ENVIRONMENT).flat_map(|text| {
        let named = text.split("<cwd>").skip(1).filter_map(|rest| rest.split_once("</cwd>"));
        let unescape = |path: &str| {
            ESCAPES.iter().fold(path.to_owned(), |path, (entity, text)| path.replace(entity, text))
        };
        named.map(|(path, _)| PathBuf::from(unescape(path))).collect::<Vec<_>>()
    });
    folders.filter(|folder| folder.is_absolute()).collect()
}

pub fn classify(headers: &HeaderMap, history: &History) -> Class {
    let metadata = &metadata(headers);
    let mut newest_first = (0..history.message_count()).rev();
    let form = |index| history.detail(index).form;
    if !is_users_work(headers, metadata) {
        return Class::Side;
    }
    let kind = metadata.text("request_kind");
    if kind.as_deref() == Some("compaction")
        || newest_first.clone().next().map(form) == Some(Form::CompactionTrigger)
    {
        return Class::Compaction { instructed: false };
    }
    match newest_first.find(|index| history.role(*index) != Role::System) {
        Some(last) if kind.is_none_or(|kind| kind == "turn") => {
            Class::Step { after_tool: form(last) == Form::Output }
        }
        _ => Class::Side,
    }
}

/// Whether the thread is of a kind that is known to do the user's work. Codex runs others for its
/// own ends, such as the review of approvals, and only Codex knows what those must keep.
fn is_users_work(headers: &HeaderMap, metadata: &Object) -> bool {
    let (subagent, source) = (headers.get("x-openai-subagent"), metadata.text("thread_source"));
    subagent.is_none_or(|kind| kind == "collab_spawn" || kind == "review")
        && source.is_none_or(|it| it == "user" || it == "subagent" || it.starts_with(OWN_FORK))
}

/// A thread for a title or for a question on the side, which no rollout keeps.
fn is_aside<'a>(metadata: &Object<'a>) -> bool {
    metadata.text("thread_source").is_some_and(|it| it == TITLE || it == "tui_side_chat")
}

fn metadata(headers: &HeaderMap) -> Object<'_> {
    let json = headers.get("x-codex-turn-metadata").map(|json| str::from_utf8(json.as_bytes()));
    json.and_then(|json| Object::parse(json.ok()?)).unwrap_or_default()
}

const TITLE: &str = "thread_title";
/// Codex picks a fork's id itself, so a fork of ours has this prefix and our id as its
/// `thread_source`.
pub const OWN_FORK: &str = "pauseless-";
/// `&amp;` is last, so that nothing is unescaped twice.
const ESCAPES: [(&str, &str); 5] =
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
