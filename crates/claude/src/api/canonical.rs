//! A message as digests: its dialogue and its attachments. Both are blind to what the client
//! rewrites in old messages: cache markers, string or block form, thinking and dropped media.

use std::sync::OnceLock;

use conversation::{BYTES_PER_TOKEN, ContentDigests, Digest, Item, Part};
use xxhash_rust::xxh3::xxh3_64;

use super::attachments::{
    MAX_PLACEHOLDER_BYTES, attach, is_media_placeholder, split_off_reminders,
};
use super::carry::Outline;
use super::message::{Block, Message, Role};
use super::{Detail, phrases};

/// Identifies a reply, alike from its stream and from the client's copy, whose tool inputs and
/// white space may have been tidied.
pub fn reply_fingerprint(first_tool_id: Option<&str>, text: &str) -> Digest {
    match first_tool_id {
        Some(id) => Digest::of(&[b"call", id.as_bytes()]),
        None => Digest::of(&[b"text", text.split_whitespace().collect::<String>().as_bytes()]),
    }
}

/// An [`Item`] while its message is being read.
pub(crate) struct Facts {
    pub role: Role,
    /// A digest of each block that belongs to the dialogue, so that merging two messages changes
    /// nothing.
    pub blocks: Vec<Digest>,
    pub content: ContentDigests,
    /// The reply's fingerprint, if the message is the assistant's.
    pub print: Option<Digest>,
    pub media: Vec<u64>,
    pub markers: Vec<String>,
    /// About how many bytes of text take as many tokens as the message.
    pub weight: u64,
    pub has_thinking: bool,
    awaits_server_tool: bool,
    opens_with_summary: bool,
    pub outline: Outline,
}

impl Facts {
    pub fn of(json: &str) -> Option<Self> {
        let message = Message::parse(json)?;
        let mut facts = Self {
            role: message.role,
            blocks: Vec::new(),
            content: ContentDigests::default(),
            print: None,
            media: Vec::new(),
            markers: message.blocks.iter().filter_map(Block::marker).map(str::to_owned).collect(),
            weight: json.len() as u64,
            has_thinking: message.has_thinking(),
            awaits_server_tool: message.awaits_server_tool(),
            opens_with_summary: message
                .blocks
                .iter()
                .any(|block| block.opens_with(phrases::CONTINUED)),
            outline: Outline::of(json, &message),
        };
        let mut position = Position::Message;
        for block in &message.blocks {
            if message.role == Role::System {
                attach(&mut facts.content, &block.text().unwrap_or_default());
            } else {
                facts.add(&block.part(), position);
            }
            if block.kind == "tool_result" {
                position = Position::AfterResult;
            }
        }
        if let Outline::Reply { calls, .. } = &facts.outline {
            let texts = message.blocks.iter().filter(|_| calls.is_empty()).filter_map(Block::text);
            let id = calls.first().map(|call| &*call.id);
            facts.print = Some(reply_fingerprint(id, &texts.collect::<String>()));
        }
        Some(facts)
    }

    pub fn into_item(self) -> Item<Detail> {
        Item {
            role: self.role,
            blocks: self.blocks,
            content: self.content,
            fingerprint: self.print,
            media: self.media,
            weight: self.weight,
            has_thinking: self.has_thinking,
            awaits_server_tool: self.awaits_server_tool,
            ends_reply: false,
            is_client_summary: false,
            opens_with_summary: self.opens_with_summary,
            without_thinking: OnceLock::new(),
            detail: Detail { markers: self.markers, outline: self.outline },
        }
    }

