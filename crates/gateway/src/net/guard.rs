//! Keeping web pages out. Loopback alone does not: a page can send requests there, and can rebind
//! its own name to it.

use std::net::{IpAddr, SocketAddr};

use conversation::ApiError;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};

pub fn check(headers: &HeaderMap, own: SocketAddr) -> Result<(), ApiError> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |reason: &str| Err(ApiError::new(StatusCode::FORBIDDEN, reason));
    let host = text(HOST.as_str()).unwrap_or_default();
    if !host.parse().is_ok_and(|host| is_loopback(&host)) {
        return refuse(&format!("pauseless serves this computer only: use http://{own}"));
    }
    let foreign_origin =
        text(ORIGIN.as_str()).is_some_and(|it| it.strip_prefix("http://") != Some(host));
    let cross_site = text("sec-fetch-site").is_some_and(|it| !matches!(it, "same-origin" | "none"));
    // A browser may follow a link here. That is allowed, since a navigation gets the dashboard's
    // page and is never relayed.
    let navigates = text("sec-fetch-dest") == Some("document");
    if foreign_origin || (cross_site && !navigates) {
        return refuse("pauseless does not serve requests from other web pages");
    }
    Ok(())
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
