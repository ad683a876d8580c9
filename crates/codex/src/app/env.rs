//! The environment variables of Codex, beside those that hold for any client.

use std::path::PathBuf;

pub use config::env::*;

/// Where Codex keeps its settings, login and rollouts, in place of `~/.codex`.
pub const CODEX_HOME: &str = "CODEX_HOME";
/// Set by Codex for shell commands. In a subagent's too, it names the root thread.
pub const SESSION_ID: &str = "CODEX_SESSION_ID";
/// The proxy for whatever has none of its own.
pub const ALL_PROXY: [&str; 2] = ["all_proxy", "ALL_PROXY"];
/// A PEM file of certificates to trust beside the system's, the preferred name first.
pub const CA_CERTS: [&str; 2] = ["CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"];
/// A key for `codex exec`, and a token that stands in for a stored login.
pub const KEY: &str = CREDENTIALS[3];
pub const TOKEN: &str = CREDENTIALS[4];
/// Where Ollama or LM Studio is: a whole base URL, or a port on this computer.
pub const OSS_BASE_URL: &str = "CODEX_OSS_BASE_URL";
pub const OSS_PORT: &str = "CODEX_OSS_PORT";
/// Tells `pauseless swap-task` which process of Codex's the session is in.
pub const CLIENT_PID: &str = "PAUSELESS_CLIENT_PID";

/// Codex's folder, for a command that cannot do without it.
pub fn needed_codex_home() -> anyhow::Result<PathBuf> {
    codex_home().ok_or_else(|| anyhow::anyhow!("no home folder: set HOME or CODEX_HOME"))
}

/// Codex's folder, spelled as Codex spells it in the keys of trusted hooks. `None` with no home.
pub fn codex_home() -> Option<PathBuf> {
    match folder(CODEX_HOME) {
        Some(named) => Some(config::files::real(&named)),
        None => Some(std::env::home_dir()?.join(".codex")),
    }
}
