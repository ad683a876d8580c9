//! The headers that a proxy passes on.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName};

/// Removes the headers that concern one connection only.
pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let is_named = |name: &HeaderName| {
        let lists = headers.get_all(CONNECTION).iter();
        lists
            .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
            .any(|it| it.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
    };
    let own = headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str()) || is_named(name));
    for name in own.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers
}

const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];
