//! Claude Code's conventions on the Messages API.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use conversation::carry::dialogue::Dialogue;
use conversation::view::{Carry, InsertedMessages, Summary};
use conversation::{Class, ConversationId, Dialect, History, Spec, Workspace};
use http::header::USER_AGENT;
use http::{HeaderMap, Response, StatusCode};
use wire::{json, respond, sse};

use super::carry::{self, typed_text};
use super::files::SessionFiles;
use super::history::MessagesHistory;
use super::message::Role;
use super::messages_api::Messages;
use super::{class, inserted, reply};

pub struct ClaudeDialect;

impl Dialect for ClaudeDialect {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn is_sender(&self, headers: &HeaderMap) -> bool {
        headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"claude-cli"))
    }

    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId> {
        class::id_in_headers(headers)
    }

    fn infer_conversation_id(&self, history: &History) -> ConversationId {
        class::id_in_body(history)
    }

    fn instruction_files(&self, text: &str) -> Vec<(String, usize)> {
        super::files::instruction_files_in(text)
    }

    fn context_remark(&self) -> Option<&'static str> {
        Some(
            "Claude Code's own /context takes its total from the last reply, and its parts from its \
             own full copy of the history. No summary of pauseless's shrinks that copy, so after one \
             those parts add up to more than is sent.",
        )
    }

    fn working_folders(&self, history: &History) -> Vec<PathBuf> {
        super::folders::named_in(history)
    }

    fn classify(&self, headers: &HeaderMap, history: &History) -> Class {
        class::classify(headers, history)
    }

    fn is_auto_compaction(&self, headers: &HeaderMap) -> bool {
        class::is_auto_compaction(headers)
    }

    fn first_prompt(&self, history: &History) -> Option<String> {
        let opening = history.turns().first().map_or(history.message_count(), |turn| turn.start);
        let mut users = (0..opening).filter(|index| history.role(*index) == Role::User);
        users.find_map(|index| typed_text(&history.message(index)))
    }

    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        signed: bool,
        carry: &Carry,
    ) -> InsertedMessages {
        match &summary.block {
            Some(block) if signed => inserted::signed(history, cut, (summary, block), carry),
            _ => inserted::text(history, cut, summary, carry),
        }
    }

    fn dialogue(&self, history: &History, carry: &Carry) -> Dialogue {
        carry::read_dialogue(history, carry)
    }

    fn without_boilerplate<'t>(
        &self,
        history: &History,
        (index, _): (usize, usize),
        text: &'t str,
    ) -> Cow<'t, str> {
        carry::without_boilerplate(history.role(index), text)
    }

    fn project_instructions(&self, history: &History, workspace: Option<&Workspace>) -> String {
        carry::compact_instructions(history, SessionFiles::read(workspace).as_ref())
    }

    fn answer_compaction(
        &self,
        history: &History,
        summary: &Summary,
        tail: Range<usize>,
        carry: &Carry,
    ) -> Option<Response<Bytes>> {
        let text = carry::answer_compaction(history, summary, tail, carry);
        let id = format!("msg_pauseless_{:?}", history.end());
        let body = reply::text_reply(&id, &history.model(), &text, history.streams());
        Some(respond(
            StatusCode::OK,
            if history.streams() { sse::CONTENT_TYPE } else { json::CONTENT_TYPE },
            body,
        ))
    }

    fn words_for_hook(&self, history: &History, carry: &Carry) -> String {
        carry::dialogue_for_hook(history, carry)
    }
}

static SPEC: Spec = Spec {
    api: &Messages,
    client_id: "claude",
    client_name: "Claude Code",
    takes_unknown_senders: true,
    reserve_tokens: 33_000,
    max_fill: 1.0,
    default_window_tokens: 1_000_000,
    long_window_tokens: Some(1_000_000),
    idle_floor_tokens: None,
    // Claude Code's idle compaction comes 54 minutes after its last request.
    idle_compaction_silence: Some(Duration::from_mins(50)),
    reports_compaction_late: false,
    // Claude Code moves an output of more than 10,000 characters to a file.
    max_hook_output_chars: 9_900,
    takes_our_summary: true,
    compacts_when_too_long: true,
    takes_second_opening: false,
    swapped_reply_headers: &[],
};
