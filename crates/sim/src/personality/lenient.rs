//! A request as a server reads it that translates it for a model of its own: what has no
//! translation is dropped without an error. The rest goes through the vendor's parser.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::catalog::Spec;
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{Login, header};
use crate::responses::item::shape;
use crate::{Kind, Personality, Record, Usage};

pub(crate) struct Translated {
    pub body: Vec<u8>,
    model: String,
    /// What the request was for, if the field that says so was dropped.
    ignored: Option<Kind>,
    dropped_summary: bool,
}

impl Translated {
    pub fn messages(body: &[u8]) -> Checked<Self> {
        let mut body = object(body)?;
        let ignored = if !body["compaction"].is_null() {
            Some(Kind::SignedSummary)
        } else {
            (body["max_tokens"] == 0).then_some(Kind::KeepWarm)
        };
        let mut dropped_summary = false;
        retain(&mut body["messages"], |message| {
            keep_fields(message, "role content");
            retain(&mut message["content"], |block| {
                dropped_summary |= block["type"] == "compaction";
                translate_block(block)
            });
            message["content"] != json!([])
        });
        retain(&mut body["system"], translate_block);
        retain(&mut body["tools"], |tool| {
            keep_fields(tool, "name description input_schema");
            tool["input_schema"].is_object()
        });
        keep_fields(&mut body["thinking"], "type");
        keep_fields(&mut body["output_config"], "format");
        keep_fields(
            &mut body,
            "model messages system tools max_tokens stream thinking output_config",
        );
        if body["max_tokens"] == 0 {
            body["max_tokens"] = Value::Null;
        }
        // The server caches each prompt whole, wherever the client has put its markers.
        body["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"});
        let stand_in = (Spec::find(model_of(&body)).is_none()).then_some("claude-opus-5-6");
        Ok(Self::new(body, stand_in, ignored, dropped_summary))
    }

    pub fn responses(body: &[u8], personality: Personality) -> Checked<Self> {
        let mut body = object(body)?;
        let has = |kind: &str| {
            body["input"].as_array().is_some_and(|all| all.iter().any(|it| it["type"] == kind))
        };
        let (dropped_summary, has_trigger) = (has("compaction"), has("compaction_trigger"));
        require!(
            !(personality.is_llama_cpp && (dropped_summary || has_trigger)),
            "Cannot determine type of 'item'"
        );
        let ignored = match body["prompt_cache_options"]["prewarm"] == true {
            true => Some(Kind::KeepWarm),
            false => has_trigger.then_some(Kind::ClientCompaction),
        };
        retain(&mut body["input"], |item| {
            let kind = item["type"].as_str().unwrap_or("message");
            let is_sealed = matches!(kind, "reasoning" | "compaction" | "compaction_trigger");
            let Some((_, fields)) = shape(kind) else { return false };
            keep_fields(item, &format!("type {fields}"));
            !is_sealed
        });
        keep_fields(&mut body["reasoning"], "effort");
        keep_fields(&mut body["text"], "format");
        keep_fields(
            &mut body,
            "model input instructions tools stream include reasoning text tool_choice \
             max_output_tokens",
        );
        let stand_in = (Spec::find_gpt(model_of(&body)).is_none()).then_some("gpt-6.3-astra");
        Ok(Self::new(body, stand_in, ignored, dropped_summary))
    }

    /// Puts back into the record what the client had asked for.
    pub fn describe(&self, record: &mut Record) {
        record.model.clone_from(&self.model);
        record.kind = self.ignored.unwrap_or(record.kind);
        record.is_ignored = self.ignored.is_some();
        record.dropped_summary = self.dropped_summary;
    }

    /// `stand_in` is the model that serves a name which the catalogue lacks.
    fn new(
        mut body: Value,
        stand_in: Option<&str>,
        ignored: Option<Kind>,
        dropped_summary: bool,
    ) -> Self {
        let model = model_of(&body).to_owned();
        body["model"] = stand_in.unwrap_or(&model).into();
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null());
        }
        Self { body: body.to_string().into_bytes(), model, ignored, dropped_summary }
    }
}

/// Any credential is good, and so is none.
pub(crate) fn authenticate(headers: &HeaderMap) -> Login {
    let credential = header(headers, "x-api-key").or(header(headers, "authorization"));
    Login { account: Digest::of(credential.unwrap_or_default()), subscription: false }
}

/// The usage of a server that has no fee for writing to its cache.
pub(crate) fn without_cache_writes(usage: Usage) -> Usage {
    Usage {
        input: usage.input + usage.cache_write(),
        cache_write_5m: 0,
        cache_write_1h: 0,
        ..usage
    }
}

/// Returns whether the block has a translation.
fn translate_block(block: &mut Value) -> bool {
    let fields = match block["type"].as_str() {
        Some("text") if block["text"].as_str().is_some_and(|it| !it.trim().is_empty()) => {
            "type text"
        }
        Some("image" | "document") => "type source",
        Some("tool_use") => "type id name input",
        Some("tool_result") => {
            retain(&mut block["content"], translate_block);
            "type tool_use_id content is_error"
        }
        _ => return false,
    };
    keep_fields(block, fields);
    true
}

fn object(body: &[u8]) -> Checked<Value> {
    Ok(Value::Object(serde_json::from_slice(body)?))
}

fn model_of(body: &Value) -> &str {
    body["model"].as_str().unwrap_or_default()
}

/// Keeps the objects of a list for which `translate` returns true.
fn retain(list: &mut Value, mut translate: impl FnMut(&mut Value) -> bool) {
    if let Value::Array(entries) = list {
        entries.retain_mut(|entry| entry.is_object() && translate(entry));
    }
}

fn keep_fields(object: &mut Value, names: &str) {
    if let Value::Object(fields) = object {
        fields.retain(|name, _| names.split(' ').any(|kept| kept == name));
    }
}
