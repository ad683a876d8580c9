//! A request, reduced to what any model can take. Texts stay escaped as the client wrote them, so
//! the bulk of a request is only ever copied.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use conversation::Part;
use wire::Request;
use wire::json::{self, Object};

use super::Recipient;
use super::body::{Body, Content, Entry};
use super::members::Members;
use super::tools::{Tool, Toolbox};
use crate::api::message::Block;
use crate::api::phrases::ATTRIBUTION;

pub struct Prompt<'a> {
    /// The request's fields, without the messages.
    pub request: Object<'a>,
    pub system: Vec<Piece<'a>>,
    /// The roles alternate, and a turn's results come first in it.
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<Tool<'a>>,
    /// The newest effort that the client has set.
    pub effort: Option<Cow<'a, str>>,
    /// The JSON schema that the reply must follow.
    pub schema: Option<&'a str>,
    pub tokens: u64,
}

#[derive(Default)]
pub struct Turn<'a> {
    pub by_model: bool,
    pub parts: Vec<Piece<'a>>,
    /// For a reply that the recipient itself gave, these are its own members and thinking blocks.
    pub members: Members,
    pub thinking: Vec<String>,
}

/// A [`Part`] as the recipient can take it.
pub enum Piece<'a> {
    /// The inside of a JSON string.
    Text(Cow<'a, str>),
    /// An image or a document holds the object under its `source`.
    Image(Object<'a>),
    Document(&'a str),
    Call {
        /// The inside of a JSON string, as is a result's.
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a str,
        members: Members,
    },
    Result {
        id: Cow<'a, str>,
        parts: Vec<Piece<'a>>,
        failed: bool,
    },
}

impl<'a> Prompt<'a> {
    pub(super) fn read(Body { fields: request, messages }: Body<'a>, to: Recipient) -> Self {
        let config = request.object("output_config").unwrap_or_default();
        let schema = config.object("format").and_then(|format| format.get("schema"));
        let mut effort = config.text("effort");
        let mut reader = Reader { to, toolbox: Toolbox::of(&request) };
        let mut system =
            reader.parts(request.get("system").and_then(Block::list).unwrap_or_default());
        // The attribution line is meant for Anthropic and may change with each request, which no
        // cache survives.
        system.retain(|part| !part.text().is_some_and(|text| text.starts_with(ATTRIBUTION)));
        system.extend(schema.map(|schema| Piece::saying(&format!("{SCHEMA_RULE}\n{schema}"))));

        let mut turns: Vec<Turn> = Vec::new();
        let mut add = |by_model, parts: Vec<Piece<'a>>| match turns.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.by_model == by_model => last.parts.extend(parts),
            _ => turns.push(Turn { by_model, parts, ..Turn::default() }),
        };
        for Entry { role, content, output_config } in messages {
            let config = output_config.and_then(|config| Object::parse(config.get()));
            effort = config.and_then(|config| config.text("effort")).or(effort);
            let (blocks, plain) = match content {
                Content::Blocks(blocks) => (blocks, None),
                Content::Plain(text) => (Vec::new(), Some(text).filter(|it| !it.trim().is_empty())),
            };
            let block = |fields: Object<'a>| Some(Block { kind: fields.text("type")?, fields });
            let blocks: Vec<_> = blocks.into_iter().filter_map(block).collect();
            let summaries = blocks.iter().filter(|block| block.kind == "compaction");
            let summaries = summaries.filter_map(|block| inside(block.fields.get("content")?));
            add(false, summaries.map(|text| Piece::tagged("conversation-summary", text)).collect());
            let mut parts = reader.parts(blocks);
            parts.extend(plain.as_deref().map(Piece::saying));
            if role == "system" {
                // Many chat templates take a system message only at the very start.
                let texts = parts.iter().filter_map(Piece::text);
                parts = texts.map(|text| Piece::tagged("system-reminder", text)).collect();
            }
            add(role == "assistant", parts);
        }
        for turn in &mut turns {
            turn.parts.sort_by_key(|part| !matches!(part, Piece::Result { .. }));
        }

        let tools = reader.toolbox.offered();
        let parts = system.iter().chain(turns.iter().flat_map(|turn| &turn.parts));
        let weight: usize = parts.map(Piece::weight).chain(tools.iter().map(Tool::weight)).sum();
        Self { request, system, turns, tools, effort, schema, tokens: (weight / 4) as u64 }
    }

    /// Some servers refuse a request whose prompt and `max_tokens` together pass the window.
    pub fn max_tokens(&self, to: Recipient) -> u64 {
        let asked = self.request.get("max_tokens").and_then(|count| count.parse().ok());
        // Some models reason unasked, and would use up a short reply such as auto mode's verdict.
        let reasons = to.quirks.reasons.load(Relaxed);
        let unasked = reasons && !self.thinks() && !to.is_claude();
        let asked =
            asked.map(|asked: u64| asked.saturating_add(if unasked { REASONING_ROOM } else { 0 }));
        let room = to.window.saturating_sub(self.tokens + self.tokens / 5).max(MIN_ROOM_TOKENS);
        asked.unwrap_or(u64::MAX).min(room).min(to.quirks.max_output(to.is_claude())).max(1)
    }

    pub fn streams(&self) -> bool {
        self.request.get("stream") == Some("true")
    }

    pub fn thinks(&self) -> bool {
        let mode = self.request.object("thinking").and_then(|thinking| thinking.text("type"));
        mode.is_some_and(|mode| mode != "disabled")
    }

    /// The request's choice of tool, if it has tools to choose from.
    pub fn tool_choice(&self) -> Option<Object<'a>> {
        self.request.object("tool_choice").filter(|_| !self.tools.is_empty())
    }
}

