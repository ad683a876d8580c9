//! Codex's conventions on the Responses API.

use std::borrow::Cow;
use std::path::PathBuf;

use conversation::carry::dialogue::Dialogue;
use conversation::view::{Carry, InsertedMessages, Summary};
use conversation::{Class, ConversationId, Dialect, History, Spec, Workspace};
use http::HeaderMap;

use super::responses_api::Responses;
use super::{carry, class, kinds, reply};

pub struct CodexDialect;

impl Dialect for CodexDialect {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn is_sender(&self, headers: &HeaderMap) -> bool {
        headers.contains_key("originator")
    }

    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId> {
        class::id_in_headers(headers)
    }

    fn infer_conversation_id(&self, history: &History) -> ConversationId {
        class::id_in_body(history)
    }

    fn is_detached(&self, headers: &HeaderMap) -> bool {
        class::is_title_thread(headers)
    }

    fn classify(&self, headers: &HeaderMap, history: &History) -> Class {
        class::classify(headers, history)
    }

    fn is_auto_compaction(&self, headers: &HeaderMap) -> bool {
        class::is_auto_compaction(headers)
    }

    fn instruction_files(&self, text: &str) -> Vec<(String, usize)> {
        // Codex joins all the files that hold in a folder into one block, under that folder's name.
        let heading = text.lines().next().and_then(|it| it.strip_prefix(kinds::AGENTS_MD_OPENING));
        heading.map(|place| (format!("AGENTS.md{place}"), text.len())).into_iter().collect()
    }

    fn working_folders(&self, history: &History) -> Vec<PathBuf> {
        class::working_folders(history)
    }

    fn first_prompt(&self, history: &History) -> Option<String> {
        carry::texts_of(history, kinds::USER_TEXT).next()
    }

    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        _: bool,
        carry: &Carry,
    ) -> InsertedMessages {
        carry::inserted(history, cut, summary, carry)
    }

    fn dialogue(&self, history: &History, _: &Carry) -> Dialogue {
        carry::dialogue(history)
    }

    fn recall_tool(&self) -> &'static str {
        carry::RECALL_TOOL
    }

    fn without_boilerplate<'t>(
        &self,
        history: &History,
        place: (usize, usize),
        text: &'t str,
    ) -> Cow<'t, str> {
        carry::without_boilerplate(history, place, text)
    }

    fn project_instructions(&self, history: &History, _: Option<&Workspace>) -> String {
        carry::compact_instructions(history)
    }

    fn with_full_context(&self, data: &str) -> Option<String> {
        reply::with_full_context(data)
    }

    /// Codex keeps the user's messages itself, and a hook's output has a developer's authority.
    fn words_for_hook(&self, _: &History, _: &Carry) -> String {
        carry::recall()
    }
}

static SPEC: Spec = Spec {
    api: &Responses,
    client_id: "codex",
    client_name: "Codex",
    takes_unknown_senders: true,
    reserve_tokens: 0,
    max_fill: 0.9,
    default_window_tokens: 272_000,
    long_window_tokens: None,
    // Few threads reach the usual floor. From this size, a summary pays if two in five are resumed.
    idle_floor_tokens: Some(140_000),
    // Codex would keep an item of ours, and the API would reject that once the gateway is gone.
    idle_compaction_silence: None,
    reports_compaction_late: true,
    max_hook_output_chars: 9_900,
    takes_our_summary: false,
    compacts_when_too_long: false,
    takes_second_opening: true,
    // Without this header, Codex on gpt-5.5 adds all the reasoning that it holds to the reported size.
    swapped_reply_headers: &[("x-reasoning-included", "true")],
};
