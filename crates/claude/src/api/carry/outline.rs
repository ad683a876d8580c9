//! What gathering needs of a tool loop's messages, noted when each is first read. A swap gathers
//! from the whole history while its request waits, and this spares it parsing nearly all of that.

use std::ops::Range;

use memchr::memmem;

use crate::api::message::{Block, Message, Role};

pub(crate) enum Outline {
    /// A reply.
    Calls(Vec<Call>),
    /// The ids of results that are no errors, and hold nothing but the tools' output.
    PlainResults(Vec<String>),
    /// It has to be read.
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
        let blocks = message.blocks.iter();
        if message.role == Role::Assistant {
            let calls = blocks.filter(|block| block.kind == "tool_use").map(|call| {
                let input = call.fields.get("input").unwrap_or(&json[..0]);
                let start = input.as_ptr().addr() - json.as_ptr().addr();
                Call {
                    id: text(call, "id"),
                    tool: text(call, "name"),
                    input: start..start + input.len(),
                }
            });
            return Self::Calls(calls.collect());
        }
        let succeeded = |block: &Block| block.kind == "tool_result" && !block.is_error();
        let mentions = |word: &str| memmem::find(json.as_bytes(), word.as_bytes()).is_some();
        let plain = message.role == Role::User
            && blocks.clone().all(succeeded)
            && !mentions("system-reminder")
            && !mentions("tool_reference");
        match plain {
            true => Self::PlainResults(blocks.map(|block| text(block, "tool_use_id")).collect()),
            false => Self::Other,
        }
    }
}
