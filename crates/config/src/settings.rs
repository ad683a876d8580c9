//! The settings as a whole, and the sections that belong to no one feature.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::units::deserialize_from_text;
use crate::{
    Storage, Upstream, awake, compaction, handoff, hotspot, idle, models, names, overflow, plan,
};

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
        let named = lists.into_iter().filter(|(list, _)| names::is_within(list, name));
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
    /// The log also has each decision, with its inputs. No level logs conversation text.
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
