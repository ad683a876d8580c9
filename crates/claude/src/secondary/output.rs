//! Writing a reply in Anthropic's form, whatever it came as.
//!
//! Text is passed on as it arrives. Calls are held until the reply is whole, since providers
//! interleave their pieces, and since a client runs a call as soon as its block has ended.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;

use client::overflow::ReplyKey;
use serde_json::{Value, json};
use wire::json::{self, Object};

use super::Sent;
use super::members::Members;
use super::original::{Original, OriginalCall};
use super::prompt::MAX_ID_BYTES;
use crate::api::message::text_block;

pub struct Output {
    pub usage: Usage,
    pub calls: Vec<Call>,
    /// Reasoning that came as blocks of content.
    pub thinking_blocks: Vec<String>,
    /// The members of the message that the provider wants back, such as its reasoning.
    pub members: Members,
    sent: Sent,
    nonce: u64,
    text: String,
    /// How much of `text` the client has, or is never to get.
    passed: usize,
    /// Where the text block starts in `text`, once it is open.
    block_start: Option<usize>,
    stop: Option<(&'static str, Option<String>)>,
    /// What is ready for the client.
    pub(super) ready: String,
    pub(super) originals: Vec<(ReplyKey, String)>,
    pub(super) finished: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

#[derive(Default)]
pub struct Call {
    /// The id that the client gets for this call.
    id: String,
    given_id: String,
    pub members: Members,
    pub name: String,
    pub arguments: String,
    /// The input of a call that came whole, and not in pieces.
    pub whole_input: Option<String>,
}

impl Output {
    pub(super) fn new(mut sent: Sent) -> Self {
        let mut output = Self {
            usage: Usage::default(),
            calls: Vec::new(),
            thinking_blocks: Vec::new(),
            members: Members::default(),
            originals: std::mem::take(&mut sent.reduced),
            sent,
            nonce: RandomState::new().hash_one(()),
            text: String::new(),
            passed: 0,
            block_start: None,
            stop: None,
            ready: String::new(),
            finished: false,
        };
        // The real counts come last, and an estimate here would be taken for the context's size.
        let message = output.message(json!({ "input_tokens": 0, "output_tokens": 0 }));
        output.event("message_start", &format!(r#","message":{message}"#));
        output
    }

    pub fn say(&mut self, text: &str) {
        self.text += text;
        if self.block_start.is_some() || self.open_text(text.len()) {
            let text = json::quote(&self.text[self.passed..]);
            if std::mem::replace(&mut self.passed, self.text.len()) < self.text.len() {
                let delta = format!(r#","index":0,"delta":{{"type":"text_delta","text":{text}}}"#);
                self.event("content_block_delta", &delta);
            }
        }
    }

    /// Ids that Anthropic would refuse, or that a provider repeats in every reply, are replaced.
    pub fn begin_call(&mut self, given: &str) -> &mut Call {
        let allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let plain: String = given.chars().filter(allowed).collect();
        let genuine = plain == given
            && given.starts_with("toolu_")
            && (24..=MAX_ID_BYTES).contains(&given.len());
        let unique = self.nonce.wrapping_add(self.calls.len() as u64);
        let id = match genuine && self.calls.iter().all(|call| call.id != given) {
            true => plain,
            false => format!("toolu_{unique:016x}_{}", &plain[plain.len().saturating_sub(17)..]),
        };
        self.calls.push_mut(Call { id, given_id: given.into(), ..Call::default() })
    }

    /// Takes either protocol's name for the reason.
    pub fn stop(&mut self, reason: &str, sequence: Option<&str>) {
        let reason = match reason {
            "length" | "max_tokens" | "model_length" => "max_tokens",
            "content_filter" | "refusal" => "refusal",
            "model_context_window_exceeded" => "model_context_window_exceeded",
            _ if sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        self.stop = Some((reason, sequence.map(str::to_owned)));
    }

    pub fn has_stopped(&self) -> bool {
        self.stop.is_some()
    }

    pub fn finish(&mut self) {
        if std::mem::replace(&mut self.finished, true) {
            return;
        }
        let (reason, sequence) = self.stop.take().unwrap_or(("end_turn", None));
        let whole = matches!(reason, "end_turn" | "stop_sequence");
        let usage = self.final_usage();
        // Text that was held back because it might be the start of a tag is now known not to be.
        self.say("");
        let said = self.block_start.map_or("", |start| &self.text[start..]).to_owned();
        let mut content: Vec<String> = self.block_start.iter().map(|_| text_block(&said)).collect();
        if self.block_start.is_some() {
            self.event("content_block_stop", r#","index":0"#);
        }
        let (mut first_call, mut calls) = (None, Vec::new());
        for call in std::mem::take(&mut self.calls) {
            let Some(input) = call.input(whole) else { continue };
            content.push(self.write_call(&call, &input, content.len()));
            first_call.get_or_insert_with(|| call.id.clone());
            calls.extend(call.into_original(&calls));
        }
        let reason = if whole && first_call.is_some() { "tool_use" } else { reason };
        let sequence = sequence.filter(|_| reason == "stop_sequence");

        let (members, blocks) = (self.members.clone(), std::mem::take(&mut self.thinking_blocks));
        self.sent.reasons.fetch_or(!(members.is_empty() && blocks.is_empty()), Relaxed);
        let original = Original { members, blocks, calls };
        if !original.is_empty() {
            let key = first_call.map_or_else(|| ReplyKey::Text(said.trim().into()), ReplyKey::Call);
            self.originals.push((key, original.to_json()));
        }
        if self.sent.streams {
            let delta = json!({ "stop_reason": reason, "stop_sequence": sequence });
            self.event("message_delta", &format!(r#","delta":{delta},"usage":{usage}"#));
            return self.event("message_stop", "");
        }
        let mut message = self.message(usage);
        (message["stop_reason"], message["stop_sequence"]) = (reason.into(), sequence.into());
        let (message, content) = (message.to_string(), json::array(content));
        self.ready =
            Object::parse(&message).unwrap_or_default().with("content", &content).to_string();
    }

    /// Opens the text block once there is more than white space, which Anthropic refuses, and more
    /// than reasoning in tags, which some servers leave in the text.
    fn open_text(&mut self, added: usize) -> bool {
        if self.passed == 0 && self.text.trim_start().starts_with(THINK_OPEN) {
            let from = self
                .text
                .floor_char_boundary(self.text.len().saturating_sub(added + THINK_CLOSE.len()));
            let Some(end) = self.text[from..].find(THINK_CLOSE) else { return false };
            self.passed = from + end + THINK_CLOSE.len();
        }
        let rest = self.text[self.passed..].trim_start();
        if rest.is_empty() || (THINK_OPEN.starts_with(rest) && !self.finished) {
            return false;
        }
        self.passed = self.text.len() - rest.len();
        self.block_start = Some(self.passed);
        self.event(
            "content_block_start",
            r#","index":0,"content_block":{"type":"text","text":""}"#,
        );
        true
    }

    /// Returns the call's block.
    fn write_call(&mut self, call: &Call, input: &str, index: usize) -> String {
        let alias = self.sent.aliases.iter().find(|(short, _)| *short == call.name);
        let name = json::quote(alias.map_or(&call.name, |(_, real)| real));
        let block = |input| {
            format!(r#"{{"type":"tool_use","id":"{}","name":{name},"input":{input}}}"#, call.id)
        };
        let delta = json!({ "type": "input_json_delta", "partial_json": input });
        self.event(
            "content_block_start",
            &format!(r#","index":{index},"content_block":{}"#, block("{}")),
        );
        self.event("content_block_delta", &format!(r#","index":{index},"delta":{delta}"#));
        self.event("content_block_stop", &format!(r#","index":{index}"#));
        block(input)
    }

    /// The reply's usage. It is estimated if the provider gives none, since the daily cap and
    /// summaries depend on it.
    fn final_usage(&self) -> Value {
        let Usage { input, cache_read, cache_write, output } = self.usage;
        let calls = self.calls.iter().map(|call| call.arguments.len());
        let reasoning = REASONING_FIELDS.iter().filter_map(|name| self.members.get(name));
        let reasoning = reasoning.map(str::len).chain(self.thinking_blocks.iter().map(String::len));
        let written = self.text.len() + calls.chain(reasoning).sum::<usize>();
        json!({
            "input_tokens": if input + cache_read + cache_write == 0 { self.sent.tokens } else { input },
            "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_write,
            "cache_creation": { "ephemeral_5m_input_tokens": cache_write, "ephemeral_1h_input_tokens": 0 },
            "output_tokens": if output == 0 { written.div_ceil(4) as u64 } else { output },
        })
    }

    fn message(&self, usage: Value) -> Value {
        json!({
            "id": format!("msg_overflow_{:016x}", self.nonce), "type": "message", "role": "assistant",
            "model": self.sent.model, "content": [], "stop_reason": null, "stop_sequence": null,
            "usage": usage,
        })
    }

    /// `members` is JSON, each member after a comma.
    fn event(&mut self, kind: &str, members: &str) {
        if self.sent.streams {
            self.ready.extend([
                "event: ",
                kind,
                "\ndata: {\"type\":\"",
                kind,
                "\"",
                members,
                "}\n\n",
            ]);
        }
    }
}

impl Call {
    /// Returns `None` if the client keeps everything about this call. `earlier` has the originals
    /// of the same reply's earlier calls.
    fn into_original(self, earlier: &[OriginalCall]) -> Option<OriginalCall> {
        let Self { id: client_id, given_id, members, .. } = self;
        let is_repeated = earlier.iter().any(|call| call.id.as_ref() == Some(&given_id));
        let id = Some(given_id).filter(|id| !id.is_empty() && *id != client_id && !is_repeated);
        (id.is_some() || !members.is_empty()).then_some(OriginalCall { client_id, id, members })
    }

    /// `None` for a call that has no name, or was cut off with its reply.
    fn input(&self, reply_is_whole: bool) -> Option<String> {
        let arguments = match self.arguments.trim() {
            "" if !reply_is_whole => return None,
            "" => self.whole_input.as_deref().unwrap_or("{}"),
            arguments => arguments,
        };
        // Some models encode the arguments as JSON twice.
        let arguments = json::text(arguments)
            .filter(|_| arguments.starts_with('"'))
            .unwrap_or(arguments.into());
        match Object::parse(&arguments) {
            _ if self.name.trim().is_empty() => None,
            Some(_) => Some(arguments.into_owned()),
            // The client answers that this does not fit the tool, and the model tries again.
            None => reply_is_whole.then(|| json!({ "invalid_json": arguments }).to_string()),
        }
    }
}

/// The names under which Chat Completions servers send reasoning as text.
pub const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
const THINK_OPEN: &str = "<think>";
const THINK_CLOSE: &str = "</think>";
