//! The gateway's own requests. Each is one of the client's, changed no more than the API demands,
//! so that the prompt cache serves it.

use serde_json::json;
use wire::json::Object;
use wire::message::{Block, Message, Role, message, text_block};
use wire::reply::Reply;
use wire::{Request, Splice};

use crate::carry::clip;
use crate::view::Summary;

/// The beta that a request needs to ask for a signed summary, or to hold one.
pub const COMPACTION_BETA: &str = "compact-2026-09-04";

/// Asks for the API's own compaction.
pub fn ask_signed(splice: &mut Splice, focus: Option<&str>) {
    let request = splice.request();
    let compaction = json!({ "type": "summarize", "instructions": instructions(focus) });
    splice.set("compaction", Some(compaction.to_string()));
    splice.set("context_management", None);
    ask_for_prose(splice, request);
}

/// Asks for a summary as an ordinary reply.
pub fn ask_text(splice: &mut Splice, focus: Option<&str>) {
    let last = splice.message_count().checked_sub(1).and_then(|last| splice.message(last));
    // Only a reply may follow a system message.
    if last.and_then(Message::parse).is_some_and(|last| last.role == Role::System) {
        splice
            .push(message(Role::Assistant, [text_block("[The work pauses here for a summary.]")]));
    }
    let text = format!(
        "<pauseless-summary-request>\n{}\n\nReply with the summary alone, between <summary> and \
         </summary>.\n</pauseless-summary-request>",
        instructions(focus)
    );
    splice.push(message(Role::User, [text_block(&text)]));
    ask_for_prose(splice, splice.request());
}

fn ask_for_prose(splice: &mut Splice, request: &Request) {
    // A summary can take minutes, which only a stream survives.
    splice.set("stream", Some("true".into()));
    splice.set("stop_sequences", None);
    if forces_a_tool(request) {
        splice.set("tool_choice", None);
    }
    if let Some(config) = request.object("output_config") {
        splice.set(
            "output_config",
            Some(config.without("format").without("task_budget").to_string()),
        );
    }
    let allowed = request.field("max_tokens").and_then(|count| count.parse().ok()).unwrap_or(0u64);
    if allowed < MIN_OUTPUT_TOKENS {
        splice.set("max_tokens", Some(MIN_OUTPUT_TOKENS.to_string()));
    }
}

/// Asks for nothing, which reads the cache and so renews it. Returns whether that is possible.
pub fn ask_nothing(splice: &mut Splice) -> bool {
    let request = splice.request();
    let thinking = request.object("thinking").and_then(|thinking| thinking.text("type"));
    // The API refuses an empty reply with a thinking budget, and changing that would miss the cache.
    let budgeted = thinking.is_some_and(|kind| kind == "enabled");
    splice.set("stream", None);
    splice.set("max_tokens", Some("0".into()));
    let formatted = request.object("output_config").is_some_and(|it| it.get("format").is_some());
    !(budgeted || formatted || forces_a_tool(request))
}

fn forces_a_tool(request: &Request) -> bool {
    let choice = request.object("tool_choice").and_then(|choice| choice.text("type"));
    choice.is_some_and(|kind| kind == "any" || kind == "tool")
}

/// Leaves out media, and the middle of texts over `longest` bytes, for a request that was refused.
pub fn lighten(splice: &mut Splice, longest: usize) {
    fn lighter(block: &Block, longest: usize, outermost: bool) -> String {
        let fields: Object = block.fields.clone();
        match block.text() {
            _ if block.is_media() => text_block(&format!("[{} left out]", block.kind)),
            Some(text) if text.len() > longest => text_block(&clip(&text, longest)),
            None if outermost && !block.results().is_empty() => {
                let inner = block.results().into_iter().map(|it| lighter(&it, longest, false));
                fields.with("content", &wire::json::array(inner)).to_string()
            }
            _ => fields.to_string(),
        }
    }
    for position in 0..splice.message_count() {
        let Some(message) = splice.message(position).and_then(Message::parse) else { continue };
        let json = match message.role {
            Role::User => {
                message.with_blocks(message.blocks.iter().map(|it| lighter(it, longest, true)))
            }
            // It is bound to the text that is now changed.
            _ if message.has_thinking() => message.without_thinking(),
            _ => continue,
        };
        splice.replace(position, json);
    }
}

/// Why a reply is no summary.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("the model refused")]
    Refused,
    #[error("the model called a tool")]
    CalledTool,
    #[error("the reply was cut off")]
    CutOff,
    #[error("the reply held no summary")]
    Empty,
}

pub fn read_summary(reply: &Reply, signed: bool) -> Result<Summary, Unusable> {
    match reply.stop_reason.as_deref() {
        Some("refusal") => return Err(Unusable::Refused),
        Some("tool_use") => return Err(Unusable::CalledTool),
        _ if !reply.tool_ids.is_empty() => return Err(Unusable::CalledTool),
        Some("end_turn" | "compaction") if reply.complete => {}
        _ => return Err(Unusable::CutOff),
    }
    let block = reply.compaction.clone().filter(|_| signed);
    let text = match (&block, reply.text.split_once("<summary>")) {
        (Some(block), _) => {
            Object::parse(block).and_then(|it| it.text("content")).unwrap_or_default()
        }
        // An upstream that ignored the parameter has simply gone on with the conversation.
        (None, _) if signed => return Err(Unusable::Empty),
        (None, Some((_, rest))) => rest.rsplit_once("</summary>").ok_or(Unusable::CutOff)?.0.into(),
        // Without tags, a few words are a refusal or the next step of the work.
        (None, None) if reply.text.trim().len() < MIN_UNTAGGED_BYTES => {
            return Err(Unusable::Empty);
        }
        (None, None) => reply.text.as_str().into(),
    };
    match text.trim() {
        "" => Err(Unusable::Empty),
        text => Ok(Summary { text: text.to_owned(), block: block.clone() }),
    }
}

fn instructions(focus: Option<&str>) -> String {
    let standard = include_str!("summary_instructions.md").trim();
    match focus {
        Some(focus) => {
            format!("{standard}\n\nThe user asks you to give most room to this:\n{focus}")
        }
        None => standard.to_owned(),
    }
}

/// With the standard instructions, this stays within the API's 16,384 characters.
pub const MAX_FOCUS_CHARS: usize = 8_000;
const MIN_OUTPUT_TOKENS: u64 = 8_192;
const MIN_UNTAGGED_BYTES: usize = 200;
