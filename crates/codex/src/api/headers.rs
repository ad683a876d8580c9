//! The request headers that pauseless reads or changes.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use conversation::Claim;
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use serde_json::Value;

/// A request is known to be for this API by its path, by Codex's headers, or by an OpenAI key.
pub(super) fn claim<'a>(target: &'a str, headers: &HeaderMap) -> Option<Claim<'a>> {
    let below = |base: &str| target.strip_prefix(base).filter(|rest| rest.starts_with('/'));
    let target = BASE_PATHS.into_iter().find_map(below).unwrap_or(target);
    let path = target.split('?').next().unwrap_or_default();
    let has_header = |prefixes: &[&str]| {
        headers.keys().any(|name| prefixes.iter().any(|prefix| name.as_str().starts_with(prefix)))
    };
    let is_key = |token: &str| token.starts_with("sk-") && !token.starts_with("sk-ant-");
    let is_ours = path.split('/').any(|segment| segment == "responses")
        || (!path.starts_with("/messages")
            && !has_header(&ANTHROPIC_HEADERS)
            && (has_header(&OWN_HEADERS) || bearer(headers).is_some_and(is_key)));
    let is_certain = has_header(&OWN_HEADERS) || bearer(headers).is_none();
    is_ours.then_some(Claim { target, is_certain })
}

/// Whether the request is made on a ChatGPT login, and not with a key.
pub fn is_login(headers: &HeaderMap) -> bool {
    headers.contains_key(ACCOUNT_ID)
}

/// What a ChatGPT token, which is a JWT, says of its account.
pub fn account_claims(token: &str) -> Option<Value> {
    let claims = token.split('.').nth(1)?.trim_end_matches('=');
    let mut claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    Some(claims.get_mut("https://api.openai.com/auth")?.take())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()?.split_whitespace().nth(1)
}

/// The client's headers, for a body that we wrote.
pub fn for_rewrite(clients: &HeaderMap) -> HeaderMap {
    let mut headers = clients.clone();
    headers.remove(CONTENT_ENCODING);
    headers
}

/// The client's headers for a request of the gateway's own. The turn's token is removed, since that
/// turn may have ended. The gateway adds the token of the turn that is under way, if there is one.
pub(super) fn for_own_request(clients: &HeaderMap) -> HeaderMap {
    let mut headers = for_rewrite(clients);
    headers.remove(TURN_STATE);
    headers
}

pub const ACCOUNT_ID: &str = "chatgpt-account-id";
/// The server's token for routing the requests of one turn alike.
pub const TURN_STATE: &str = "x-codex-turn-state";

const BASE_PATHS: [&str; 2] = ["/v1", "/backend-api/codex"];
const OWN_HEADERS: [&str; 4] = ["originator", ACCOUNT_ID, "x-codex-", "x-openai-"];
const ANTHROPIC_HEADERS: [&str; 3] = ["anthropic-", "x-claude-", "x-app"];
