//! Routes: the upstreams that sessions bring with them.
//!
//! A route's id stands in the base URL or the proxy's URL that the session is given. Routes are
//! files, so that a session still finds its upstream after a restart, and when the database is
//! damaged.

use std::io;
use std::net::{IpAddr, SocketAddr};

use url::{Host, Url};

use crate::{Paths, Upstream, files};

/// What a routed request's path starts with. The id follows.
pub const PREFIX: &str = "/pauseless/route/";

/// The user name in the URL of the gateway as a proxy. The password is the id.
pub const PROXY_USER: &str = "route";

/// The gateway as a client's base URL, on a route or on the default one.
pub fn base_url(gateway: SocketAddr, id: Option<&str>) -> String {
    format!("http://{gateway}{}", id.map(|id| format!("{PREFIX}{id}")).unwrap_or_default())
}

/// The gateway as a client's proxy, on a route or on the default one.
pub fn proxy_url(gateway: SocketAddr, id: Option<&str>) -> String {
    format!("http://{}{gateway}", id.map(|id| format!("{PROXY_USER}:{id}@")).unwrap_or_default())
}

/// The id of an upstream's route. Equal upstreams always get the same id.
pub fn id(upstream: &Upstream) -> io::Result<String> {
    Ok(name(&encode(upstream)?))
}

/// A name for a file that belongs to a route, made from what tells it from others.
pub fn name(contents: &[u8]) -> String {
    blake3::hash(contents).to_hex()[..ID_LENGTH].to_owned()
}

/// Whether [`name`] can have made it.
pub fn is_name(text: &str) -> bool {
    text.len() == ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Stores a route, and returns its id.
pub fn save(paths: &Paths, upstream: &Upstream) -> io::Result<String> {
    let json = encode(upstream)?;
    let id = name(&json);
    if load(paths, &id).is_none() {
        files::write_private(&paths.routes().join(&id), &json)?;
    }
    Ok(id)
}

pub fn load(paths: &Paths, id: &str) -> Option<Upstream> {
    if !is_name(id) {
        return None;
    }
    serde_json::from_slice(&fs_err::read(paths.routes().join(id)).ok()?).ok()
}

/// Splits a routed path into the id and the rest.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let routed = path.strip_prefix(PREFIX)?;
    Some(routed.split_at(routed.find(['/', '?']).unwrap_or(routed.len())))
}

/// The address and the route of a URL that [`base_url`] or [`proxy_url`] can have made. Without a
/// route, any other server on this host has such a URL too.
pub fn read_url(text: &str) -> Option<(SocketAddr, Option<String>)> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http")?;
    let ip: IpAddr = match url.host()? {
        Host::Ipv4(ip) => ip.into(),
        Host::Ipv6(ip) => ip.into(),
        Host::Domain("localhost") => [127, 0, 0, 1].into(),
        Host::Domain(_) => return None,
    };
    let id = match url.username() {
        PROXY_USER => url.password(),
        _ => split(url.path()).map(|(id, _)| id),
    };
    let address = SocketAddr::new(ip, url.port_or_known_default()?);
    ip.is_loopback().then(|| (address, id.filter(|id| is_name(id)).map(str::to_owned)))
}

/// Ids stand in users' settings, so a field that routes have gained since 0.1 is left out while it
/// has its default.
fn encode(upstream: &Upstream) -> io::Result<Vec<u8>> {
    let (mut route, usual) =
        (serde_json::to_value(upstream)?, serde_json::to_value(Upstream::default())?);
    if let Some(fields) = route.as_object_mut() {
        let is_later = |name: &str| matches!(name, "openai_url" | "chatgpt_url");
        fields.retain(|name, value| !(is_later(name) && *value == usual[name]));
    }
    Ok(serde_json::to_vec(&route)?)
}

const ID_LENGTH: usize = 24;
