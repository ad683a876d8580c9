//! Gemini's endpoint for OpenAI's clients, where it differs from plain Chat Completions.

use serde_json::{Value, json};

use super::{list, list_mut, take};
use crate::ApiError;
use crate::digest::Digest;
use crate::error::{Checked, require};

/// Checks and removes what is Gemini's own. Signatures are bound to `signer`: the account and the
/// model. The API demands them only in the current turn, and this in every turn.
pub(super) fn as_chat(body: &mut Value, signer: Digest) -> Checked {
    for (index, tool) in list(&body["tools"]).enumerate() {
        let place = format!("tools[0].function_declarations[{index}].parameters");
        check_schema(&tool["function"]["parameters"], &place)?;
    }
    if let Some(schema) = body.pointer("/response_format/json_schema/schema") {
        check_schema(schema, "generation_config.response_schema")?;
    }
    for message in list_mut(&mut body["messages"]) {
        if message.get("reasoning_content").is_some() {
            return Err(unknown_name("reasoning_content", "messages"));
        }
        if message["role"] == "tool" {
            take(message, "name");
        }
        let given = take(message, "extra_content");
        require!(given.is_null() || given == signature(signer, TEXT), "{CORRUPTED}");
        for (index, call) in
            message.get_mut("tool_calls").into_iter().flat_map(list_mut).enumerate()
        {
            let given = take(call, "extra_content");
            require!(
                index > 0 || !given.is_null(),
                "Function call is missing a thought_signature in functionCall parts."
            );
            let is_own = given == signature(signer, call["id"].as_str().unwrap_or_default());
            let is_skipped =
                given["google"]["thought_signature"] == "skip_thought_signature_validator";
            require!(given.is_null() || (index == 0 && (is_own || is_skipped)), "{CORRUPTED}");
        }
    }
    Ok(())
}

/// Its reasoning stays hidden, and is counted only in the total. The first call is signed, or else
/// the message.
pub(super) fn complete(completion: &mut Value, signer: Digest) {
    let choice = &mut completion["choices"][0];
    if choice["finish_reason"] == "tool_calls" {
        choice["finish_reason"] = "stop".into();
    }
    let said = &mut choice["message"];
    take(said, "reasoning_content");
    match said["tool_calls"].get_mut(0) {
        Some(call) => {
            call["extra_content"] = signature(signer, call["id"].as_str().unwrap_or_default())
        }
        None => said["extra_content"] = signature(signer, TEXT),
    }
    let usage = &mut completion["usage"];
    let [prompt, output] =
        ["prompt_tokens", "completion_tokens"].map(|it| usage[it].as_u64().unwrap_or(0));
    *usage = json!({"prompt_tokens": prompt, "completion_tokens": output / 2, "total_tokens": prompt + output});
}

/// Each call comes whole, with no index.
pub(super) fn deltas(said: &Value) -> Vec<Value> {
    let calls = list(&said["tool_calls"]).map(|call| json!({"tool_calls": [call]}));
    let signed = said.get("extra_content").map(|extra| json!({"extra_content": extra}));
    [json!({"role": "assistant", "content": said["content"]})]
        .into_iter()
        .chain(calls)
        .chain(signed)
        .collect()
}

pub(super) fn envelope(error: &ApiError, too_long: Option<(&str, &str)>) -> Value {
    let message = too_long.map_or(error.message.clone(), |(size, window)| {
        format!("The input token count ({size}) exceeds the maximum number of tokens allowed ({window}).")
    });
    json!([{"error": {"code": error.status, "message": message, "status": "INVALID_ARGUMENT"}}])
}

fn signature(signer: Digest, subject: &str) -> Value {
    let signed = signer.then(Digest::of(subject));
    json!({"google": {"thought_signature": format!("Ep/+{:016x}==", signed.0)}})
}

fn check_schema(schema: &Value, place: &str) -> Checked {
    for (name, value) in schema.as_object().into_iter().flatten() {
        if !KEYWORDS.split(' ').any(|known| known == name) {
            return Err(unknown_name(name, place));
        }
        let is_defined =
            |name: &Value| name.as_str().is_some_and(|it| schema["properties"].get(it).is_some());
        let is_valid = match name.as_str() {
            "type" => value.is_string() && (value != "array" || schema["items"].is_object()),
            "enum" => list(value).all(Value::is_string),
            "format" => value == "enum" || value == "date-time" || schema["type"] != "string",
            "required" => list(value).all(is_defined),
            _ => true,
        };
        require!(is_valid, "GenerateContentRequest.{place}.{name}: invalid value");
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
    let mut inner = properties.chain(list(&schema["anyOf"])).chain(schema.get("items"));
    inner.try_for_each(|schema| check_schema(schema, place))
}

fn unknown_name(name: &str, place: &str) -> ApiError {
    ApiError::invalid(format!(
        "Invalid JSON payload received. Unknown name \"{name}\" at '{place}': Cannot find field."
    ))
}

const KEYWORDS: &str = "type format title description nullable enum items minItems maxItems \
    properties required minProperties maxProperties minLength maxLength pattern example anyOf \
    propertyOrdering default minimum maximum";
const TEXT: &str = "text";
const CORRUPTED: &str = "Corrupted thought signature.";
