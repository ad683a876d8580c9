//! Codex's side of overflow: the same request, made with an API key in place of the login.
//!
//! Ciphertext belongs to the account that made it. Reasoning can be left out, which the step down
//! does once the other account rejects it. A compaction item or an agent's message cannot, since
//! nothing else holds what it says.

use bytes::Bytes;
use client::overflow::{Adapter, TestCall};
use config::overflow::{Secondary, Slot};
use conversation::{Class, History, Outbound, RequestInfo};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Method};
use serde_json::{Value, json};
use wire::{Splice, json};

use super::form::Form;
use super::headers;
use super::item::{ResponsesHistory, text_block};

/// Overflow from a ChatGPT plan, to OpenAI's API.
pub struct ToApiKey;

impl Adapter for ToApiKey {
    fn slot(&self) -> Slot {
        Slot::OpenAiKey
    }

    fn fixed_url_setting(&self) -> Option<&'static str> {
        Some("upstream.openai_url")
    }

    fn credential_check(
        &self,
        path: &str,
        clients: &HeaderMap,
        _: &str,
    ) -> (Method, String, Outbound) {
        let base = path.split_once("/responses").map_or("", |(base, _)| base);
        let version = clients.get("version").and_then(|version| version.to_str().ok());
        let is_plain =
            |version: &&str| version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        let query = version.filter(is_plain).map(|version| format!("?client_version={version}"));
        let request =
            Outbound { headers: headers::for_own_request(clients), body: Bytes::new().into() };
        (Method::GET, format!("{base}/models{}", query.unwrap_or_default()), request)
    }

    fn needs_plan(&self, _: &Secondary, _: &History, info: &RequestInfo) -> Option<&'static str> {
        matches!(info.class, Class::Compaction { .. }).then_some(
            "Codex's own compaction waits for the plan, which might not be able to read one that \
             the key has made",
        )
    }

    fn has_sealed_items(&self, history: &History) -> bool {
        (0..history.message_count()).any(|index| {
            matches!(history.detail(index).form, Form::AgentMessage | Form::Compaction)
        })
    }

    /// A plan covers fast mode, and on a key it doubles the price.
    fn fit(&self, splice: &mut Splice<'_>, info: &RequestInfo) {
        if !info.login {
            return;
        }
        splice.set("service_tier", None);
        if let Some(metadata) = splice.request().object(METADATA) {
            let kept = OF_THE_LOGIN.iter().fold(metadata, |metadata, name| metadata.without(name));
            splice.set(METADATA, Some(kept.to_string()));
        }
    }

    fn path(&self, _: &Secondary) -> &'static str {
        "/responses"
    }

    fn headers(
        &self,
        _: &Secondary,
        key: Option<&str>,
        clients: &HeaderMap,
    ) -> Vec<(HeaderName, String)> {
        let passed = clients.iter().filter(|(name, _)| SENT_WITH_A_KEY.contains(&name.as_str()));
        let passed = passed.filter_map(|(name, value)| {
            Some((name.clone(), str::from_utf8(value.as_bytes()).ok()?.to_owned()))
        });
        let bearer = key.map(|key| (AUTHORIZATION, format!("Bearer {key}")));
        passed.chain([(CONTENT_TYPE, json::CONTENT_TYPE.into())]).chain(bearer).collect()
    }

    /// The token for sticky routing is not passed on, since the client would later send it to the
    /// plan.
    fn reply_headers(&self) -> &'static [&'static str] {
        &["x-reasoning-included", "x-request-id", "openai-model"]
    }

    fn trial_request(&self, model: &str, trial: &TestCall, call_id: Option<&str>) -> Value {
        let TestCall { prompt, tool, description, schema, input, result, max_output_tokens } =
            trial;
        let mut items =
            vec![json!({ "type": "message", "role": "user", "content": [text_block(prompt)] })];
        if let Some(id) = call_id {
            let arguments = input.to_string();
            items.extend([
                json!({ "type": "function_call", "call_id": id, "name": tool, "arguments": arguments }),
                json!({ "type": "function_call_output", "call_id": id, "output": result }),
            ]);
        }
        let tool = json!({ "type": "function", "name": tool, "description": description, "parameters": schema });
        json!({
            "model": model, "input": items, "tools": [tool], "reasoning": { "effort": "low" },
            "max_output_tokens": max_output_tokens, "stream": true, "store": false,
        })
    }
}

/// The headers that Codex sends when it runs on a key itself.
const SENT_WITH_A_KEY: [&str; 15] = [
    "accept",
    "originator",
    "session-id",
    "thread-id",
    "user-agent",
    "version",
    "x-client-request-id",
    "x-codex-beta-features",
    "x-codex-exclude",
    "x-codex-exclude-stream-fields",
    "x-codex-parent-thread-id",
    "x-codex-turn-metadata",
    "x-codex-window-id",
    "x-openai-internal-codex-responses-lite",
    "x-openai-subagent",
];
const METADATA: &str = "client_metadata";
const OF_THE_LOGIN: [&str; 2] = ["guardian_credits_requested", headers::TURN_STATE];
