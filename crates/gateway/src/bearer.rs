//! Reading the bearer token of a call to the control API.

use http::HeaderMap;
use http::header::AUTHORIZATION;

/// Returns a hash of the token, because hashes compare in constant time.
pub fn bearer(headers: &HeaderMap) -> Option<blake3::Hash> {
    Some(blake3::hash(headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ")?))
}
