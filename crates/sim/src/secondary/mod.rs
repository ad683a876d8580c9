//! Other providers. They refuse whatever is Anthropic's alone, and answer with what Anthropic would
//! refuse: made-up signatures, blank text, and call ids that are ill-formed.
//!
//! A request that passes becomes an ordinary one, so the same model, rules and faults apply.

mod chat;
mod gemini;
pub(crate) mod ids;
mod mistral;

use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::ApiError;
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{Login, header};

/// Which provider the simulator is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Anthropic,
    /// The core of Messages, for any model name.
    Messages,
    /// Chat Completions, for any model name.
    Chat,
    /// Chat Completions with thought signatures, and a subset of JSON Schema.
    Gemini,
    /// Chat Completions with short ids, a strict order of roles, and reasoning in the content.
    Mistral,
}

impl Profile {
    pub(crate) fn speaks_chat(self) -> bool {
        matches!(self, Self::Chat | Self::Gemini | Self::Mistral)
    }

    pub(crate) fn endpoint(self) -> &'static str {
        if self.speaks_chat() { "chat/completions" } else { "messages" }
    }

    /// The model that was named, and the request as Anthropic would take it.
    pub(crate) fn admit(self, body: &[u8], login: Login) -> Checked<(String, Value)> {
        let mut body: Value = serde_json::from_slice(body)?;
        let model =
            body["model"].as_str().ok_or(ApiError::invalid("model is required"))?.to_owned();
        match self {
            Self::Gemini => gemini::as_chat(&mut body, signer(login, &model))?,
            Self::Mistral => mistral::as_chat(&mut body)?,
            _ => {}
        }
        let mut body = if self.speaks_chat() { chat::as_messages(&body)? } else { plain(body)? };
        take_own_ids(&mut body);
        require!(
            body["max_tokens"]
                .as_u64()
                .is_some_and(|count| (1..=MAX_OUTPUT_TOKENS).contains(&count)),
            "max_tokens must be from 1 to {MAX_OUTPUT_TOKENS}"
        );
        (body["model"], body["thinking"]) = ("claude-opus-5-6".into(), json!({"type": "adaptive"}));
        Ok((model, body))
    }

    /// The reply of Anthropic's model, as this provider gives it.
    pub(crate) fn reply(self, mut message: Value, model: &str, login: Login) -> Value {
        spoil(&mut message, model);
        if !self.speaks_chat() {
            return message;
        }
        let mut completion = chat::completion(&message);
        match self {
            Self::Gemini => gemini::complete(&mut completion, signer(login, model)),
            Self::Mistral => mistral::complete(&mut completion),
            _ => {}
        }
        completion
    }

    /// The data of the events of a completion.
    pub(crate) fn chunks(self, completion: &Value) -> Vec<String> {
        let said = &completion["choices"][0]["message"];
        let deltas = match self {
            Self::Gemini => gemini::deltas(said),
            Self::Mistral => mistral::deltas(said),
            _ => chat::deltas(said),
        };
        chat::chunks(deltas, completion)
    }

    pub(crate) fn envelope(self, error: &ApiError, request_id: &str) -> Value {
        if self == Self::Anthropic {
            return error.envelope(request_id);
        }
        let counts = error
            .message
            .strip_prefix("prompt is too long: ")
            .and_then(|rest| rest.strip_suffix(" maximum")?.split_once(" tokens > "));
        match self {
            Self::Gemini => return gemini::envelope(error, counts),
            Self::Mistral => return mistral::envelope(error, counts),
            _ => {}
        }
        let message = counts.map_or(error.message.clone(), |(size, window)| {
            format!("This model's maximum context length is {window} tokens. However, your messages resulted in {size} tokens.")
        });
        json!({"error": {"message": message, "type": "provider_error", "code": error.status}})
    }
}

pub(crate) fn authenticate(headers: &HeaderMap) -> Checked<Login> {
    require!(!headers.contains_key("anthropic-beta"), "anthropic-beta: unknown header");
    let token = header(headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    let key = token.or(header(headers, "x-api-key")).ok_or(ApiError::new(401, "No API key"))?;
    Ok(Login { account: Digest::of(key), subscription: false })
}

fn signer(login: Login, model: &str) -> Digest {
    login.account.then(Digest::of(model))
}

/// A provider takes the ids that it has made, which the rules for Anthropic's would refuse.
fn take_own_ids(body: &mut Value) {
    let blocks =
        list_mut(&mut body["messages"]).flat_map(|message| list_mut(&mut message["content"]));
    for (name, value) in blocks.filter_map(Value::as_object_mut).flatten() {
        if let ("id" | "tool_use_id", Some(id)) = (name.as_str(), value.as_str()) {
            *value = id.replace(OWN_ID_START, "call_").into();
        }
    }
}

fn spoil(message: &mut Value, model: &str) {
    let Value::Array(mut content) = message["content"].take() else { return };
    for block in &mut content {
        if let Some(id) = block["id"].as_str() {
            block["id"] = format!("{OWN_ID_START}{}", ids::random_part(id)).into();
        } else if block["type"] == "thinking" {
            block["signature"] = SIGNATURE.into();
        }
    }
    if let Some(first_call) = content.iter().position(|block| block["type"] == "tool_use") {
        content.insert(first_call, json!({"type": "text", "text": "\n\n"}));
    }
    (message["content"], message["model"]) = (content.into(), model.into());
}

fn plain(mut body: Value) -> Checked<Value> {
    let fields = "model messages system tools tool_choice max_tokens stream temperature top_p stop_sequences";
    only(&body, fields)?;
    list(&body["system"]).try_for_each(plain_block)?;
    list(&body["tools"]).try_for_each(|tool| only(tool, "name description input_schema"))?;
    for message in list_mut(&mut body["messages"]) {
        only(message, "role content")?;
        require!(message["role"] != "system", "role: must be user or assistant");
        if let Value::Array(blocks) = &mut message["content"] {
            blocks.retain(|block| block["signature"] != SIGNATURE);
            blocks.iter().try_for_each(plain_block)?;
        }
    }
    Ok(body)
}

fn plain_block(block: &Value) -> Checked {
    let fields = match block["type"].as_str().unwrap_or_default() {
        "text" => "type text",
        "image" => "type source",
        "tool_use" => "type id name input",
        "tool_result" => "type tool_use_id content is_error",
        other => return Err(ApiError::invalid(format!("unsupported block type: {other}"))),
    };
    only(block, fields)?;
    list(&block["content"]).try_for_each(plain_block)
}

fn only(object: &Value, fields: &str) -> Checked {
    let mut given = object.as_object().into_iter().flat_map(|object| object.keys());
    let unknown = given.find(|name| !fields.split(' ').any(|field| field == *name));
    unknown.map_or(Ok(()), |name| Err(ApiError::extra_input(name)))
}

fn list_mut(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    value.as_array_mut().into_iter().flatten()
}

/// Removes a member. It is null if there is none.
fn take(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|object| object.remove(name)).unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

const OWN_ID_START: &str = "functions.call:";
const SIGNATURE: &str = "made-up-signature";
const MAX_OUTPUT_TOKENS: u64 = 32_768;
