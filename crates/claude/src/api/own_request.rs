//! The gateway's own requests. Each is one of the client's, changed no more than the API demands,
//! so that the prompt cache serves it.

use conversation::carry::markup::clip;
use conversation::summary::Length;
use conversation::view::Summary;
use conversation::{Reply, Unusable, summary};
use serde_json::json;
use wire::json::Object;
use wire::{Request, Splice};

use super::message::{Block, Message, Role, message, text_block};

/// Asks for the API's own compaction.
pub fn ask_signed(splice: &mut Splice, instructions: &str, length: Length) {
    let compaction = json!({ "type": "summarize", "instructions": instructions });
    splice.set("compaction", Some(compaction.to_string()));
    splice.set("context_management", None);
    ask_for_prose(splice, length);
}

/// Asks for a summary as an ordinary reply.
pub fn ask_text(splice: &mut Splice, instructions: &str, length: Length, alternate_roles: bool) {
    let last = splice.message_count().checked_sub(1).and_then(|last| splice.message(last));
    let needs_reply = match last.and_then(Message::parse).map(|last| last.role) {
        // Only a reply may follow a system message.
        Some(Role::System) => true,
        Some(Role::User) => alternate_roles,
        _ => false,
    };
    if needs_reply {
        splice.push(message(Role::Assistant, [text_block(summary::FILLER_REPLY)]));
    }
    splice.push(message(Role::User, [summary_request(instructions)]));
    ask_for_prose(splice, length);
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
        let content = summary::CALL_REFUSED;
        json!({ "type": "tool_result", "tool_use_id": id(index), "is_error": true, "content": content })
            .to_string()
    });
    let again = summary_request(summary::ASK_AGAIN);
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
    text_block(&summary::request_text(text))
}

fn ask_for_prose(splice: &mut Splice, length: Length) {
    let request = splice.request();
    splice.set(RESUMPTION, None);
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
    let wanted = match length.max_output_tokens {
        Some(most) if thinking_budget(request).is_none() => most,
        _ => allowed.max(MIN_OUTPUT_TOKENS),
    };
    if wanted != allowed {
        splice.set("max_tokens", Some(wanted.to_string()));
    }
}

/// Asks for the shortest reply that the API allows.
pub fn ask_little(splice: &mut Splice) {
    splice.set("stream", Some("true".into()));
    splice.set(RESUMPTION, None);
    if thinking_budget(splice.request()).is_none() {
        splice.set("max_tokens", Some("1".into()));
    }
}

/// Whether the request continues a reply that stopped at a limit.
pub fn resumes_reply(request: &Request) -> bool {
    request.object(RESUMPTION).is_some_and(|resumption| resumption.text("token").is_some())
}

/// `max_tokens` must exceed a fixed budget for thinking, and changing that would miss the cache.
fn thinking_budget(request: &Request) -> Option<&str> {
    request.object("thinking")?.get("budget_tokens")
}

/// Asks for nothing, which reads the cache and so renews it. Returns whether that is possible.
pub fn ask_nothing(splice: &mut Splice) -> bool {
    let request = splice.request();
    splice.set(RESUMPTION, None);
    splice.set("stream", None);
    splice.set("max_tokens", Some("0".into()));
    let formatted = request.object("output_config").is_some_and(|it| it.get("format").is_some());
    !(thinking_budget(request).is_some()
        || resumes_reply(request)
        || formatted
        || forces_a_tool(request))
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
            // Thinking is bound to the text before it, which has now changed, so it is left out.
            _ if message.has_thinking() => message.without_thinking(),
            _ => continue,
        };
        splice.replace(position, json);
    }
}

pub fn read_summary(reply: &Reply, signed: bool) -> Result<Summary, Unusable> {
    summary::check_ending(reply)?;
    let block = reply.compaction.clone().filter(|_| signed);
    let said = match &block {
        Some(block) => Object::parse(block).and_then(|block| block.text("content")),
        // An upstream that ignored the parameter has simply gone on with the conversation.
        None if signed => None,
        None => Some(reply.text.as_str().into()),
    };
    summary::read(&said.ok_or(Unusable::Empty)?, block.clone())
}

const MIN_OUTPUT_TOKENS: u64 = 8_192;
const SAFEGUARDS: &str = "safeguards";
const RESUMPTION: &str = "resumption";
