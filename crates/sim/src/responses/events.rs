//! A response as server-sent events.

use serde_json::{Value, json};

use super::TooLong;
use super::item::list;
use crate::server::events::pieces;

pub(crate) fn of(response: &Value, too_long: TooLong) -> Vec<Value> {
    let mut start = response.clone();
    for (field, value) in [("status", json!("in_progress")), ("output", json!([]))] {
        start[field] = value;
    }
    for field in ["usage", "error", "incomplete_details"] {
        start[field] = Value::Null;
    }
    let mut events = Vec::new();
    if response["status"] != "failed" || too_long != TooLong::FailedAtOnce {
        for kind in ["response.created", "response.in_progress"] {
            events.push(json!({"type": kind, "response": start}));
        }
    }
    for (index, item) in list(&response["output"]).iter().enumerate() {
        let (opening, deltas) = split(item);
        let whole = |kind, item: &Value| json!({"type": kind, "output_index": index, "item": item});
        events.push(whole("response.output_item.added", &opening));
        events.extend(deltas.into_iter().map(|mut delta| {
            (delta["item_id"], delta["output_index"]) = (item["id"].clone(), index.into());
            delta
        }));
        events.push(whole("response.output_item.done", item));
    }
    events.push(last(response));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events
}

/// `response.completed`, `.incomplete` or `.failed`.
pub(crate) fn last(response: &Value) -> Value {
    let status = response["status"].as_str().unwrap_or_default();
    json!({"type": format!("response.{status}"), "response": response})
}

/// An item as it opens, and the deltas that fill it.
fn split(item: &Value) -> (Value, Vec<Value>) {
    let mut opening = item.clone();
    let (kind, field, empty, text) = match item["type"].as_str() {
        Some("message") if item["content"][0]["type"] == "refusal" => {
            ("refusal", "content", json!([]), &item["content"][0]["refusal"])
        }
        Some("message") => ("output_text", "content", json!([]), &item["content"][0]["text"]),
        Some("custom_tool_call") => ("custom_tool_call_input", "input", json!(""), &item["input"]),
        Some("function_call") => {
            ("function_call_arguments", "arguments", json!(""), &item["arguments"])
        }
        _ => return (opening, Vec::new()),
    };
    (opening[field], opening["status"]) = (empty, "in_progress".into());
    let text = text.as_str().unwrap_or_default();
    (opening, pieces(&format!("response.{kind}.delta"), "delta", text))
}
