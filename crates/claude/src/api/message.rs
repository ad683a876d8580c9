//! One message and its blocks: reading them, and the few edits that the gateway makes.

use std::borrow::Cow;

pub use conversation::Role;
use conversation::{JsonString, Part};
use wire::json::{self, Object};

pub struct Message<'a> {
    pub role: Role,
    pub blocks: Vec<Block<'a>>,
    pub fields: Object<'a>,
}

impl<'a> Message<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        let fields = Object::parse(json)?;
        let role = match &*fields.text("role")? {
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "system" => Role::System,
            _ => return None,
        };
        Some(Self { role, blocks: Block::list(fields.get("content")?)?, fields })
    }

    /// This message with other blocks, which are JSON already.
    pub fn with_blocks(&self, blocks: impl IntoIterator<Item = impl ToString>) -> String {
        self.fields.clone().with("content", &json::array(blocks)).to_string()
    }

    pub fn has_thinking(&self) -> bool {
        self.blocks.iter().any(Block::is_thinking)
    }

    /// Whether the message calls a tool that runs on the server, and lacks that call's result.
    pub fn awaits_server_tool(&self) -> bool {
        let is_answered =
            |id| self.blocks.iter().any(|block| block.fields.get("tool_use_id") == id);
        let mut calls = self.blocks.iter().filter(|block| block.kind.ends_with("_tool_use"));
        calls.any(|call| !is_answered(call.fields.get("id")))
    }

    pub fn without_thinking(&self) -> String {
        let mut kept = self.blocks.iter().filter(|block| !block.is_thinking()).peekable();
        match kept.peek() {
            Some(_) => self.with_blocks(kept.map(|block| &block.fields)),
            // Dropping the message could leave a system message with no reply after it.
            None => self.with_blocks([text_block("[no reply]")]),
        }
    }

    /// This message with a cache marker on its last block. `None` if no block can take one.
    pub fn with_marker(&self, marker: &str) -> Option<String> {
        let last = self.blocks.iter().rposition(|block| !block.is_thinking())?;
        let mut blocks: Vec<Object> =
            self.blocks.iter().map(|block| block.fields.clone()).collect();
        blocks[last] = blocks[last].clone().with("cache_control", marker);
        Some(self.with_blocks(blocks))
    }
}

pub struct Block<'a> {
    pub kind: Cow<'a, str>,
    pub fields: Object<'a>,
}

impl<'a> Block<'a> {
    /// The blocks of a `content` or `system` value. A plain string is one text block.
    pub fn list(json: &'a str) -> Option<Vec<Self>> {
        let objects = match json.starts_with('"') {
            true => vec![Object::default().with("type", "\"text\"").with("text", json)],
            false => json::objects(json)?,
        };
        objects
            .into_iter()
            .map(|fields| Some(Self { kind: fields.text("type")?, fields }))
            .collect()
    }

    pub fn text(&self) -> Option<Cow<'a, str>> {
        (self.kind == "text").then(|| self.fields.text("text"))?
    }

    /// Whether this is a text that starts with `phrase`. The text is not decoded, so the phrase must
    /// have no character that JSON escapes.
    pub fn opens_with(&self, phrase: &str) -> bool {
        let text = self.fields.get("text").and_then(|json| json.strip_prefix('"'));
        self.kind == "text" && text.is_some_and(|text| text.starts_with(phrase))
    }

    /// The blocks inside a tool result.
    pub fn results(&self) -> Vec<Self> {
        let content = self.fields.get("content").filter(|_| self.kind == "tool_result");
        content.and_then(Self::list).unwrap_or_default()
    }

    /// Describes the block in terms that hold for any API.
    pub fn part(&self) -> Part<'a> {
        if self.kind != "tool_result" {
            return self.leaf();
        }
        Part::Result {
            id: self.string("tool_use_id"),
            failed: self.is_error(),
            parts: self.results().iter().map(Self::leaf).collect(),
        }
    }

    /// A result inside a result is not looked into, which bounds the depth.
    fn leaf(&self) -> Part<'a> {
        let json = |name| self.fields.get(name).unwrap_or_default();
        match &*self.kind {
            "text" => Part::Text(self.string("text")),
            "thinking" => Part::Thinking(self.string("thinking")),
            "redacted_thinking" => Part::Thinking(JsonString::default()),
            "tool_use" => Part::Call {
                id: self.string("id"),
                tool: self.string("name"),
                input: json("input"),
            },
            "image" => Part::Image { source: json("source") },
            "document" => {
                let source = self.fields.object("source").unwrap_or_default();
                let is_text = source.text("type").is_some_and(|kind| kind == "text");
                let text = is_text.then(|| JsonString(source.get("data").unwrap_or_default()));
                Part::Document { source: json("source"), text }
            }
            _ => Part::Other(self.fields.clone().without("cache_control")),
        }
    }

    fn string(&self, name: &str) -> JsonString<'a> {
        JsonString(self.fields.get(name).unwrap_or_default())
    }

    pub fn marker(&self) -> Option<&'a str> {
        self.fields.get("cache_control").filter(|marker| *marker != "null")
    }

    pub fn is_thinking(&self) -> bool {
        matches!(&*self.kind, "thinking" | "redacted_thinking")
    }

    /// Whether a tool's result is an error.
    pub fn is_error(&self) -> bool {
        self.fields.get("is_error") == Some("true")
    }

    pub fn is_media(&self) -> bool {
        matches!(&*self.kind, "image" | "document")
    }
}

pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, json::quote(text))
}

/// A message of blocks that are JSON already.
pub fn message(role: Role, blocks: impl IntoIterator<Item = impl ToString>) -> String {
    format!(r#"{{"role":"{}","content":{}}}"#, role.name(), json::array(blocks))
}
