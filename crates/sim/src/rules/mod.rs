//! What the API refuses.

pub(crate) mod beta;
pub(crate) mod compaction;
mod dialogue;
mod parameters;
pub(crate) mod resumption;
pub(crate) mod thinking;
pub(crate) mod tools;

use axum::http::HeaderMap;

use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{Login, has_beta, header};
use crate::responses::login::is_openai_credential;
use crate::{ApiError, Config, Kind, Request};

/// No header may come on two lines, unless the test's own client sends it so.
pub(crate) fn single_headers(headers: &HeaderMap, config: &Config) -> Checked {
    for name in headers.keys().filter(|name| !config.repeated_headers.contains(&name.as_str())) {
        require!(headers.get_all(name).iter().count() == 1, "{name}: header is repeated");
    }
    Ok(())
}

/// Any credential but OpenAI's is good. What follows a `#` in it is no part of the account, so that a test can
/// refresh a token.
pub(crate) fn authenticate(headers: &HeaderMap) -> Checked<Login> {
    let key = header(headers, "x-api-key").filter(|key| !key.is_empty());
    let token = header(headers, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    // The SDKs send an API key as a bearer too.
    let key = key.or(token.filter(|token| token.starts_with("sk-ant-api")));
    let credential = key.or(token).ok_or(ApiError::new(401, "x-api-key header is required"))?;
    if is_openai_credential(credential) || headers.contains_key("chatgpt-account-id") {
        return Err(ApiError::new(401, "This credential is OpenAI's."));
    }
    if key.is_none() && !has_beta(headers, beta::OAUTH) {
        return Err(ApiError::new(401, "OAuth authentication is currently not supported."));
    }
    let version = header(headers, "anthropic-version");
    require!(version.is_some(), "anthropic-version: header is required");
    require!(
        matches!(version, Some("2023-06-01" | NEW_VERSION)),
        "anthropic-version: not a valid version"
    );
    let account = credential.split_once('#').map_or(credential, |(account, _)| account);
    Ok(Login { account: Digest::of(account), subscription: key.is_none() })
}

/// Every rule that needs neither the thinking signatures nor the size of the prompt.
pub(crate) fn check(request: &Request, config: &Config) -> Checked {
    config.personality.check_roles(request)?;
    if config.personality.lenient {
        return dialogue::check(request);
    }
    compaction::check(request, config)?;
    beta::check(request)?;
    let is_own = request.kind.is_summary() || request.kind == Kind::KeepWarm;
    require!(
        !(is_own && request.params.has_safeguards) || config.unknowns.safeguards_without_turn,
        "safeguards: not available for this request"
    );
    parameters::check(request)?;
    resumption::check(request)?;
    dialogue::check(request)?;
    tools::check(request)
}

const NEW_VERSION: &str = "2026-10-21";
