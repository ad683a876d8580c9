//! Where a provider's requests go from the gateway, and the base URL that brings them there.

use std::net::SocketAddr;

use anyhow::{Context, anyhow};
use config::{Paths, Settings, Upstream, routes};
use url::Url;

use super::env;
use super::note::Note;
use super::provider::Provider;
use super::setup::Setup;

/// How one provider's requests pass the gateway.
pub struct Route {
    pub upstream: Upstream,
    /// The gateway's base URL ends in `/v1`.
    is_versioned: bool,
    /// The upstream must not follow later changes of our settings.
    is_fixed: bool,
}

impl Route {
    /// The settings' upstream, with the user's own base URL, proxy and certificates.
    pub fn of(
        paths: &Paths,
        settings: &Settings,
        setup: &Setup,
        provider: &Provider,
    ) -> anyhow::Result<Self> {
        let mut route = Self::fixed(settings.upstream.clone());
        route.is_fixed = false;
        if let Some(url) = own_base_url(paths, settings, setup, provider)? {
            (route.upstream.openai_url, route.upstream.chatgpt_url) = (url.clone(), url.clone());
            if *provider != Provider::OpenAi {
                route.lead_all_requests_to(url);
            }
        }
        let upstream = &mut route.upstream;
        let by_scheme = match upstream.openai_url.scheme() {
            "http" => env::HTTP_PROXY,
            _ => env::HTTPS_PROXY,
        };
        let proxy = setup.variable(&[by_scheme, env::ALL_PROXY].concat());
        let certificates =
            setup.variable(&env::CA_CERTS).and_then(|it| std::path::absolute(it).ok());
        upstream.proxy = upstream.proxy.take().or(proxy);
        upstream.no_proxy = upstream.no_proxy.take().or(setup.variable(&env::NO_PROXY));
        upstream.extra_ca = upstream.extra_ca.take().or(certificates);
        Ok(route)
    }

    /// A route to exactly this upstream.
    pub fn fixed(upstream: Upstream) -> Self {
        Self { upstream, is_versioned: true, is_fixed: true }
    }

    /// Makes the route's id stay the same when only Claude Code's upstream changes.
    pub fn detach(&mut self, settings: &Settings) {
        if !self.is_fixed && self.needs_file(settings) {
            (self.upstream.url, self.is_fixed) = (self.upstream.openai_url.clone(), true);
        }
    }

    /// Whether the route differs from the default one, and so needs a file.
    pub fn needs_file(&self, settings: &Settings) -> bool {
        self.is_fixed || self.upstream != settings.upstream
    }

    /// The gateway as Codex's base URL, on the route with this id or on the default one.
    pub fn base_url(&self, gateway: SocketAddr, id: Option<&str>) -> String {
        routes::base_url(gateway, id) + if self.is_versioned { VERSION } else { "" }
    }

    /// Writes the route's file if it needs one, and returns the base URL that Codex is to get.
    pub fn prepare(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<String> {
        let id = self.needs_file(settings).then(|| routes::save(paths, &self.upstream));
        Ok(self.base_url(gateway, id.transpose()?.as_deref()))
    }

    /// Codex asks a local provider for `/v1/models` and `/api/tags` with none of its own headers.
    /// Such a request goes to `upstream.url`, so that must be this provider's server too.
    fn lead_all_requests_to(&mut self, mut url: Url) {
        let path = url.path().trim_end_matches('/').to_owned();
        self.is_versioned = path.ends_with(VERSION);
        url.set_path(path.strip_suffix(VERSION).unwrap_or(&path));
        (self.upstream.url, self.is_fixed) = (url, true);
    }
}

/// The base URL that the user has set. In place of one of ours, from `enable` or an outer `run`, it
/// is the one that its route keeps.
pub fn own_base_url(
    paths: &Paths,
    settings: &Settings,
    setup: &Setup,
    provider: &Provider,
) -> anyhow::Result<Option<Url>> {
    let Some(text) = before_enable(setup, provider).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let name = provider.setting_name();
    let url = Upstream::parse_url(&text).map_err(|problem| anyhow!("{name} is {problem}"))?;
    if let Some((id, _)) = routes::split(url.path()) {
        let remedy = match provider {
            Provider::OpenAi => "run `pauseless disable --agent codex`",
            _ => "put the provider's own URL there",
        };
        // Guessing would send the user's key to an upstream that it was not meant for.
        let route = routes::load(paths, id)
            .with_context(|| format!("{name} is from another install of pauseless: {remedy}"))?;
        return Ok((route.openai_url == route.chatgpt_url).then_some(route.openai_url));
    }
    Ok(Some(url).filter(|url| !is_gateway(paths, settings, url)))
}

/// The text of the setting, or of the one that `enable` has noted to have replaced.
pub fn before_enable(setup: &Setup, provider: &Provider) -> Option<String> {
    let text = provider.base_url(setup)?;
    let servers = setup.values("/mcp_servers").map(|(servers, _)| servers);
    let note = servers.into_iter().find_map(|servers| Note::on(provider, &text, servers));
    match note.and_then(|note| note.before) {
        Some(before) => before.as_str().map(str::to_owned),
        None => Some(text),
    }
}

/// Whether Codex sends this provider's requests to our gateway.
pub fn is_in_use(paths: &Paths, settings: &Settings, setup: &Setup, provider: &Provider) -> bool {
    let url = provider.base_url(setup).and_then(|text| Url::parse(&text).ok());
    url.is_some_and(|url| is_gateway(paths, settings, &url))
}

/// The user's `NO_PROXY` with the gateway added, if Codex would send its requests for the gateway to
/// their proxy, which cannot reach this computer's loopback.
pub fn no_proxy(setup: &Setup, gateway: SocketAddr) -> Option<String> {
    setup.variable(&[env::HTTP_PROXY, env::ALL_PROXY].concat())?;
    let (theirs, ip) = (setup.variable(&env::NO_PROXY), gateway.ip().to_string());
    let mut entries = theirs.iter().flat_map(|list| list.split(',')).map(str::trim);
    let is_direct = entries.any(|entry| entry == "*" || entry == ip);
    (!is_direct).then(|| theirs.into_iter().chain([ip]).collect::<Vec<_>>().join(","))
}

fn is_gateway(paths: &Paths, settings: &Settings, url: &Url) -> bool {
    let named = Upstream { url: url.clone(), ..Upstream::default() };
    named.is_at(settings.listen.address())
        || control::daemon::running_at(paths).is_some_and(|address| named.is_at(address))
}

const VERSION: &str = "/v1";
