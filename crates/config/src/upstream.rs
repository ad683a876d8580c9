//! The `[upstream]` settings, which a session's route can replace.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

/// Where requests go, and how it is reached. A session may bring its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    #[serde(deserialize_with = "http_url")]
    pub url: Url,
    /// The URL for Codex on an API key.
    #[serde(deserialize_with = "http_url")]
    pub openai_url: Url,
    /// The URL for Codex on a ChatGPT login.
    #[serde(deserialize_with = "http_url")]
    pub chatgpt_url: Url,
    /// Stands in for `HTTPS_PROXY`.
    pub proxy: Option<String>,
    /// Stands in for `NO_PROXY`.
    pub no_proxy: Option<String>,
    /// A PEM file of certificates to trust beside the system's. Stands in for `NODE_EXTRA_CA_CERTS`.
    pub extra_ca: Option<PathBuf>,
}

impl Upstream {
    pub fn parse_url(text: &str) -> Result<Url, String> {
        Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| format!("not an http or https URL: write one like \"{ANTHROPIC}\""))
    }

    /// The scheme, host and port, which unlike the whole URL hold no secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// Whether it leads to the gateway that listens at `address`.
    pub fn is_at(&self, address: SocketAddr) -> bool {
        let named = self.url.domain().is_some() && self.is_loopback();
        let same_host =
            named || self.ip().is_some_and(|ip| ip == address.ip() || ip.is_unspecified());
        same_host && self.url.port_or_known_default() == Some(address.port())
    }

    fn ip(&self) -> Option<IpAddr> {
        match self.url.host()? {
            url::Host::Domain(name) => {
                (name.trim_end_matches('.') == "localhost").then_some(Ipv4Addr::LOCALHOST.into())
            }
            url::Host::Ipv4(ip) => Some(ip.into()),
            url::Host::Ipv6(ip) => Some(ip.to_canonical()),
        }
    }

    /// Fills what the settings leave open from the variables that Claude Code would have used.
    pub fn with_environment(mut self, var: impl Fn(&str) -> Option<String>) -> Self {
        use crate::env::{EXTRA_CA_CERTS, HTTP_PROXY, HTTPS_PROXY, NO_PROXY};
        let first = |names: &[&str]| {
            names.iter().find_map(|name| var(name).filter(|value| !value.trim().is_empty()))
        };
        self.proxy = self.proxy.or_else(|| first(&HTTPS_PROXY)).or_else(|| first(&HTTP_PROXY));
        self.no_proxy = self.no_proxy.or_else(|| first(&NO_PROXY));
        self.extra_ca =
            self.extra_ca.or_else(|| std::path::absolute(first(&[EXTRA_CA_CERTS])?).ok());
        self
    }
}

impl Default for Upstream {
    fn default() -> Self {
        let [url, openai_url, chatgpt_url] =
            [ANTHROPIC, OPENAI, CHATGPT].map(|url| Url::parse(url).expect("a constant URL"));
        Self { url, openai_url, chatgpt_url, proxy: None, no_proxy: None, extra_ca: None }
    }
}

fn http_url<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    Upstream::parse_url(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

const ANTHROPIC: &str = "https://api.anthropic.com";
const OPENAI: &str = "https://api.openai.com/v1";
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
