//! What a message says, apart from all that the client rewrites in old messages: cache markers,
//! string or block form, thinking, reminders, system messages and dropped media.

use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wire::message::{Block, Message, Role};
use xxhash_rust::xxh3::xxh3_64;

use crate::carry::Outline;
use crate::{BYTES_PER_TOKEN, phrases};

/// The first half of a BLAKE3 hash: tool output is not trusted, so collisions must be hard to make.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let mut digest = Self::default();
        hasher.finalize_xof().fill(&mut digest.0);
        digest
    }

    pub fn then(self, next: Self) -> Self {
        Self::of(&[&self.0, &next.0])
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", u128::from_be_bytes(self.0) >> 80)
    }
}

/// Identifies a reply, alike from its stream and from the client's copy, whose tool inputs and
/// white space may have been tidied.
pub fn reply_fingerprint(first_tool_id: Option<&str>, text: &str) -> Digest {
    match first_tool_id {
        Some(id) => Digest::of(&[b"call", id.as_bytes()]),
        None => Digest::of(&[b"text", text.split_whitespace().collect::<String>().as_bytes()]),
    }
}

/// All that later requests need to know of a message, so that it is parsed once.
pub(crate) struct Facts {
    pub role: Role,
    /// One for each block that counts, so that merging two messages changes nothing.
    pub blocks: Vec<Digest>,
    /// For an assistant's message.
    pub print: Option<Digest>,
    pub media: Vec<u64>,
    pub markers: Vec<String>,
    /// About how many bytes of text take as many tokens as the message.
    pub weight: u64,
    pub has_thinking: bool,
    pub outline: Outline,
    pub without_thinking: OnceLock<Bytes>,
}

impl Facts {
    pub fn of(json: &str) -> Option<Self> {
        let message = Message::parse(json)?;
        let mut facts = Self {
            role: message.role,
            blocks: Vec::new(),
            print: None,
            media: Vec::new(),
            markers: message.blocks.iter().filter_map(Block::marker).map(str::to_owned).collect(),
            weight: json.len() as u64,
            has_thinking: message.has_thinking(),
            outline: Outline::of(json, &message),
            without_thinking: OnceLock::new(),
        };
        if message.role != Role::System {
            message.blocks.iter().for_each(|block| facts.add(block, true));
        }
        if let Outline::Calls(calls) = &facts.outline {
            let texts = message.blocks.iter().filter(|_| calls.is_empty()).filter_map(Block::text);
            let id = calls.first().map(|call| &*call.id);
            facts.print = Some(reply_fingerprint(id, &texts.collect::<String>()));
        }
        Some(facts)
    }

    fn add(&mut self, block: &Block, outermost: bool) {
        let field = |name| block.fields.text(name).unwrap_or_default();
        match &*block.kind {
            _ if block.is_thinking() => {}
            _ if block.is_media() => {
                let source = block.fields.get("source").unwrap_or_default();
                self.media.push(xxh3_64(source.as_bytes()));
                // An image is scaled to a bounded size. A document's tokens grow with its pages.
                let tokens =
                    if block.kind == "image" { 1_600 } else { 1_600.max(source.len() as u64 / 40) };
                self.weight = self.weight - source.len() as u64 + tokens * BYTES_PER_TOKEN;
            }
            "text" => {
                let text = field("text");
                let mut parts = phrases::split_reminders(&text).filter(|(reminder, _)| !reminder);
                // The client wraps a mid-turn message as a reminder for some models only.
                parts.try_for_each(|(_, part)| {
                    let placeholder = phrases::opens_with(part, &phrases::MEDIA_PLACEHOLDERS)
                        && part.ends_with(']')
                        && part.len() < 1_000;
                    let injected = placeholder || part.starts_with(phrases::MID_TURN);
                    (!injected).then(|| self.push(&[b"text", part.as_bytes()]))
                });
            }
            "tool_use" => {
                let input = sorted(block.fields.get("input").unwrap_or_default());
                self.push(&[
                    b"call",
                    field("id").as_bytes(),
                    field("name").as_bytes(),
                    input.as_bytes(),
                ]);
            }
            "tool_result" if outermost => {
                let failed = block.is_error();
                self.push(&[b"result", field("tool_use_id").as_bytes(), &[failed.into()]]);
                block.results().iter().for_each(|inner| self.add(inner, false));
            }
            _ => {
                let json = sorted(&block.fields.clone().without("cache_control").to_string());
                self.push(&[b"other", json.as_bytes()]);
            }
        }
    }

    fn push(&mut self, parts: &[&[u8]]) {
        self.blocks.push(Digest::of(&[&[self.role.name().as_bytes()], parts].concat()));
    }
}

/// The JSON with its keys in order, or as it stands if only a raw parser takes it.
fn sorted(json: &str) -> String {
    serde_json::from_str::<serde_json::Value>(json).map_or_else(
        |_| json.to_owned(),
        |mut value| {
            value.sort_all_objects();
            value.to_string()
        },
    )
}
