//! The names of the environment variables that pauseless reads or sets, whatever the client.

use std::path::PathBuf;

/// Puts all of pauseless's files under one folder.
pub const HOME: &str = "PAUSELESS_HOME";
/// `debug` or `info` for the gateway's log, whatever `log.level` says.
pub const LOG: &str = "PAUSELESS_LOG";
/// A PEM file of certificates that a client trusts beside the public roots.
pub const EXTRA_CA_CERTS: &str = "NODE_EXTRA_CA_CERTS";
/// The proxy for TLS hosts, the preferred name first.
pub const HTTPS_PROXY: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
/// The proxy for plain HTTP, and for TLS hosts where none is named for them.
pub const HTTP_PROXY: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
/// Hosts that are reached without the proxy.
pub const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];
/// Every client's ways to be given a key or a login. The gateway is started without them, and no
/// secondary's key may be read from one.
pub const CREDENTIALS: [&str; 5] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "CODEX_ACCESS_TOKEN",
];
/// Headers that the client adds to each request, which often hold a key.
pub const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// Tells the hooks of a session from `run` where its gateway belongs.
pub const GATEWAY: &str = "PAUSELESS_GATEWAY";
/// Tells the hooks of a session which `run` has started it.
pub const LAUNCH: &str = "PAUSELESS_LAUNCH";
/// The first-use notice, for our hook to show in the client.
pub const INTRODUCTION: &str = "PAUSELESS_INTRODUCTION";

/// The folder that a variable names, unless it is empty.
pub fn folder(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
