//! The settings as a whole, and the sections that belong to no one feature.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::units::deserialize_from_text;
use crate::{Storage, awake, compaction, handoff, hotspot, idle, models, overflow, plan};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Listen,
    pub intercept: Intercept,
    pub upstream: Upstream,
    pub compaction: compaction::Compaction,
    pub storage: Storage,
    pub events: Events,
    pub log: Log,
    pub idle: idle::Idle,
    pub models: models::Models,
    pub plan: plan::Plan,
    pub handoff: handoff::Handoff,
    pub overflow: overflow::Overflow,
    pub awake: awake::Awake,
    pub hotspot: hotspot::Hotspot,
}

impl Settings {
    /// What it means if this setting is an empty list, where that is not plainly "none".
    pub fn meaning_of_empty(name: &str) -> Option<&'static str> {
        (name == "events.triggers").then_some("all triggers")
    }

    /// The entries of the exclusion lists at or under `name` that name no folder at present.
    pub fn absent_exclusions(&self, name: &str) -> Vec<&str> {
        let lists = [
            ("compaction.exclude", &self.compaction.exclude),
            ("overflow.exclude", &self.overflow.exclude),
        ];
        let named = lists.into_iter().filter(|(list, _)| crate::edit::is_within(list, name));
        named.flat_map(|(_, folders)| folders.absent()).collect()
    }
}

/// The gateway's address, which is always on loopback.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Listen(SocketAddr);

impl Listen {
    pub fn address(self) -> SocketAddr {
        self.0
    }
}

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 7788).into())
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().replace("localhost", "127.0.0.1").parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() && address.port() != 0 => Ok(Self(address)),
            _ => Err(format!(
                "`{text}` is not a loopback address with a port: write \"{}\"",
                Self::default()
            )),
        }
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

deserialize_from_text!(Listen);

/// How Claude Code's requests are brought to the gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Intercept {
    #[default]
    BaseUrl,
    Proxy,
    Hosts,
}

impl fmt::Display for Intercept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where requests go, and how it is reached. A session may bring its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    #[serde(deserialize_with = "http_url")]
    pub url: Url,
    /// For Codex on an API key.
    #[serde(deserialize_with = "http_url")]
    pub openai_url: Url,
    /// For Codex on a ChatGPT login.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    #[default]
    Info,
    /// Each decision too, with its inputs. No level logs conversation text.
    Debug,
}

/// The user's own command, to be told of compactions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    /// Run by `sh` for each event, which it gets as JSON on standard input.
    pub command: Option<String>,
    /// The triggers to be told of. Empty means all.
    pub triggers: Vec<compaction::Trigger>,
}

const ANTHROPIC: &str = "https://api.anthropic.com";
const OPENAI: &str = "https://api.openai.com/v1";
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
