//! Content blocks.

use serde_json::{Value, json};

use super::fields::{only, string, tokens};
use super::{CLIENT_INSTRUCTION, Marker, Tool};
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::seal::{self, CompactionSeal, ThinkingSeal};
use crate::secondary::ids::random_part;
use crate::{ApiError, Chain};

#[derive(Clone, Debug)]
pub struct Block {
    pub content: Content,
    pub tokens: u64,
    /// Blind to cache markers, key order, and string or block form.
    pub(crate) digest: Digest,
    /// What stays the same when a client trims or pads it: a call's id, or the trimmed text.
    pub(crate) identity: Digest,
    pub(crate) marker: Option<Marker>,
    pub(crate) images: usize,
    pub(crate) cites: bool,
    /// The history that it stands for, if it holds one of the simulator's summaries.
    pub(crate) covers: Option<Chain>,
    pub(crate) seal: Option<Seal>,
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    /// What a Codex agent asks of another.
    Task(String),
    Thinking,
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
        references: Vec<String>,
    },
    /// An image or a document.
    Media,
    /// The summary in a signed block.
    Compaction(String),
    /// `inline` when it brings its own definition.
    ToolAddition {
        name: String,
        inline: bool,
    },
    ToolRemoval {
        name: String,
    },
    /// The call or the result of a tool that runs on the server.
    Server {
        /// That of the call.
        id: String,
        is_result: bool,
    },
}

/// A signature that verified. Absent from thinking and compaction blocks that are forged.
#[derive(Clone, Debug)]
pub(crate) enum Seal {
    Thinking(ThinkingSeal),
    /// With the digests of the content and the tool changes that came back.
    Compaction(Box<CompactionSeal>, Digest, Digest),
}

