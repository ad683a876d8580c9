//! What overflow must know of Claude Code before it diverts a request, and tell its user after.

use bytes::Bytes;
use conversation::{History, Outbound};
use http::HeaderMap;
use http::header::USER_AGENT;
use serde_json::json;

use crate::api::{headers, own_request};

/// Whether Claude Code itself has made the request, and not another program that uses the gateway.
pub fn is_from_claude_code(headers: &HeaderMap) -> bool {
    headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"claude-cli"))
}

/// A free request, and its path, that succeeds only with a good credential.
pub fn credential_check(path: &str, clients: &HeaderMap, model: &str) -> (String, Outbound) {
    let body = json!({ "model": model, "messages": [{ "role": "user", "content": "." }] });
    let request = Outbound {
        headers: headers::for_rewrite(clients, false),
        body: Bytes::from(body.to_string()).into(),
    };
    (path.replacen("/v1/messages", "/v1/messages/count_tokens", 1), request)
}

/// Whether the request asks for auto mode's safety check, which only Anthropic's servers run.
pub fn is_in_auto_mode(history: &History) -> bool {
    own_request::has_safeguards(history.request())
}

/// Says that the client falls back on its own classifier. `judge` is the secondary's model that
/// answers for [`CLASSIFIER`], unless the plan still does.
pub fn auto_mode_notice(provider: &str, judge: Option<&str>) -> String {
    let judge = match judge {
        Some(model) => format!("{model} answers them while overflow lasts"),
        None => "they stay on the plan while it takes them".into(),
    };
    format!(
        "auto mode: Anthropic's safety check does not run at {provider}. Claude Code now checks \
         actions with requests of its own, and {judge}. Shift+Tab picks another mode"
    )
}

/// The model that Claude Code asks whether an action is safe.
pub const CLASSIFIER: &str = "claude-sonnet-5";
