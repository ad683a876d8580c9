//! Chat Completions, as a strict server speaks it.

use serde_json::{Value, json};

use super::{list, only};
use crate::error::{Checked, require};
use crate::request::CLIENT_INSTRUCTION;
use crate::{ApiError, Usage};

pub(super) fn as_messages(body: &Value) -> Checked<Value> {
    only(body, FIELDS)?;
    let streams = body["stream"] == true;
    require!(streams || body["stream_options"].is_null(), "stream_options needs stream");
    let mut out = json!({"max_tokens": body["max_tokens"], "stream": streams});
    let mut messages = Vec::new();
    for (index, message) in list(&body["messages"]).enumerate() {
        let (role, blocks) = match message["role"].as_str().unwrap_or_default() {
            "system" if index == 0 => {
                only(message, "role content")?;
                out["system"] = message["content"].clone();
                continue;
            }
            "user" => ("user", user_blocks(message)?),
            "assistant" => ("assistant", assistant_blocks(message)?),
            "tool" => {
                only(message, "role content tool_call_id")?;
                let (id, text) = (&message["tool_call_id"], &message["content"]);
                require!(text.is_string(), "a tool message holds only a string");
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": text})])
            }
            role => return Err(ApiError::invalid(format!("messages[{index}]: no {role} here"))),
        };
        messages.push(json!({"role": role, "content": blocks}));
    }
    out["messages"] = messages.into();
    let tools = list(&body["tools"]).map(|tool| {
        let function = &tool["function"];
        only(tool, "type function").and(only(function, "name description parameters"))?;
        require!(function["name"].as_str().is_some_and(|it| it.len() <= 64), "bad function name");
        let (name, description) = (&function["name"], &function["description"]);
        Ok(json!({"name": name, "description": description, "input_schema": function["parameters"]}))
    });
    out["tools"] = tools.collect::<Checked<_>>()?;
    if let Some(schema) = body.pointer("/response_format/json_schema/schema") {
        out["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }
    Ok(out)
}

fn user_blocks(message: &Value) -> Checked<Vec<Value>> {
    only(message, "role content")?;
    if let Some(text) = message["content"].as_str() {
        return Ok(text_blocks(text));
    }
    let block = |part: &Value| {
        only(part, "type text image_url")?;
        match (part["type"].as_str(), part["image_url"]["url"].as_str()) {
            (Some("text"), _) => Ok(part.clone()),
            (Some("image_url"), Some(url)) => Ok(json!({"type": "image", "source": {"url": url}})),
            _ => Err(ApiError::invalid("unsupported content part")),
        }
    };
    list(&message["content"]).map(block).collect()
}

/// Finds the texts that were joined into one, so that a prompt is told from what programs added.
/// A prompt that may follow another text is found only if it starts with "Now, ".
fn text_blocks(text: &str) -> Vec<Value> {
    let (mut texts, mut depth, mut closed) = (Vec::<String>::new(), 0, false);
    for paragraph in text.split("\n\n") {
        let openings = [
            "<system-reminder>",
            "<local-command-",
            "<pauseless-summary-request>",
            "[",
            "Now, ",
            CLIENT_INSTRUCTION,
        ];
        let start = paragraph.trim_start_matches('\n');
        let begins = depth <= 0 && (closed || openings.iter().any(|it| start.starts_with(it)));
        match texts.last_mut().filter(|_| !begins) {
            Some(last) => last.extend(["\n\n", paragraph]),
            None => texts.push(start.into()),
        }
        let count = |tag| paragraph.matches(tag).count() as isize;
        depth += count("<system-reminder>") - count("</system-reminder>");
        closed = paragraph.ends_with("</system-reminder>");
    }
    texts.retain(|text| !text.trim().is_empty());
    texts.into_iter().map(|text| json!({"type": "text", "text": text})).collect()
}

fn assistant_blocks(message: &Value) -> Checked<Vec<Value>> {
    only(message, "role content tool_calls reasoning_content")?;
    let text = message["content"].as_str().filter(|text| !text.is_empty());
    let text = text.map(|text| Ok(json!({"type": "text", "text": text})));
    let calls = list(&message["tool_calls"]).map(|call| {
        let (id, function) = (&call["id"], &call["function"]);
        require!(
            id.as_str().is_some_and(|id| id.len() <= 40),
            "a call's id has 40 characters at most"
        );
        let input: Value =
            serde_json::from_str(function["arguments"].as_str().unwrap_or_default())?;
        Ok(json!({"type": "tool_use", "id": id, "name": function["name"], "input": input}))
    });
    text.into_iter().chain(calls).collect()
}

/// A Messages reply as a completion.
pub(super) fn completion(message: &Value) -> Value {
    let joined = |field| -> String {
        list(&message["content"]).filter_map(|block| block[field].as_str()).collect()
    };
    let calls = list(&message["content"]).filter(|block| block["type"] == "tool_use").map(|call| {
        let function = json!({"name": call["name"], "arguments": call["input"].to_string()});
        json!({"id": call["id"], "type": "function", "function": function})
    });
    let said = json!({
        "role": "assistant",
        "content": joined("text"),
        "reasoning_content": joined("thinking"),
        "tool_calls": calls.collect::<Value>(),
    });
    let reason = match message["stop_reason"].as_str() {
        Some("tool_use") => "tool_calls",
        Some("max_tokens") => "length",
        Some("refusal") => "content_filter",
        _ => "stop",
    };
    let usage = Usage::from_json(&message["usage"]);
    json!({
        "id": message["id"],
        "object": "chat.completion",
        "model": message["model"],
        "choices": [{"index": 0, "message": said, "finish_reason": reason}],
        "usage": {"prompt_tokens": usage.prompt(), "completion_tokens": usage.output},
    })
}

/// A message in pieces. Those of parallel calls are interleaved.
pub(super) fn deltas(said: &Value) -> Vec<Value> {
    let halves = |text: &Value| {
        let text = text.as_str().unwrap_or_default();
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        [first.to_owned(), second.to_owned()]
    };
    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    for field in ["reasoning_content", "content"] {
        deltas.extend(halves(&said[field]).map(|half| json!({field: half})));
    }
    for half in 0..2 {
        for (index, call) in list(&said["tool_calls"]).enumerate() {
            let mut piece = if half == 0 { call.clone() } else { json!({}) };
            piece["index"] = index.into();
            piece["function"]["arguments"] =
                halves(&call["function"]["arguments"])[half].clone().into();
            deltas.push(json!({"tool_calls": [piece]}));
        }
    }
    deltas
}

/// The data of the events that bring `deltas`, and then the end of the completion.
pub(super) fn chunks(deltas: Vec<Value>, completion: &Value) -> Vec<String> {
    let choice = &completion["choices"][0];
    let chunk =
        |delta, reason| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let ending = [
        chunk(json!({}), choice["finish_reason"].clone()),
        json!({"choices": [], "usage": completion["usage"]}),
    ];
    let chunks = deltas.into_iter().map(|delta| chunk(delta, Value::Null)).chain(ending);
    chunks.map(|chunk| chunk.to_string()).chain(["[DONE]".into()]).collect()
}

const FIELDS: &str = "model messages tools tool_choice parallel_tool_calls max_tokens stream \
    stream_options temperature top_p stop response_format reasoning_effort";
