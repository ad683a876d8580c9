//! The headers by which ChatGPT's backend names a limit and routes a login.

use axum::http::HeaderMap;

use crate::error::{Checked, require};
use crate::limits::Headers;
use crate::request::{Login, header};

const ROUTING_COOKIES: [&str; 2] = ["__oailb", "__cflb"];

/// A cookie is set until it comes back. One that another account was given is refused, so that a
/// test notices a cookie jar that accounts share.
pub(crate) fn reply_headers(request: &HeaderMap, login: Login) -> Checked<Headers> {
    let issued = format!("sim-route-{:x}", login.account.0);
    let mut headers = vec![("x-codex-active-limit".into(), "premium".into())];
    for name in ROUTING_COOKIES {
        let mut cookies = header(request, "cookie").unwrap_or_default().split(';');
        match cookies.find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('=')) {
            Some(value) => require!(value == issued, "cookie: {name} is another account's"),
            None => {
                headers.push(("set-cookie".into(), format!("{name}={issued}; Path=/; HttpOnly")));
            }
        }
    }
    Ok(headers)
}
