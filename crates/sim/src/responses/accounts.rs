//! What Codex asks of `chatgpt_base_url`: accounts, plugins and analytics. None of it is recorded.

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::login::{ACCOUNT, BACKEND};
use crate::request::header;

/// `None` for any other request. The TUI does not start until it knows its workspace's routing.
pub(crate) fn answer(request: &Parts) -> Option<Response> {
    let path = request.uri.path();
    if !path.starts_with("/backend-api/") || path.starts_with(BACKEND) {
        return None;
    }
    if !path.ends_with("/accounts/check") {
        return Some(StatusCode::NOT_FOUND.into_response());
    }
    let host = header(&request.headers, "host").unwrap_or_default();
    let account = json!({
        "id": header(&request.headers, ACCOUNT),
        "workspace_backend_origin": format!("https://{host}"),
        "account_routing_override": "NO_CONSTRAINT",
    });
    Some(Json(json!({"accounts": [account]})).into_response())
}
