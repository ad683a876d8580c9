//! A secondary that speaks Messages, without Anthropic's own additions to it.

use serde::Deserialize;
use serde_json::json;
use wire::json::{self, Object};

use super::output::{Output, Usage};
use super::prompt::{Piece, Prompt};
use super::tools::short_name;
use super::{Broken, Recipient, failure};

pub(super) fn write_request(prompt: &Prompt, to: Recipient, out: &mut String) {
    let (request, max_tokens) = (&prompt.request, prompt.max_tokens(to));
    let caches = to.is_claude() && to.quirks.takes("cache_control");
    *out += &format!(r#"{{"model":{},"max_tokens":{max_tokens}"#, json::quote(to.model));
    if !prompt.system.is_empty() {
        *out += r#","system":["#;
        write_blocks(&prompt.system, caches, out);
        *out += "]";
    }
    *out += r#","messages":["#;
    for (index, turn) in prompt.turns.iter().enumerate() {
        let role = if turn.by_model { "assistant" } else { "user" };
        out.extend([if index == 0 { "" } else { "," }, r#"{"role":""#, role, r#"","content":["#]);
        out.extend(turn.thinking.iter().flat_map(|block| [block, ","]));
        // The second marker is where the last request ended, however many blocks came since.
        write_blocks(&turn.parts, caches && [1, 3].contains(&(prompt.turns.len() - index)), out);
        *out += "]}";
    }
    *out += "]";

    let tools =
        json::array(prompt.tools.iter().map(|tool| tool.definition("input_schema", to.quirks)));
    let choice = prompt.tool_choice().map(|choice| {
        let name = choice.text("name").map(|name| json::quote(&short_name(name)));
        name.as_deref().map_or(choice.clone(), |name| choice.with("name", name)).to_string()
    });
    let (thinking, config) = match to.is_claude() {
        true => (thinking(prompt, max_tokens), output_config(prompt)),
        false => (None, None),
    };
    let members = [
        ("tools", Some(&*tools).filter(|_| !prompt.tools.is_empty())),
        ("tool_choice", choice.as_deref()),
        ("thinking", thinking.as_deref()),
        ("output_config", config.as_deref()),
        ("temperature", request.get("temperature")),
        ("top_p", request.get("top_p")),
        ("stop_sequences", request.get("stop_sequences")),
        ("stream", request.get("stream")),
    ];
    to.quirks.write_optional(&members, out);
    *out += "}";
}

fn write_blocks(parts: &[Piece], mark_last: bool, out: &mut String) {
    for (index, part) in parts.iter().enumerate() {
        *out += if index == 0 { r#"{"type":"# } else { r#",{"type":"# };
        match part {
            Piece::Text(text) => out.extend([r#""text","text":""#, text, "\""]),
            Piece::Image(source) => out.extend([r#""image","source":"#, &source.to_string()]),
            Piece::Document(source) => out.extend([r#""document","source":"#, source]),
            Piece::Call { id, name, input, members } => {
                let name = json::quote(name);
                out.extend([
                    r#""tool_use","id":""#,
                    id,
                    r#"","name":"#,
                    &name,
                    r#","input":"#,
                    input,
                ]);
                members.write(out);
            }
            Piece::Result { id, parts, failed } => {
                out.extend([r#""tool_result","tool_use_id":""#, id, r#"","content":["#]);
                write_blocks(parts, false, out);
                *out += if *failed { r#"],"is_error":true"# } else { "]" };
            }
        }
        let marked = mark_last && index + 1 == parts.len();
        *out += if marked { r#","cache_control":{"type":"ephemeral"}}"# } else { "}" };
    }
}

/// The request's `thinking` field, without the members that need a beta.
fn thinking(prompt: &Prompt, max_tokens: u64) -> Option<String> {
    let asked = prompt.request.object("thinking")?;
    let thinking = match asked.get("budget_tokens").and_then(|it| it.parse::<u64>().ok()) {
        Some(_) if max_tokens < 2 * MIN_BUDGET_TOKENS => return None,
        Some(budget) => json!({ "type": "enabled", "budget_tokens": budget.min(max_tokens / 2) }),
        None => json!({ "type": asked.text("type")? }),
    };
    Some(thinking.to_string())
}

fn output_config(prompt: &Prompt) -> Option<String> {
    prompt.effort.as_ref().map(|effort| json!({ "effort": effort }).to_string())
}

/// Reads a reply's events, or the whole of one that is not streamed.
#[derive(Default)]
pub(super) struct Reader {
    /// The thinking block that is arriving: its text and its signature.
    thinking: Option<(String, String)>,
    /// Which of the output's calls each block is, by the block's index.
    calls: Vec<(String, usize)>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
}

impl Reader {
    pub fn take(&mut self, data: &str, output: &mut Output) -> Result<(), Broken> {
        let event = Object::parse(data).ok_or(Broken::Garbled)?;
        let member = |name| event.object(name).unwrap_or_default();
        let index = event.get("index").unwrap_or_default();
        match &*event.text("type").unwrap_or_default() {
            "message_start" => take_facts(&member("message"), output),
            "content_block_start" => self.open(index, &member("content_block"), output),
            "content_block_delta" => _ = self.extend(index, &member("delta"), output),
            "content_block_stop" => self.close(output),
            "message_delta" => {
                [&event, &member("delta")].into_iter().for_each(|it| take_facts(it, output))
            }
            "message_stop" => output.finish(),
            "message" => {
                for block in event.get("content").and_then(json::objects).unwrap_or_default() {
                    self.open(index, &block, output);
                    self.close(output);
                }
                take_facts(&event, output);
                output.finish();
            }
            _ if event.get("error").is_some() => return Err(failure::said(data)),
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, index: &str, block: &Object, output: &mut Output) {
        let text = |name| block.text(name).unwrap_or_default();
        match &*text("type") {
            "text" => output.say(&text("text")),
            "thinking" => self.thinking = Some((text("thinking").into(), text("signature").into())),
            "redacted_thinking" => output.thinking_blocks.push(block.to_string()),
            "tool_use" => {
                self.calls.push((index.into(), output.calls.len()));
                let call = output.begin_call(&text("id"));
                call.name = text("name").into();
                call.whole_input = block.get("input").map(str::to_owned);
                call.members.take_unknown(block, &["type", "id", "name", "input"]);
            }
            // Only Anthropic's own server tools may stand in a history.
            _ => {}
        }
    }

    fn extend(&mut self, index: &str, delta: &Object, output: &mut Output) -> Option<()> {
        match &*delta.text("type")? {
            "text_delta" => output.say(&delta.text("text")?),
            "thinking_delta" => self.thinking.as_mut()?.0 += &delta.text("thinking")?,
            "signature_delta" => self.thinking.as_mut()?.1 += &delta.text("signature")?,
            "input_json_delta" => {
                let (_, place) = self.calls.iter().rfind(|(block, _)| block == index)?;
                output.calls[*place].arguments += &delta.text("partial_json")?;
            }
            _ => {}
        }
        Some(())
    }

    fn close(&mut self, output: &mut Output) {
        if let Some((thinking, signature)) = self.thinking.take() {
            let block = json!({ "type": "thinking", "thinking": thinking, "signature": signature });
            output.thinking_blocks.push(block.to_string());
        }
    }
}

fn take_facts(message: &Object, output: &mut Output) {
    if let Some(counts) =
        message.get("usage").and_then(|it| serde_json::from_str::<Counts>(it).ok())
    {
        let newest = |count: Option<u32>, old| count.filter(|it| *it > 0).map_or(old, u64::from);
        let old = output.usage;
        output.usage = Usage {
            input: newest(counts.input_tokens, old.input),
            cache_read: newest(counts.cache_read_input_tokens, old.cache_read),
            cache_write: newest(counts.cache_creation_input_tokens, old.cache_write),
            output: newest(counts.output_tokens, old.output),
        };
    }
    if let Some(reason) = message.text("stop_reason") {
        output.stop(&reason, message.text("stop_sequence").as_deref());
    }
}

const MIN_BUDGET_TOKENS: u64 = 1_024;