    fn add(&mut self, part: &Part, position: Position) {
        match part {
            Part::Thinking(_) => {}
            Part::Text(text)
                if self.role == Role::Assistant || matches!(position, Position::InResult) =>
            {
                self.add_output(&text.decode())
            }
            Part::Text(text) => self.add_text(&text.decode(), position),
            Part::Call { id, tool, input } => {
                let (id, tool, input) = (id.decode(), tool.decode(), sorted(input));
                self.push(&[b"call", id.as_bytes(), tool.as_bytes(), input.as_bytes()]);
            }
            Part::Result { id, failed, parts } => {
                self.push(&[b"result", id.decode().as_bytes(), &[u8::from(*failed)]]);
                parts.iter().for_each(|inner| self.add(inner, Position::InResult));
            }
            Part::Image { source } => self.add_media(source, IMAGE_TOKENS),
            Part::Document { source, text } => {
                // A document's tokens grow with its pages, which are estimated from its size.
                self.add_media(source, IMAGE_TOKENS.max(source.len() as u64 / 40));
                // The archive keeps a plain-text document, so its keys must cover it.
                if let Some(text) = text {
                    self.content.ordered.push(Digest::of(&[b"document", text.decode().as_bytes()]));
                }
            }
            Part::Other(fields) => self.push(&[b"other", sorted(&fields.to_string()).as_bytes()]),
        }
    }

    fn add_media(&mut self, source: &str, tokens: u64) {
        self.media.push(xxh3_64(source.as_bytes()));
        self.weight = self.weight - source.len() as u64 + tokens * BYTES_PER_TOKEN;
    }

    /// Adds a text that stands directly in a user's message.
    fn add_text(&mut self, text: &str, position: Position) {
        for (in_dialogue, part) in split_dialogue(text) {
            if !in_dialogue {
                attach(&mut self.content, part);
            } else if position == Position::AfterResult && part == phrases::TOOL_LOADED {
                self.blocks.push(self.digest(&[b"text", part.as_bytes()]));
            } else {
                self.push(&[b"text", part.as_bytes()]);
            }
        }
    }

    /// Adds a text of a tool's or of the model's. All of it counts as content, whatever tags it
    /// holds, up to the reminders that the client may have appended.
    fn add_output(&mut self, text: &str) {
        let (own, appended) = split_off_reminders(text);
        let mut own_digest = None;
        for (_, part) in split_dialogue(text).filter(|(in_dialogue, _)| *in_dialogue) {
            let digest = self.digest(&[b"text", part.as_bytes()]);
            self.blocks.push(digest);
            // Most output has no tags, and is hashed once.
            if std::ptr::eq(part, own) {
                own_digest = Some(digest);
            }
        }
        if is_media_placeholder(own) {
            self.content.dropped_media = true;
        } else if !own.is_empty() {
            let digest = own_digest.unwrap_or_else(|| self.digest(&[b"text", own.as_bytes()]));
            self.content.fixed.push(digest);
        }
        appended.into_iter().for_each(|reminder| attach(&mut self.content, reminder));
    }

    /// Adds a block that the dialogue and the content have alike.
    fn push(&mut self, parts: &[&[u8]]) {
        let digest = self.digest(parts);
        self.blocks.push(digest);
        self.content.fixed.push(digest);
    }

    fn digest(&self, parts: &[&[u8]]) -> Digest {
        Digest::of(&[&[self.role.name().as_bytes()], parts].concat())
    }
}

/// Where a block stands.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Message,
    /// In the message, after a tool result.
    AfterResult,
    InResult,
}

/// The parts of a text: `(is part of the dialogue, text)`.
fn split_dialogue(text: &str) -> impl Iterator<Item = (bool, &str)> {
    phrases::split_reminders(text).scan(false, |injected, (reminder, part)| {
        *injected |= !reminder && is_injected(part);
        Some((!reminder && !*injected, part))
    })
}

/// Whether a text outside reminder tags was added by the client. Such a text and the rest of its
/// block are no part of the dialogue. The client wraps a mid-turn message in tags for some models
/// only.
fn is_injected(text: &str) -> bool {
    let placeholder = phrases::opens_with(text, &phrases::MEDIA_PLACEHOLDERS)
        && text.ends_with(']')
        && text.len() < MAX_PLACEHOLDER_BYTES;
    placeholder || text.starts_with(phrases::MID_TURN)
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

/// Every image counts as this many tokens, since the API scales images down to a bounded size.
const IMAGE_TOKENS: u64 = 1_600;