impl<'a> Piece<'a> {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    fn saying(plain: &str) -> Self {
        Self::Text(inside(&json::quote(plain)).unwrap_or_default().to_owned().into())
    }

    fn tagged(tag: &str, escaped: &str) -> Self {
        Self::Text(format!("<{tag}>\\n{escaped}\\n</{tag}>").into())
    }

    /// About how many bytes of text take as many tokens.
    fn weight(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Image(_) | Self::Document(_) => MEDIA_WEIGHT,
            Self::Call { name, input, .. } => name.len() + input.len(),
            Self::Result { parts, .. } => parts.iter().map(Self::weight).sum(),
        }
    }
}

struct Reader<'a, 'r> {
    to: Recipient<'r>,
    toolbox: Toolbox<'a>,
}

impl<'a> Reader<'a, '_> {
    fn parts(&mut self, blocks: Vec<Block<'a>>) -> Vec<Piece<'a>> {
        blocks.iter().filter_map(|block| self.piece(block.part())).collect()
    }

    fn piece(&mut self, part: Part<'a>) -> Option<Piece<'a>> {
        let takes_media = self.to.quirks.takes_media();
        match part {
            Part::Text(json) | Part::Document { text: Some(json), .. } => text(json.0),
            Part::Thinking(_) | Part::Call { input: "", .. } => None,
            Part::Call { id, tool, input } => {
                let name = self.toolbox.load(json::text(tool.0)?);
                Some(Piece::Call { id: call_id(id.0)?, name, input, members: Members::default() })
            }
            Part::Result { id, failed, parts } => Some(Piece::Result {
                id: call_id(id.0)?,
                parts: parts.into_iter().filter_map(|inner| self.piece(inner)).collect(),
                failed,
            }),
            Part::Image { source } if takes_media => Object::parse(source).map(Piece::Image),
            Part::Image { .. } => {
                Some(Piece::saying("[An image was here, which this model cannot see.]"))
            }
            Part::Document { source, .. } => {
                let is_inline = Object::parse(source)?.text("type")? == "base64";
                if is_inline && takes_media && self.to.is_claude() {
                    return Some(Piece::Document(source));
                }
                Some(Piece::saying("[A document was here, which this model cannot read.]"))
            }
            Part::Other(fields) => self.other(&fields),
        }
    }

    fn other(&mut self, fields: &Object<'a>) -> Option<Piece<'a>> {
        match &*fields.text("type")? {
            "tool_reference" => {
                let name = self.toolbox.load(fields.text("tool_name")?);
                Some(Piece::saying(&format!("[The tool {name} is loaded, and can be called now.]")))
            }
            kind @ ("tool_addition" | "tool_removal") => {
                self.toolbox.change(fields.object("tool")?, kind == "tool_addition");
                None
            }
            "compaction" => None,
            // The server's own tools, and whatever the API adds next.
            kind => Some(Piece::saying(&format!("[A {kind} block was here.]"))),
        }
    }
}

/// Whether the request is for something that only Anthropic's own servers do: a web search, or a
/// safety check with no reply. Another provider's answer to it would be made up.
pub fn needs_anthropic(request: &Request) -> bool {
    let tools = request.field("tools").and_then(json::objects).unwrap_or_default();
    let only_server_tools = tools.iter().all(|tool| tool.get("input_schema").is_none());
    request.field("max_tokens") == Some("0") || (!tools.is_empty() && only_server_tools)
}

/// A JSON string without its quotes.
pub fn inside(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// Returns `None` for a blank text, which Messages servers refuse.
fn text(json: &str) -> Option<Piece<'_>> {
    let escaped = inside(json)?;
    let may_be_blank = escaped.chars().all(|c| c.is_whitespace() || "\\nrt".contains(c));
    let blank = may_be_blank && json::text(json)?.trim().is_empty();
    (!blank).then_some(Piece::Text(escaped.into()))
}

/// An id that is too long is cut to its end, which is its random part.
fn call_id(json: &str) -> Option<Cow<'_, str>> {
    let id = inside(json)?;
    let start = if id.contains('\\') { 0 } else { id.len().saturating_sub(MAX_ID_BYTES) };
    Some(id.get(start..).unwrap_or(id).into())
}

/// The strictest limit among Chat Completions servers.
pub const MAX_ID_BYTES: usize = 40;
const SCHEMA_RULE: &str = "Reply with JSON alone, which follows this schema:";
const MEDIA_WEIGHT: usize = 6_000;
const REASONING_ROOM: u64 = 4_096;
const MIN_ROOM_TOKENS: u64 = 1_024;
