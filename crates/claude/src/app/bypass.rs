//! A running client that has our settings, and whose requests do not come to the gateway.
//!
//! Under Claude Desktop, the variables that the client was started with win over the settings. A
//! project's settings win in any client, and a cloud provider ignores them.

use client::Bypass;
use config::{Paths, Upstream, files, routes};
use host::process::Process;
use host::trust::Authority;

use super::setup::Originals;
use super::{API_HOST, env};

/// Tells from a hook, which has the variables that are in force in the client, whether the client
/// avoids the gateway.
pub fn of_hook(paths: &Paths) -> Option<Bypass> {
    let originals = Originals::inherited()?;
    let ours = |name| originals.0.get(name).map(|it| it.ours.as_str());
    let variable = |name| std::env::var(name).ok();
    let is_set = |name| variable(name).is_some_and(|value| env::is_true(&value));
    let address = |url: &str| routes::read_url(url).map(|(address, _)| address);

    if let Some(proxy) = ours(env::HTTPS_PROXY[0]) {
        let in_force = env::HTTPS_PROXY.into_iter().find_map(variable);
        if in_force.is_some_and(|it| address(&it) != address(proxy)) {
            return Some(Bypass::Elsewhere);
        }
        if variable(env::EXTRA_CA_CERTS).is_some_and(|bundle| lacks_authority(paths, &bundle)) {
            return Some(Bypass::Unread);
        }
    }
    let is_elsewhere = match (ours(env::BASE_URL).and_then(address), variable(env::BASE_URL)) {
        (Some(gateway), Some(url)) => address(&url) != Some(gateway),
        (Some(_), None) => is_set(MANAGED_BY_HOST),
        (None, url) => url
            .and_then(|it| Upstream::parse_url(&it).ok())
            .is_some_and(|url| url.host_str() != Some(API_HOST) && address(url.as_str()).is_none()),
    };
    (is_elsewhere || env::OTHER_PROVIDERS.into_iter().any(is_set)).then_some(Bypass::Elsewhere)
}

/// Whether the process was started by Claude Desktop, with certificates that do not include ours.
pub fn distrusts_from_start(paths: &Paths, process: &Process) -> bool {
    process.variable(ENTRYPOINT).is_some_and(|name| name.starts_with("claude-desktop"))
        && process.variable(env::EXTRA_CA_CERTS).is_some_and(|it| lacks_authority(paths, it))
}

fn lacks_authority(paths: &Paths, bundle: &str) -> bool {
    let text = files::read_text(bundle.as_ref()).ok().flatten().unwrap_or_default();
    let text = text.replace('\r', "");
    Authority::load(paths).ok().flatten().is_some_and(|it| !text.contains(it.certificate.trim()))
}

/// Names the program that has started the client.
const ENTRYPOINT: &str = "CLAUDE_CODE_ENTRYPOINT";
/// Has the client ignore a base URL in the settings.
const MANAGED_BY_HOST: &str = "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST";
