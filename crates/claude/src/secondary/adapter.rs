//! Claude Code's side of overflow.

use std::sync::Arc;

use bytes::Bytes;
use client::overflow::{Adapter, TestCall, Translation};
use config::Settings;
use config::overflow::{Api, Secondary, Slot, Target};
use conversation::{History, Outbound, RequestInfo};
use http::{HeaderMap, HeaderName, Method};
use serde_json::{Value, json};

use super::exchange::Link;
use super::prompt::needs_anthropic;
use crate::api::{headers, own_request};

/// Overflow from a Claude plan, to any provider.
pub struct ToProvider;

impl Adapter for ToProvider {
    fn slot(&self) -> Slot {
        Slot::Provider
    }

    fn credential_check(
        &self,
        path: &str,
        clients: &HeaderMap,
        model: &str,
    ) -> (Method, String, Outbound) {
        let body = json!({ "model": model, "messages": [{ "role": "user", "content": "." }] });
        let request = Outbound {
            headers: headers::for_rewrite(clients, false),
            body: Bytes::from(body.to_string()).into(),
        };
        (Method::POST, path.replacen("/v1/messages", "/v1/messages/count_tokens", 1), request)
    }

    fn needs_plan(
        &self,
        secondary: &Secondary,
        history: &History,
        _: &RequestInfo,
    ) -> Option<&'static str> {
        (!secondary.is_native() && needs_anthropic(history.request()))
            .then_some("only Anthropic can answer this request")
    }

    /// The gateway gives no verdict itself, so Claude Code falls back on its own classifier.
    fn caveat(
        &self,
        settings: &Settings,
        secondary: &Secondary,
        history: &History,
        for_all_models: bool,
    ) -> Option<String> {
        if secondary.is_native() || !own_request::has_safeguards(history.request()) {
            return None;
        }
        let judge = if for_all_models {
            let model = settings.overflow_target(secondary, CLASSIFIER, false).id;
            format!("{model} answers them while overflow lasts")
        } else {
            "they stay on the plan while it takes them".into()
        };
        Some(format!(
            "auto mode: Anthropic's safety check does not run at {}. Claude Code now checks \
             actions with requests of its own, and {judge}. Shift+Tab picks another mode",
            secondary.name
        ))
    }

    fn path(&self, secondary: &Secondary) -> &'static str {
        if secondary.api == Api::Chat { "/chat/completions" } else { "/messages" }
    }

    fn headers(
        &self,
        secondary: &Secondary,
        key: Option<&str>,
        clients: &HeaderMap,
    ) -> Vec<(HeaderName, String)> {
        super::headers::for_provider(secondary, key, clients)
    }

    fn translation(&self, secondary: &Secondary, target: &Target) -> Option<Arc<dyn Translation>> {
        Some(Arc::new(Link::new(secondary, target)))
    }

    fn trial_request(&self, model: &str, trial: &TestCall, call_id: Option<&str>) -> Value {
        let TestCall { prompt, tool, description, schema, input, result, max_output_tokens } =
            trial;
        let mut messages = vec![json!({ "role": "user", "content": prompt })];
        if let Some(id) = call_id {
            let call = json!({ "type": "tool_use", "id": id, "name": tool, "input": input });
            let result = json!({ "type": "tool_result", "tool_use_id": id, "content": result });
            messages.push(json!({ "role": "assistant", "content": [call] }));
            messages.push(json!({ "role": "user", "content": [result] }));
        }
        json!({
            "model": model, "max_tokens": max_output_tokens, "stream": true, "messages": messages,
            "tools": [{ "name": tool, "description": description, "input_schema": schema }],
        })
    }
}

/// The model that Claude Code asks whether an action is safe.
const CLASSIFIER: &str = "claude-sonnet-5";
