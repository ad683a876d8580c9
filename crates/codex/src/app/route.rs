//! Where a session's requests go from the gateway, and the base URL that brings them there.

use std::net::SocketAddr;

use anyhow::{Context, anyhow};
use config::{Paths, Settings, Upstream, routes};
use url::Url;

use super::env;
use super::install::Note;
use super::setup::Setup;

/// The setting that says where Codex sends its requests.
pub const BASE_URL: &str = "openai_base_url";

/// The gateway as Codex's base URL, on a route or on the default one.
pub fn base_url(gateway: SocketAddr, route: Option<&str>) -> String {
    routes::base_url(gateway, route) + "/v1"
}

/// The base URL that the user has set. In place of one of ours, from `enable`, it is the one that
/// its route keeps.
pub fn own_base_url(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
) -> anyhow::Result<Option<Url>> {
    let Some(text) = before_enable(setup).filter(|text| !text.is_empty()) else { return Ok(None) };
    let url = Upstream::parse_url(&text).map_err(|problem| anyhow!("{BASE_URL} is {problem}"))?;
    if let Some((id, _)) = routes::split(url.path()) {
        // Guessing would send the user's key to an upstream that it was not meant for.
        let route = routes::load(paths, id).with_context(|| {
            format!("{BASE_URL} is from another install of pauseless: run `pauseless disable --agent codex`")
        })?;
        return Ok((route.openai_url == route.chatgpt_url).then_some(route.openai_url));
    }
    let named = Upstream { url, ..Upstream::default() };
    let mut gateways = control::daemon::running_at(paths).into_iter();
    let is_ours = named.is_at(settings.listen.address()) || gateways.any(|it| named.is_at(it));
    Ok((!is_ours).then_some(named.url))
}

/// The text of the setting, or of the one that `enable` has noted to have replaced.
pub fn before_enable(setup: &Setup) -> Option<String> {
    let (text, _) = setup.routing(&format!("/{BASE_URL}"))?;
    let mut notes = setup.values("/mcp_servers").filter_map(|(servers, _)| Note::on(text, servers));
    match notes.next().and_then(|note| note.before) {
        Some(before) => before.as_str().map(str::to_owned),
        None => Some(text.to_owned()),
    }
}

/// The settings' upstream, with the user's own base URL, proxy and certificates.
pub fn upstream(paths: &Paths, settings: &Settings, setup: &Setup) -> anyhow::Result<Upstream> {
    let mut upstream = settings.upstream.clone();
    if let Some(url) = own_base_url(paths, settings, setup)? {
        (upstream.openai_url, upstream.chatgpt_url) = (url.clone(), url);
    }
    let by_scheme = match upstream.openai_url.scheme() {
        "http" => env::HTTP_PROXY,
        _ => env::HTTPS_PROXY,
    };
    let certificates = setup.variable(&env::CA_CERTS).and_then(|it| std::path::absolute(it).ok());
    upstream.proxy = upstream.proxy.or(setup.variable(&[by_scheme, env::ALL_PROXY].concat()));
    upstream.no_proxy = upstream.no_proxy.or(setup.variable(&env::NO_PROXY));
    upstream.extra_ca = upstream.extra_ca.or(certificates);
    Ok(upstream)
}

/// The base URL for a session with this setup. It writes the route's file.
pub fn prepare(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    gateway: SocketAddr,
) -> anyhow::Result<(String, Upstream)> {
    let upstream = upstream(paths, settings, setup)?;
    let route = (upstream != settings.upstream).then(|| routes::save(paths, &upstream));
    Ok((base_url(gateway, route.transpose()?.as_deref()), upstream))
}

/// The user's `NO_PROXY` with the gateway added, if Codex would send its requests for the gateway to
/// their proxy, which cannot reach this machine's loopback.
pub fn no_proxy(setup: &Setup, gateway: SocketAddr) -> Option<String> {
    setup.variable(&[env::HTTP_PROXY, env::ALL_PROXY].concat())?;
    let (theirs, ip) = (setup.variable(&env::NO_PROXY), gateway.ip().to_string());
    let mut entries = theirs.iter().flat_map(|list| list.split(',')).map(str::trim);
    let is_direct = entries.any(|entry| entry == "*" || entry == ip);
    (!is_direct).then(|| theirs.into_iter().chain([ip]).collect::<Vec<_>>().join(","))
}
