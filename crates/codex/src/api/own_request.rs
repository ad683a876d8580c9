//! The gateway's own requests. Each is one of the client's with items appended, so that the prompt
//! cache serves it.

use conversation::carry::markup::clip;
use conversation::{Part, Role, SummaryRequest, summary};
use serde_json::json;
use wire::Splice;
use wire::json::{self, Object};

use super::form::Form;
use super::item::{Block, Item, text_block, user_message};

/// Asks for a summary. The API accepts only calls that it made itself, so the model's last calls
/// are refused in words and not with made-up results.
pub fn ask_summary(splice: &mut Splice, instructions: &str, ask: &SummaryRequest, is_login: bool) {
    let mut push = |text: &str| {
        if ask.alternate_roles {
            let content = [json!({ "type": "output_text", "text": summary::FILLER_REPLY })];
            splice.push(
                json!({ "type": "message", "role": "assistant", "content": content }).to_string(),
            );
        }
        splice.push(user_message(&summary::request_text(text)));
    };
    push(instructions);
    if !ask.refused_calls.is_empty() {
        push(&format!("{} {}", summary::CALL_REFUSED, summary::ASK_AGAIN));
        splice.set("tool_choice", Some(json::quote("none")));
    }
    limit_output(splice, ask.length.max_output_tokens, is_login);
    ask_for_prose(splice);
}

/// Asks for the shortest reply that the API allows.
pub fn ask_little(splice: &mut Splice, is_login: bool) {
    splice.set("stream", Some(json!(true).to_string()));
    limit_output(splice, Some(MIN_OUTPUT_TOKENS), is_login);
}

/// Limits the reply's length, except on a login, since ChatGPT's backend refuses the field.
fn limit_output(splice: &mut Splice, tokens: Option<u64>, is_login: bool) {
    if let Some(tokens) = tokens.filter(|_| !is_login) {
        splice.set("max_output_tokens", Some(tokens.to_string()));
    }
}

/// Reads the cache, and so renews it. ChatGPT takes no cache options, and renews only for a reply.
pub fn ask_nothing(splice: &mut Splice, is_login: bool) {
    if is_login {
        // A repeated message would find its own entry, and renew that in place of the client's.
        let nonce = fastrand::u32(..);
        splice.push(user_message(&format!("<{KEEP_WARM}>\n{ASK_OK} ({nonce})\n</{KEEP_WARM}>")));
        return ask_for_prose(splice);
    }
    let options = splice.request().object(CACHE_OPTIONS).unwrap_or_default();
    splice.set(CACHE_OPTIONS, Some(options.with("prewarm", "true").to_string()));
}

/// Leaves out media, and the middle of texts over `longest` bytes, for a request that was refused.
pub fn lighten(splice: &mut Splice, longest: usize) {
    let lighter = |block: &Block| match (&block.part, block.text()) {
        (Part::Image { .. } | Part::Document { .. }, _) => {
            text_block("[media left out]").to_string()
        }
        (_, Some(text)) if text.len() > longest => text_block(&clip(&text, longest)).to_string(),
        (_, Some(text)) if block.json.starts_with('"') => text_block(&text).to_string(),
        _ => block.json.to_owned(),
    };
    for position in 0..splice.message_count() {
        let Some(item) = splice.message(position).and_then(Item::parse) else { continue };
        if matches!(item.form, Form::Output | Form::Message(Role::User)) && !item.blocks.is_empty()
        {
            let content = json::array(item.blocks.iter().map(lighter));
            let json = item.fields.clone().with(item.form.content_field(), &content).to_string();
            splice.replace(position, json);
        }
    }
}

/// Asks for a streamed reply in prose. With `exec --output-schema`, the client's request demands
/// JSON of that schema.
fn ask_for_prose(splice: &mut Splice) {
    splice.set("stream", Some(json!(true).to_string()));
    let text = splice.request().object("text").filter(|text| text.get("format").is_some());
    if let Some(text) = text.map(|text: Object| text.without("format").to_string()) {
        splice.set("text", Some(text));
    }
}

const MIN_OUTPUT_TOKENS: u64 = 16;
pub const CACHE_OPTIONS: &str = "prompt_cache_options";
const KEEP_WARM: &str = "pauseless-keep-warm";
const ASK_OK: &str = "This message only keeps the cache warm. Do not think, and call no tool. Reply with the word OK.";