impl Block {
    /// The text, if it looks like something that a user typed, and not like what a program added.
    pub fn typed(&self) -> Option<&str> {
        let text = self.text()?.trim();
        let added = text.starts_with(['<', '['])
            || CLIENT_OPENINGS.iter().any(|opening| text.starts_with(opening))
            || self.covers.is_some();
        (!added).then_some(text)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn task(&self) -> Option<&str> {
        match &self.content {
            Content::Task(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it is a tool call that the gateway made up, or its result.
    pub fn is_synthetic(&self) -> bool {
        matches!(&self.content, Content::ToolUse { id, .. } | Content::ToolResult { id, .. }
            if id.starts_with("toolu_pauseless_"))
    }

    pub(crate) fn is_thinking(&self) -> bool {
        matches!(self.content, Content::Thinking)
    }

    /// The tools that it brings into the model's view.
    pub(crate) fn loads(&self) -> &[String] {
        match &self.content {
            Content::ToolResult { references, .. } => references,
            Content::ToolAddition { name, inline: false } => std::slice::from_ref(name),
            _ => &[],
        }
    }

    /// Parses a `content` or `system` value, which is a string or a list of blocks.
    pub(crate) fn parse_all(content: Value) -> Checked<Vec<Self>> {
        let blocks = as_blocks(content)?.into_iter().enumerate();
        blocks.map(|(i, block)| Self::parse(block).map_err(|error| error.at(i))).collect()
    }

    pub(crate) fn parse(mut value: Value) -> Checked<Self> {
        let kind = string(&value, "type")?;
        let mut block = Self {
            content: Content::Media,
            tokens: 0,
            digest: Digest::default(),
            identity: Digest::default(),
            marker: Marker::take(&mut value)?,
            images: 0,
            cites: value["citations"]["enabled"] == true,
            covers: None,
            seal: None,
        };
        block.content = block.read(&kind, &mut value).map_err(|error| error.at(&kind))?;
        block.digest = block.digest.then(Digest::of_json(value));
        Ok(block)
    }

    fn read(&mut self, kind: &str, value: &mut Value) -> Checked<Content> {
        Ok(match kind {
            "text" => {
                only(value, &["text", "citations"])?;
                let text = string(value, "text")?;
                require!(!text.is_empty(), "text: text content blocks must be non-empty");
                require!(
                    !text.trim().is_empty(),
                    "text: text content blocks must contain non-whitespace text"
                );
                self.tokens = tokens(&text);
                self.identity = Digest::of(text.trim());
                self.covers = Chain::quoted_in(&text);
                Content::Text(text)
            }
            "thinking" | "redacted_thinking" => self.read_thinking(kind, value)?,
            "tool_use" => {
                only(value, &["id", "name", "input", "caller"])?;
                let (id, name) = (call_id(value, "id")?, string(value, "name")?);
                let input = value["input"].clone();
                require!(input.is_object(), "input: Input should be a valid dictionary");
                self.tokens = tokens(&name) + tokens(&input.to_string());
                self.identity = Digest::of(random_part(&id));
                Content::ToolUse { id, name, input }
            }
            "tool_result" => self.read_result(value)?,
            "image" | "document" => {
                only(value, &["source", "title", "context", "citations", "transformations"])?;
                require!(value["source"].is_object(), "source: Field required");
                self.images = usize::from(kind == "image");
                self.tokens = if kind == "image" { IMAGE_TOKENS } else { DOCUMENT_TOKENS };
                Content::Media
            }
            "compaction" => {
                only(value, &["content", "signature", "encrypted_content", "tool_changes"])?;
                let summary = value["content"].as_str().unwrap_or_default();
                let (content, changes) = compaction_digests(value);
                self.tokens = tokens(summary);
                self.covers = Chain::quoted_in(summary);
                self.seal = (value["signature"].as_str().and_then(seal::open))
                    .map(|seal| Seal::Compaction(seal, content, changes));
                Content::Compaction(summary.into())
            }
            "tool_addition" | "tool_removal" => {
                only(value, &["tool"])?;
                let tool = &value["tool"];
                let inline = tool.get("definition").cloned().map(Tool::parse).transpose()?;
                self.tokens = inline.as_ref().map_or(1, |tool| tool.tokens);
                let name = string(tool.get("definition").unwrap_or(tool), "name")?;
                match kind {
                    "tool_addition" => Content::ToolAddition { name, inline: inline.is_some() },
                    _ => Content::ToolRemoval { name },
                }
            }
            _ => {
                let is_result = kind.ends_with("_tool_result");
                require!(
                    is_result || kind.ends_with("_tool_use") || kind == "search_result",
                    "type: Input tag '{kind}' does not match any of the expected tags"
                );
                self.tokens = tokens(&value.to_string());
                let id = value[if is_result { "tool_use_id" } else { "id" }].as_str();
                Content::Server { id: id.unwrap_or_default().into(), is_result }
            }
        })
    }

    fn read_thinking(&mut self, kind: &str, value: &Value) -> Checked<Content> {
        if self.marker.is_some() {
            return Err(ApiError::extra_input("cache_control"));
        }
        let (text, signature) = if kind == "thinking" {
            only(value, &["thinking", "signature"])?;
            (string(value, "thinking")?, string(value, "signature")?)
        } else {
            only(value, &["data"])?;
            (String::new(), string(value, "data")?)
        };
        self.tokens = tokens(&text);
        self.seal = seal::open(&signature)
            .filter(|seal: &ThinkingSeal| seal.text == Digest::of(&text))
            .map(Seal::Thinking);
        Ok(Content::Thinking)
    }

    fn read_result(&mut self, value: &mut Value) -> Checked<Content> {
        only(value, &["tool_use_id", "content", "is_error"])?;
        let id = call_id(value, "tool_use_id")?;
        let is_error = value["is_error"] == true;
        value["is_error"] = is_error.into();
        let parts = match value["content"].take() {
            Value::Null => Vec::new(),
            // Unlike a text block, a plain string may be blank.
            Value::String(text) if text.trim().is_empty() => Vec::new(),
            content => as_blocks(content)?,
        };
        let (mut text, mut references) = (String::new(), Vec::new());
        for (i, mut part) in parts.into_iter().enumerate() {
            if part["type"] == "tool_reference" {
                self.marker = Marker::take(&mut part)?.or(self.marker);
                only(&part, &["tool_name"])?;
                references.push(string(&part, "tool_name")?);
                self.digest = self.digest.then(Digest::of_json(part));
                continue;
            }
            let part = Self::parse(part).map_err(|error| error.at(format!("content.{i}")))?;
            require!(
                matches!(part.content, Content::Text(_) | Content::Media | Content::Server { .. }),
                "content.{i}: this block type is not allowed in a tool result"
            );
            text.push_str(part.text().unwrap_or_default());
            self.tokens += part.tokens;
            self.images += part.images;
            self.marker = self.marker.or(part.marker);
            self.digest = self.digest.then(part.digest);
        }
        self.tokens += 1;
        self.identity = Digest::of(random_part(&id)).then(Digest::default());
        Ok(Content::ToolResult { id, text, is_error, references })
    }
}

/// The digests of a compaction block's content, and of its tool changes.
pub(crate) fn compaction_digests(block: &Value) -> (Digest, Digest) {
    let content = json!([block["content"], block["encrypted_content"]]);
    (Digest::of_json(content), Digest::of_json(block["tool_changes"].clone()))
}

fn as_blocks(content: Value) -> Checked<Vec<Value>> {
    match content {
        Value::String(text) => Ok(vec![json!({"type": "text", "text": text})]),
        Value::Array(blocks) => Ok(blocks),
        _ => Err(ApiError::invalid("content: Input should be a valid list")),
    }
}

fn call_id(value: &Value, field: &str) -> Checked<String> {
    let id = string(value, field)?;
    require!(
        !id.is_empty() && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)),
        "{field}: String should match pattern '^[a-zA-Z0-9_-]+$'"
    );
    Ok(id)
}

/// How the texts start that the client adds to a user message without a tag.
const CLIENT_OPENINGS: [&str; 4] =
    [CLIENT_INSTRUCTION, "Tool loaded.", "Base directory for this skill:", "Skill /"];

pub(crate) const IMAGE_TOKENS: u64 = 1500;
const DOCUMENT_TOKENS: u64 = 3000;
