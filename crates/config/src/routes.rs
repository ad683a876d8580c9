//! Routes: the upstreams that sessions bring with them.
//!
//! A route's id stands in the base URL or the proxy's URL that the session is given. Routes are
//! files, so that a session still finds its upstream after a restart, and when the database is
//! damaged.

use std::io;
use std::net::SocketAddr;

use crate::{Paths, Upstream, files};

/// What a routed request's path starts with. The id follows.
pub const PREFIX: &str = "/pauseless/route/";

/// The user name in the URL of the gateway as a proxy. The password is the id.
pub const PROXY_USER: &str = "route";

/// The gateway as a client's base URL, on a route or on the default one.
pub fn base_url(gateway: SocketAddr, id: Option<&str>) -> String {
    format!("http://{gateway}{}", id.map(|id| format!("{PREFIX}{id}")).unwrap_or_default())
}

/// The same as a client's proxy.
pub fn proxy_url(gateway: SocketAddr, id: Option<&str>) -> String {
    format!("http://{}{gateway}", id.map(|id| format!("{PROXY_USER}:{id}@")).unwrap_or_default())
}

/// The same upstream always gets the same one.
pub fn id(upstream: &Upstream) -> io::Result<String> {
    Ok(name(&serde_json::to_vec(upstream)?))
}

/// A name for a file that belongs to a route, made from what tells it from others.
pub fn name(contents: &[u8]) -> String {
    blake3::hash(contents).to_hex()[..ID_LENGTH].to_owned()
}

/// Stores a route, and returns its id.
pub fn save(paths: &Paths, upstream: &Upstream) -> io::Result<String> {
    let json = serde_json::to_vec(upstream)?;
    let id = name(&json);
    if load(paths, &id).is_none() {
        files::write_private(&paths.routes().join(&id), &json)?;
    }
    Ok(id)
}

pub fn load(paths: &Paths, id: &str) -> Option<Upstream> {
    if id.len() != ID_LENGTH || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    serde_json::from_slice(&fs_err::read(paths.routes().join(id)).ok()?).ok()
}

/// Splits a routed path into the id and the rest.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let routed = path.strip_prefix(PREFIX)?;
    Some(routed.split_at(routed.find(['/', '?']).unwrap_or(routed.len())))
}

const ID_LENGTH: usize = 24;
