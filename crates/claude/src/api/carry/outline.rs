//! What gathering needs of a tool loop's messages, noted when each is first read. A swap gathers
//! from the whole history while its request waits, and this spares it parsing nearly all of that.

use std::ops::Range;

use memchr::memmem;

use crate::api::message::{Block, Message, Role};
use crate::api::phrases;

pub(crate) enum Outline {
    Reply {
        calls: Vec<Call>,
        /// Where each text stands in the message's JSON.
        prose: Vec<Range<usize>>,
    },
    /// The ids of results that are no errors, and hold nothing but the tools' output.
    PlainResults(Vec<String>),
    /// The outline cannot describe this message, so gathering has to parse it.
    Other,
}

pub(crate) struct Call {
    pub id: String,
    pub tool: String,
    /// Where its input stands in the message's JSON.
    pub input: Range<usize>,
}

impl Outline {
    /// `message` was parsed from `json`.
    pub fn of(json: &str, message: &Message) -> Self {
        let text = |block: &Block, name| block.fields.text(name).unwrap_or_default().into_owned();
        let span = |block: &Block, name| {
            let value = block.fields.get(name).unwrap_or(&json[..0]);
            let start = value.as_ptr().addr() - json.as_ptr().addr();
            start..start + value.len()
        };
        let blocks = message.blocks.iter();
        if message.role == Role::Assistant {
            let calls = blocks.clone().filter(|block| block.kind == "tool_use").map(|call| Call {
                id: text(call, "id"),
                tool: text(call, "name"),
                input: span(call, "input"),
            });
            let prose = blocks.clone().filter(|block| block.kind == "text");
            return Self::Reply {
                calls: calls.collect(),
                prose: prose.map(|block| span(block, "text")).collect(),
            };
        }
        let is_plain = |block: &Block| {
            let output = &json.as_bytes()[span(block, "content")];
            let opening = &output[..output.len().min(MAX_JOB_OPENING_BYTES)];
            block.kind == "tool_result"
                && !block.is_error()
                && memmem::find(opening, phrases::BACKGROUND.as_bytes()).is_none()
        };
        // Older models get a count of tokens in every result.
        let has_reminder = || {
            memmem::find_iter(json.as_bytes(), "<system-reminder>")
                .any(|at| !json[at..].starts_with("<system-reminder>\\n<total_tokens>"))
        };
        if message.role == Role::User
            && blocks.clone().all(is_plain)
            && !has_reminder()
            && memmem::find(json.as_bytes(), b"tool_reference").is_none()
        {
            return Self::PlainResults(blocks.map(|block| text(block, "tool_use_id")).collect());
        }
        Self::Other
    }

    pub fn has_calls(&self) -> bool {
        matches!(self, Self::Reply { calls, .. } if !calls.is_empty())
    }
}

/// A result that starts a job in the background says so within this many bytes.
const MAX_JOB_OPENING_BYTES: usize = 160;
