//! Whose request it is, and which vendor it was meant for.

use axum::http::HeaderMap;

use crate::ApiError;
use crate::digest::Digest;
use crate::error::Checked;
use crate::request::{Login, header};

pub(super) const ACCOUNT: &str = "chatgpt-account-id";
pub(super) const BACKEND: &str = "/backend-api/codex/";

/// Both vendors have `/v1/models`, so there the client's own header decides.
pub(crate) fn is_for_openai(path: &str, headers: &HeaderMap) -> bool {
    let path = path.split('?').next().unwrap_or_default();
    path.ends_with("/responses")
        || path.contains(BACKEND)
        || (!path.contains("/v1/messages") && headers.contains_key("originator"))
}

/// A ChatGPT token is a JWT.
pub(crate) fn is_openai_credential(credential: &str) -> bool {
    ["sk-proj-", "sk-svcacct-", "eyJ"].iter().any(|opening| credential.starts_with(opening))
}

/// Any credential but Anthropic's is good. What follows a `#` in a key is no part of the account.
pub(super) fn authenticate(path: &str, headers: &HeaderMap) -> Checked<Login> {
    let refused = |message: &str| Err(ApiError::new(401, message).with_code("invalid_api_key"));
    let Some(token) = header(headers, "authorization").and_then(|it| it.strip_prefix("Bearer "))
    else {
        return refused("Missing bearer authentication in header");
    };
    let is_anthropics = |name: &str| name == "x-api-key" || name.starts_with("anthropic-");
    if token.starts_with("sk-ant-") || headers.keys().any(|name| is_anthropics(name.as_str())) {
        return refused("This credential is Anthropic's.");
    }
    match header(headers, ACCOUNT) {
        Some(_) if token.starts_with("sk-") => refused("An API key has no ChatGPT account."),
        Some(account) => Ok(Login { account: Digest::of(account), subscription: true }),
        None if path.contains(BACKEND) || token.starts_with("eyJ") => {
            refused("A ChatGPT account is required.")
        }
        None => {
            let account = token.split_once('#').map_or(token, |(account, _)| account);
            Ok(Login { account: Digest::of(account), subscription: false })
        }
    }
}
