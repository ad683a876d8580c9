//! A message as digests: its dialogue and its attachments. Both are blind to what the client
//! rewrites in old messages: cache markers, string or block form, thinking and dropped media.

use std::sync::OnceLock;

use conversation::{Attachments, BYTES_PER_TOKEN, Digest, Item};
use xxhash_rust::xxh3::xxh3_64;

use super::attachments::{AttachText, MAX_PLACEHOLDER_BYTES, is_media_placeholder};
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
    /// One for each block that counts, so that merging two messages changes nothing.
    pub blocks: Vec<Digest>,
    pub attachments: Attachments,
    /// For an assistant's message.
    pub print: Option<Digest>,
    pub media: Vec<u64>,
    pub markers: Vec<String>,
    /// About how many bytes of text take as many tokens as the message.
    pub weight: u64,
    pub has_thinking: bool,
    pub outline: Outline,
}

impl Facts {
    pub fn of(json: &str) -> Option<Self> {
        let message = Message::parse(json)?;
        let mut facts = Self {
            role: message.role,
            blocks: Vec::new(),
            attachments: Attachments::default(),
            print: None,
            media: Vec::new(),
            markers: message.blocks.iter().filter_map(Block::marker).map(str::to_owned).collect(),
            weight: json.len() as u64,
            has_thinking: message.has_thinking(),
            outline: Outline::of(json, &message),
        };
        let last_result = message.blocks.iter().rposition(|block| block.kind == "tool_result");
        for (index, block) in message.blocks.iter().enumerate() {
            if message.role == Role::System {
                facts.attachments.add_text(&block.text().unwrap_or_default());
                continue;
            }
            let follows_result = last_result.is_some_and(|last| last < index);
            facts.add(
                block,
                Position::Message { follows_result, last_result: last_result == Some(index) },
            );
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
            attachments: self.attachments,
            fingerprint: self.print,
            media: self.media,
            weight: self.weight,
            has_thinking: self.has_thinking,
            without_thinking: OnceLock::new(),
            detail: Detail { markers: self.markers, outline: self.outline },
        }
    }

    fn add(&mut self, block: &Block, position: Position) {
        let field = |name| block.fields.text(name).unwrap_or_default();
        match (&*block.kind, position) {
            _ if block.is_thinking() => {}
            _ if block.is_media() => self.add_media(block),
            ("text", _) => self.add_text(&field("text"), position),
            ("tool_use", _) => {
                let input = sorted(block.fields.get("input").unwrap_or_default());
                self.push(&[
                    b"call",
                    field("id").as_bytes(),
                    field("name").as_bytes(),
                    input.as_bytes(),
                ]);
            }
            ("tool_result", Position::Message { last_result, .. }) => {
                let failed = block.is_error();
                self.push(&[b"result", field("tool_use_id").as_bytes(), &[failed.into()]]);
                block
                    .results()
                    .iter()
                    .for_each(|inner| self.add(inner, Position::Result { last: last_result }));
            }
            _ => {
                let json = sorted(&block.fields.clone().without("cache_control").to_string());
                self.push(&[b"other", json.as_bytes()]);
            }
        }
    }

    fn add_media(&mut self, block: &Block) {
        let source = block.fields.get("source").unwrap_or_default();
        self.media.push(xxh3_64(source.as_bytes()));
        // An image is scaled to a bounded size. A document's tokens grow with its pages.
        let mut tokens = 1_600;
        if block.kind == "document" {
            tokens = tokens.max(source.len() as u64 / 40);
            // The archive keeps a plain-text document, so its keys must cover it.
            let source = block.fields.object("source").unwrap_or_default();
            if source.text("type").is_some_and(|kind| kind == "text") {
                self.attachments.add_in_place(None, &source.text("data").unwrap_or_default());
            }
        }
        self.weight = self.weight - source.len() as u64 + tokens * BYTES_PER_TOKEN;
    }

    fn add_text(&mut self, text: &str, position: Position) {
        let parts: Vec<_> = phrases::split_reminders(text).collect();
        // From this part on, a reminder may be one that stands elsewhere for another model.
        let movable_from = match position {
            _ if self.role == Role::Assistant => parts.len(),
            Position::Message { .. } => 0,
            Position::Result { last: false } => parts.len(),
            Position::Result { last: true } => {
                parts.iter().rposition(|(reminder, _)| !reminder).map_or(0, |last| last + 1)
            }
        };
        let mut injected = false;
        for (index, (reminder, part)) in parts.into_iter().enumerate() {
            injected |= !reminder && is_injected(part);
            if !reminder && !injected {
                if part == phrases::TOOL_LOADED
                    && matches!(position, Position::Message { follows_result: true, .. })
                {
                    self.attachments.filler = Some(self.blocks.len());
                }
                self.push(&[b"text", part.as_bytes()]);
            } else if is_media_placeholder(part) {
                self.attachments.dropped_media = true;
            } else if index >= movable_from {
                self.attachments.add_text(part);
            } else {
                self.attachments.add_in_place(self.blocks.last(), part);
            }
        }
    }

    fn push(&mut self, parts: &[&[u8]]) {
        self.blocks.push(Digest::of(&[&[self.role.name().as_bytes()], parts].concat()));
    }
}

/// Where a block stands.
#[derive(Clone, Copy)]
enum Position {
    /// Directly in the message. `last_result` if it is the message's last tool result.
    Message { follows_result: bool, last_result: bool },
    /// In a tool result. The client may append its own reminders to the `last` one.
    Result { last: bool },
}

/// Whether text outside reminder tags is no part of the dialogue, nor is what follows it in its
/// block. The client wraps a mid-turn message as a reminder for some models only.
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
