//! The secret that a call of the control API brings.

use http::HeaderMap;
use http::header::AUTHORIZATION;

/// As a hash, since those compare in constant time.
pub fn bearer(headers: &HeaderMap) -> Option<blake3::Hash> {
    Some(blake3::hash(headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ")?))
}
