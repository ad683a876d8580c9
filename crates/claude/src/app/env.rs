//! The environment variables of Claude Code, beside those that hold for any client.

pub use config::env::*;

/// Where Claude Code sends its requests.
pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// Where Claude Code keeps its settings and transcripts, in place of `~/.claude`.
pub const CLAUDE_CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
/// Set by Claude Code for MCP servers and shell commands.
pub const SESSION_ID: &str = "CLAUDE_CODE_SESSION_ID";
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
/// Under a base URL the client gets a tool call's input only whole, unless this is set. A long
/// write then looks like a hang.
pub const TOOL_STREAMING: &str = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING";
/// Set by the client for hooks: its process id, its project folder, and whether a person is there.
pub const CLIENT_PID: &str = "CLAUDE_PID";
pub const PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
pub const ATTENDED: &str = "CLAUDE_CODE_SESSION_ATTENDED";
/// Set for `SessionStart` hooks: a file of variables for the session's shell commands.
pub const ENV_FILE: &str = "CLAUDE_ENV_FILE";
/// Either of these variables turns the client's own compaction off.
pub const NO_AUTO_COMPACT: [&str; 2] = ["DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"];
pub const IDLE_FLOOR: &str = "CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS";
/// These two tell our hooks that the user's own Claude Code settings turn off idle or automatic
/// compaction.
pub const USER_IDLE_COMPACTION_OFF: &str = "PAUSELESS_USER_IDLE_COMPACTION_OFF";
pub const USER_AUTO_COMPACT_OFF: &str = "PAUSELESS_USER_AUTO_COMPACT_OFF";
/// Tells our hooks that the user, or a plugin, has a hook for the client's automatic compaction.
pub const USER_COMPACTION_HOOK: &str = "PAUSELESS_USER_COMPACTION_HOOK";
/// A key, a token for a gateway of the user's, and a subscription's login.
pub const KEY: &str = CREDENTIALS[0];
pub const TOKEN: &str = CREDENTIALS[1];
pub const LOGIN: &str = CREDENTIALS[2];

/// Whether Claude Code takes a variable with this value to be set.
pub fn is_true(value: &str) -> bool {
    matches!(&*value.trim().to_lowercase(), "1" | "true" | "yes" | "on")
}
