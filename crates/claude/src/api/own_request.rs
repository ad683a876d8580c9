//! The gateway's own requests. Each is one of the client's, changed no more than the API demands,
//! so that the prompt cache serves it.

use conversation::view::Summary;
use conversation::{History, Reply, StopReason, SummaryRequest, Unusable};
use serde_json::json;
use wire::json::Object;
use wire::{Request, Splice};

use super::carry::{clip, steering};
use super::message::{Block, Message, Role, message, text_block};
use super::sections::is_summary;

/// Asks for the API's own compaction.
pub fn ask_signed(splice: &mut Splice, instructions: &str) {
    let request = splice.request();
    let compaction = json!({ "type": "summarize", "instructions": instructions });
    splice.set("compaction", Some(compaction.to_string()));
    splice.set("context_management", None);
    ask_for_prose(splice, request);
}

/// Asks for a summary as an ordinary reply.
pub fn ask_text(splice: &mut Splice, instructions: &str) {
    let last = splice.message_count().checked_sub(1).and_then(|last| splice.message(last));
    // Only a reply may follow a system message.
    if last.and_then(Message::parse).is_some_and(|last| last.role == Role::System) {
        splice
            .push(message(Role::Assistant, [text_block("[The work pauses here for a summary.]")]));
    }
    splice.push(message(Role::User, [summary_request(instructions)]));
    ask_for_prose(splice, splice.request());
}

/// Follows [`ask_text`], when the model has answered that with calls of these tools: refuses each
/// call and asks again. It only appends, so the cache still serves the request.
pub fn refuse_calls(splice: &mut Splice, tools: &[String]) {
    let position = splice.message_count();
    let id = |index: usize| format!("toolu_pauseless_refused_{position}_{index}");
    let calls = tools.iter().enumerate().map(
        |(index, name)| json!({ "type": "tool_use", "id": id(index), "name": name, "input": {} }),
    );
    let results = (0..tools.len()).map(|index| {
        let content = "Not run: no tool is available while the summary is written.";
        json!({ "type": "tool_result", "tool_use_id": id(index), "is_error": true, "content": content })
            .to_string()
    });
    let again = summary_request("Write the summary now, as instructed above, and call no tool.");
    splice.push(message(Role::Assistant, calls));
    splice.push(message(Role::User, results.chain([again])));
}

/// Whether the request asks for auto mode's review of tool calls. The API does not document
/// whether a summary or a keep-warm read may, so after a 400 those go once [`without_safeguards`].
pub fn has_safeguards(request: &Request) -> bool {
    request.field(SAFEGUARDS).is_some()
}

pub fn without_safeguards(splice: &mut Splice) {
    splice.set(SAFEGUARDS, None);
}

fn summary_request(text: &str) -> String {
    text_block(&format!(
        "<pauseless-summary-request>\n{text}\n\nReply with the summary alone, between <summary> and \
         </summary>.\n</pauseless-summary-request>"
    ))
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

pub fn read_summary(reply: &Reply, signed: bool) -> Result<Summary, Unusable> {
    match reply.stop_reason {
        Some(StopReason::Refusal) => return Err(Unusable::Refused),
        Some(StopReason::ToolCall) => return Err(Unusable::CalledTool),
        _ if !reply.tool_ids.is_empty() => return Err(Unusable::CalledTool),
        Some(StopReason::Done) if reply.complete => {}
        _ => return Err(Unusable::CutOff),
    }
    let block = reply.compaction.clone().filter(|_| signed);
    let said = match &block {
        Some(block) => Object::parse(block).and_then(|block| block.text("content")),
        // An upstream that ignored the parameter has simply gone on with the conversation.
        None if signed => None,
        None => Some(reply.text.as_str().into()),
    };
    let said = said.ok_or(Unusable::Empty)?;
    let tagged = between_tags(&said)?;
    let text = tagged.unwrap_or(&said).trim();
    if !is_summary(text, STANDARD_INSTRUCTIONS, signed || tagged.is_some()) {
        return Err(Unusable::Empty);
    }
    Ok(Summary { text: text.to_owned(), block })
}

/// What stands between the summary's tags. One in the middle of a line is only being quoted.
fn between_tags(said: &str) -> Result<Option<&str>, Unusable> {
    let inside = said.match_indices("<summary>").find_map(|(start, tag)| {
        let before = said[..start].trim_end_matches([' ', '\u{feff}']);
        let after = &said[start + tag.len()..];
        let at_edge =
            before.is_empty() || before.ends_with('\n') || after.starts_with(['\r', '\n']);
        at_edge.then_some(after)
    });
    let Some(inside) = inside else { return Ok(None) };
    Ok(Some(inside.rsplit_once("</summary>").ok_or(Unusable::CutOff)?.0))
}

/// The standard instructions, and then the user's own.
pub fn instructions(history: &History, ask: &SummaryRequest) -> String {
    let standard = STANDARD_INSTRUCTIONS.trim();
    format!("{standard}{}", steering(history, ask, MAX_INSTRUCTION_CHARS - standard.len()))
}

const STANDARD_INSTRUCTIONS: &str = include_str!("summary_instructions.md");
/// The API's limit.
const MAX_INSTRUCTION_CHARS: usize = 16_384;
/// With the standard instructions, this leaves room for the user's others.
pub const MAX_FOCUS_CHARS: usize = 8_000;
const MIN_OUTPUT_TOKENS: u64 = 8_192;
const SAFEGUARDS: &str = "safeguards";
