//! The names of the environment variables that pauseless reads or sets.

/// Puts all of pauseless's files under one folder.
pub const HOME: &str = "PAUSELESS_HOME";
/// Where Claude Code sends its requests.
pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// Where Claude Code keeps its settings and transcripts, in place of `~/.claude`.
pub const CLAUDE_CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
/// Set by Claude Code for MCP servers and shell commands.
pub const SESSION_ID: &str = "CLAUDE_CODE_SESSION_ID";
/// A PEM file of certificates that Claude Code trusts beside the public roots.
pub const EXTRA_CA_CERTS: &str = "NODE_EXTRA_CA_CERTS";
/// The proxy for TLS hosts, in the order in which Claude Code prefers them.
pub const HTTPS_PROXY: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
/// The proxy for plain HTTP, and for TLS hosts where none is named for them.
pub const HTTP_PROXY: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
/// Hosts that are reached without the proxy.
pub const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];
/// The client's ways to be given a key or a login.
pub const CREDENTIALS: [&str; 3] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
