//! The request headers that pauseless reads or changes.

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue};

/// Each beta that a request names, in any number of headers.
pub fn betas(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(BETA).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// Whether this is the beta that a subscription's requests have, and a key's do not.
pub fn is_login_beta(beta: &str) -> bool {
    beta.starts_with("oauth-")
}

pub(super) fn is_long_context_beta(beta: &str) -> bool {
    beta.starts_with("context-1m")
}

/// The client's headers, for a body that we wrote. `signed` adds the beta for on-demand compaction.
pub fn for_rewrite(clients: &HeaderMap, signed: bool) -> HeaderMap {
    let mut headers = clients.clone();
    headers.remove(CONTENT_ENCODING);
    if signed && betas(clients).all(|beta| beta != COMPACTION_BETA) {
        let list: Vec<&str> = betas(clients).chain([COMPACTION_BETA]).collect();
        // All betas go in one header, since some servers read only the first header of a name.
        if let Ok(line) = HeaderValue::try_from(list.join(",")) {
            headers.insert(BETA, line);
        }
    }
    headers
}

/// The client's headers for a request of the gateway's own, which must not reuse the id of the
/// client's request.
pub(super) fn for_own_request(clients: &HeaderMap, signed: bool) -> HeaderMap {
    let mut headers = for_rewrite(clients, signed);
    headers.remove("x-client-request-id");
    headers
}

pub const API_KEY: &str = "x-api-key";
pub const BETA: HeaderName = HeaderName::from_static("anthropic-beta");
/// The beta that a request needs to ask for a signed summary, or to hold one.
const COMPACTION_BETA: &str = "compact-2026-09-04";
