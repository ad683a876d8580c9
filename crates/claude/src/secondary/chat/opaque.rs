//! What a Chat Completions message has beside its text and calls, joined from its chunks.

use serde_json::{Map, Value, json};
use wire::json::Object;

use crate::secondary::output::{Output, REASONING_FIELDS};

#[derive(Default)]
pub struct Opaque {
    members: Map<String, Value>,
    /// Mistral's reasoning: the text of its `thinking` parts, and their other members.
    thinking: Option<(String, Map<String, Value>)>,
}

impl Opaque {
    /// Chunks also have members that describe only the chunk, so these are taken by name.
    pub fn take(&mut self, delta: &Object) {
        for (name, json) in delta.members().filter(|(name, _)| is_wanted_back(name)) {
            match (self.members.get_mut(name), serde_json::from_str(json).unwrap_or_default()) {
                (_, Value::Null) => {}
                (_, Value::String(text)) if text.is_empty() => {}
                (_, Value::Array(items)) if items.is_empty() => {}
                (Some(Value::String(all)), Value::String(more))
                    if REASONING_FIELDS.contains(&name) =>
                {
                    *all += &more;
                }
                (Some(Value::Array(all)), Value::Array(more)) => {
                    more.into_iter().for_each(|detail| add_detail(all, detail));
                }
                (_, value) => _ = self.members.insert(name.into(), value),
            }
        }
    }

    /// Takes one part of a message's content, if that is reasoning.
    pub fn take_thinking(&mut self, part: &Object) {
        let Some(pieces) = part.get("thinking").and_then(wire::json::objects) else { return };
        let (text, others) = self.thinking.get_or_insert_default();
        text.extend(pieces.iter().filter_map(|piece| piece.text("text")));
        for (name, json) in part.members().filter(|(_, json)| *json != "null") {
            others.insert(name.into(), serde_json::from_str(json).unwrap_or_default());
        }
    }

    pub fn hand_over(mut self, output: &mut Output) {
        // Some servers send the same text under both names.
        if self.members.contains_key(REASONING_FIELDS[0]) {
            self.members.remove(REASONING_FIELDS[1]);
        }
        for (name, value) in self.members {
            output.members.set(&name, &value.to_string());
        }
        if let Some((text, mut part)) = self.thinking {
            part.insert("thinking".into(), json!([{ "type": "text", "text": text }]));
            output.thinking_blocks.push(Value::from(part).to_string());
        }
    }
}

fn is_wanted_back(name: &str) -> bool {
    name == "extra_content" || WANTED_WORDS.iter().any(|word| name.contains(word))
}

/// OpenRouter sends the text of one entry of `reasoning_details` in pieces, and its signature last.
fn add_detail(all: &mut Vec<Value>, detail: Value) {
    let continues = |last: &&mut Value| {
        let is_text = detail["type"] == "reasoning.text" || detail["type"] == "reasoning.summary";
        is_text && last["type"] == detail["type"] && last["index"] == detail["index"]
    };
    let (Some(last), Some(members)) = (all.last_mut().filter(continues), detail.as_object()) else {
        return all.push(detail);
    };
    for (name, value) in members.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match (&mut last[name], value) {
            (Value::String(text), Value::String(more)) if name == "text" || name == "summary" => {
                *text += more;
            }
            (old, value) => *old = value.clone(),
        }
    }
}

const WANTED_WORDS: [&str; 4] = ["reasoning", "signature", "encrypted", "thinking"];
