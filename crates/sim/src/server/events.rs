//! A message as server-sent events.

use serde_json::{Value, json};

use crate::Record;

pub(super) fn of(message: &Value) -> Vec<Value> {
    let mut start = message.clone();
    start["content"] = json!([]);
    start["stop_reason"] = Value::Null;
    if let Some(usage) = start.get_mut("usage") {
        usage["output_tokens"] = u64::from(usage["output_tokens"] != 0).into();
        remove(usage, "iterations");
    }
    let mut delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
    for field in ["safeguard_results", "stop_details"] {
        if let Some(value) = remove(&mut start, field) {
            delta[field] = value;
        }
    }
    let mut ending = json!({"type": "message_delta", "delta": delta});
    if let Some(usage) = message.get("usage") {
        ending["usage"] = usage.clone();
        // Only `message_start` splits the cache writes by lifetime.
        remove(&mut ending["usage"], "cache_creation");
    }

    let mut events = vec![json!({"type": "message_start", "message": start})];
    for (index, block) in message["content"].as_array().into_iter().flatten().enumerate() {
        let (opening, deltas) = split(block);
        events
            .push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
        if index == 0 {
            events.push(ping(false));
        }
        let event = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(event));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(ending);
    events.push(json!({"type": "message_stop"}));
    events
}

/// The start of a stream that a gateway sends before it has heard from the model.
pub(super) fn empty_start(record: &Record) -> Value {
    json!({"type": "message_start", "message": {
        "id": format!("msg_{}", record.id),
        "type": "message",
        "role": "assistant",
        "model": record.model,
        "content": [],
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }})
}

pub(super) fn ping(openai: bool) -> Value {
    json!({"type": if openai { "keepalive" } else { "ping" }})
}

pub(super) fn frame(event: &Value) -> Vec<u8> {
    padded_frame(event, 0)
}

/// The event as the network may deliver it: padded, among others, and split at any byte.
pub(super) fn noisy_chunks(event: &Value, openai: bool, rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let mut bytes = match rng.u8(..4) {
        0 => frame(&ping(openai)),
        1 => frame(&json!({"type": "future_event", "note": "ünknown"})),
        _ => Vec::new(),
    };
    bytes.extend(padded_frame(event, rng.usize(..12)));
    let rest = bytes.split_off(rng.usize(1..bytes.len()));
    vec![bytes, rest]
}

fn padded_frame(event: &Value, spaces: usize) -> Vec<u8> {
    // Chat Completions has no names for its events, and comes here as text.
    if let Some(data) = event.as_str() {
        return format!("data: {data}{:spaces$}\n\n", "").into_bytes();
    }
    let (name, data) = (event["type"].as_str().unwrap_or("error"), event.to_string());
    format!("event: {name}\ndata: {}{:spaces$}}}\n\n", &data[..data.len() - 1], "").into_bytes()
}

/// A block as it opens, and the deltas that fill it. A compaction block opens whole.
fn split(block: &Value) -> (Value, Vec<Value>) {
    let mut opening = block.clone();
    let mut take = |field: &str, empty: Value| match std::mem::replace(&mut opening[field], empty) {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let deltas = match block["type"].as_str() {
        Some("text") => pieces("text_delta", "text", &take("text", json!(""))),
        Some("tool_use") => pieces("input_json_delta", "partial_json", &take("input", json!({}))),
        Some("thinking") => {
            let mut deltas = pieces("thinking_delta", "thinking", &take("thinking", json!("")));
            deltas.push(
                json!({"type": "signature_delta", "signature": take("signature", json!(""))}),
            );
            deltas
        }
        _ => Vec::new(),
    };
    (opening, deltas)
}

/// Even a short text comes in several pieces, so that a reader has to join them.
pub(crate) fn pieces(kind: &str, field: &str, text: &str) -> Vec<Value> {
    let characters: Vec<char> = text.chars().collect();
    let size = characters.len().div_ceil(2).clamp(1, 500);
    characters.chunks(size).map(|c| json!({"type": kind, field: String::from_iter(c)})).collect()
}

fn remove(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(field)
}
