//! The names of the environment variables that pauseless reads or sets.

use std::path::PathBuf;

/// Puts all of pauseless's files under one folder.
pub const HOME: &str = "PAUSELESS_HOME";
/// `debug` or `info` for the gateway's log, whatever `log.level` says.
pub const LOG: &str = "PAUSELESS_LOG";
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
/// Headers that the client adds to each request, which often hold a key.
pub const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// Each makes the client talk to a cloud provider, and ignore the base URL.
pub const OTHER_PROVIDERS: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
];
/// Has the client say in headers what each request is for.
pub const HINT_HEADERS: &str = "CLAUDE_CODE_GATEWAY_HINT_HEADERS";
/// Some versions of the client turn tool search off under a base URL unless this is set.
pub const TOOL_SEARCH: &str = "ENABLE_TOOL_SEARCH";
/// Set by the client for hooks: its process id, its project folder, and whether a person is there.
pub const CLIENT_PID: &str = "CLAUDE_PID";
pub const PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
pub const ATTENDED: &str = "CLAUDE_CODE_SESSION_ATTENDED";
/// Set for `SessionStart` hooks: a file of variables for the session's shell commands.
pub const ENV_FILE: &str = "CLAUDE_ENV_FILE";
/// Either turns the client's own compaction off.
pub const NO_AUTO_COMPACT: [&str; 2] = ["DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"];
pub const IDLE_FLOOR: &str = "CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS";
/// The first-use notice, for our hook to show in the client.
pub const INTRODUCTION: &str = "PAUSELESS_INTRODUCTION";
/// Tell our hooks that the user's own Claude Code settings turn these off.
pub const USER_IDLE_COMPACTION_OFF: &str = "PAUSELESS_USER_IDLE_COMPACTION_OFF";
pub const USER_AUTO_COMPACT_OFF: &str = "PAUSELESS_USER_AUTO_COMPACT_OFF";

/// The folder that a variable names, unless it is empty.
pub fn folder(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Whether Claude Code takes a variable with this value to be set.
pub fn is_true(value: &str) -> bool {
    matches!(&*value.trim().to_lowercase(), "1" | "true" | "yes" | "on")
}
