//! Mistral's API, where it differs from plain Chat Completions.

use serde_json::{Value, json};

use super::ids::{self, SHORT_ID_CHARS};
use super::{list, list_mut, take};
use crate::ApiError;
use crate::error::{Checked, require};

/// Checks and removes what is Mistral's own.
pub(super) fn as_chat(body: &mut Value) -> Checked {
    forbid(body, "stream_options")?;
    let key = take(body, "prompt_cache_key");
    require!(key.is_null() || key.is_string(), "prompt_cache_key must be a string");
    let effort = body["reasoning_effort"].as_str();
    require!(
        matches!(effort, None | Some("none" | "high")),
        "reasoning_effort must be none or high"
    );
    let (mut last_role, mut of_gateway) = (String::new(), Vec::new());
    for message in list_mut(&mut body["messages"]) {
        forbid(message, "reasoning_content")?;
        let role = message["role"].as_str().unwrap_or_default().to_owned();
        require!(
            last_role != "tool" || role == "tool" || role == "assistant",
            "Unexpected role '{role}' after role 'tool'"
        );
        if role == "assistant" && message["content"].is_array() {
            message["content"] = text_of(&message["content"])?.into();
        }
        for call in message.get_mut("tool_calls").into_iter().flat_map(list_mut) {
            let id = short_id(&call["id"])?;
            // Its id no longer shows that the gateway has written it.
            if call["function"]["name"] == "ToolSearch" && ids::as_made(&id).is_none() {
                call["id"] = format!("{OF_GATEWAY}{id}").into();
                of_gateway.push(id);
            }
        }
        if role == "tool" {
            take(message, "name");
            let id = short_id(&message["tool_call_id"])?;
            if of_gateway.contains(&id) {
                message["tool_call_id"] = format!("{OF_GATEWAY}{id}").into();
            }
        }
        last_role = role;
    }
    require!(last_role == "user" || last_role == "tool", "Expected last role User or Tool");
    // The model looks for its place in its last reply, which is not one that stands in for a reply.
    if let Value::Array(messages) = &mut body["messages"] {
        let is_filler = |text: &Value| text.as_str().is_some_and(|text| text.starts_with('['));
        messages.retain(|it| it["role"] != "assistant" || !is_filler(&it["content"]));
    }
    Ok(())
}

/// Its reasoning is a part of the content.
pub(super) fn complete(completion: &mut Value) {
    let said = &mut completion["choices"][0]["message"];
    let thinking = [json!({"type": "text", "text": take(said, "reasoning_content")})];
    let text = json!({"type": "text", "text": said["content"]});
    said["content"] = json!([{"type": "thinking", "thinking": thinking}, text]);
    for call in list_mut(&mut said["tool_calls"]) {
        call["id"] = ids::random_part(call["id"].as_str().unwrap_or_default()).into();
    }
}

/// All calls come whole, in one chunk.
pub(super) fn deltas(said: &Value) -> Vec<Value> {
    let thought = said["content"][0]["thinking"][0]["text"].as_str().unwrap_or_default();
    let thinking = thought.split_inclusive(' ').map(|word| {
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": word}]}]})
    });
    let mut calls = said["tool_calls"].clone();
    for (index, call) in list_mut(&mut calls).enumerate() {
        call["index"] = index.into();
    }
    thinking.chain([json!({"content": said["content"][1]["text"], "tool_calls": calls})]).collect()
}

pub(super) fn envelope(error: &ApiError, too_long: Option<(&str, &str)>) -> Value {
    let message = match too_long {
        Some((size, window)) => json!(format!(
            "Prompt contains {size} tokens, too large for model with {window} maximum context length"
        )),
        None if error.status == 422 => {
            let (place, words) = (["body", &error.message], "Extra inputs are not permitted");
            json!({"detail": [{"type": "extra_forbidden", "loc": place, "msg": words}]})
        }
        None => json!(error.message),
    };
    json!({"object": "error", "message": message, "type": "invalid_request_error"})
}

fn forbid(object: &Value, field: &str) -> Checked {
    object.get(field).map_or(Ok(()), |_| Err(ApiError::new(422, field)))
}

fn short_id(id: &Value) -> Checked<String> {
    let id = id.as_str().unwrap_or_default();
    require!(
        id.len() == SHORT_ID_CHARS && id.chars().all(|c| c.is_ascii_alphanumeric()),
        "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
    );
    Ok(id.into())
}

fn text_of(content: &Value) -> Checked<String> {
    let text = |part: &Value| match (part["type"].as_str(), part["text"].as_str()) {
        (Some("text"), Some(text)) => Ok(text.to_owned()),
        (Some("thinking"), None) if part["thinking"].is_array() => Ok(String::new()),
        _ => Err(ApiError::invalid("unsupported content chunk")),
    };
    list(content).map(text).collect()
}

const OF_GATEWAY: &str = "toolu_pauseless_";
