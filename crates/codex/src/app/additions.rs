//! What pauseless adds to Codex's settings: hooks, the trust in them, and the recall tool.
//!
//! The values are JSON. [`super::toml::value`] makes TOML of them.

use std::path::Path;

use config::Paths;
use serde_json::{Value, json};

use super::env;
use super::setup::hooks::{self, HOOK_ARGUMENTS, Handler, is_our_hook};

/// Our hook for one event.
pub struct OurHook {
    pub event: &'static str,
    /// An element of the array `hooks.EVENT`.
    pub group: Value,
    /// The entry of the table `hooks.state` that makes Codex run it.
    pub trust: Value,
}

impl OurHook {
    pub fn new(event: &'static str, handler: Handler) -> Self {
        let trust = json!({ "trusted_hash": handler.hash(event, None) });
        Self { event, group: json!({ "hooks": [handler] }), trust }
    }

    /// The key of `trust`, if `group` is the element `index` of its array in the file `source`.
    pub fn trust_key(&self, source: &Path, index: usize) -> String {
        hooks::key(source.display(), self.event, index, 0)
    }
}

/// `program` is our own binary.
pub fn hooks(program: &Path, paths: &Paths) -> anyhow::Result<Vec<OurHook>> {
    let home = env::folder(env::HOME).map(|_| format!("{}={}", env::HOME, paths.data.display()));
    let (program, mut words) = (program.to_string_lossy(), Vec::new());
    // With `exec`, the hook's parent is Codex in every shell.
    words.push("exec");
    words.extend(home.iter().flat_map(|home| ["env", home]));
    words.extend([&*program].into_iter().chain(HOOK_ARGUMENTS));
    let command = shlex::try_join(words)?;
    let hook = |(event, timeout, takes_context): (&'static str, u64, bool)| {
        let handler = Handler {
            command: command.clone(),
            timeout: Some(timeout),
            additional_context_limit: takes_context.then_some(MAX_CONTEXT_TOKENS),
            ..Handler::default()
        };
        OurHook::new(event, handler)
    };
    Ok(HOOK_EVENTS.map(hook).into())
}

/// Whether a hook's command is exactly as [`hooks`] writes it, and so not one that the user wrote.
pub fn is_as_written(command: &str) -> bool {
    command.starts_with("exec ") && is_our_hook(command)
}

/// The table `mcp_servers.pauseless`.
pub fn mcp_server(program: &Path, paths: &Paths) -> Value {
    let mut server = json!({
        "command": program.to_string_lossy(),
        "args": ["mcp", "--agent", "codex"],
        // Codex gives a server few of its variables, and these say where the gateway's files are.
        "env_vars": ["XDG_CONFIG_HOME", "XDG_DATA_HOME"],
    });
    if env::folder(env::HOME).is_some() {
        server["env"] = json!({ env::HOME: paths.data.to_string_lossy() });
    }
    server
}

pub const MCP_SERVER: &str = "pauseless";
/// Each event with its timeout in seconds, and whether its hook can give text to the model. Codex
/// allows the last two no more than 3 seconds.
const HOOK_EVENTS: [(&str, u64, bool); 7] = [
    ("SessionStart", 20, true),
    ("UserPromptSubmit", 20, true),
    ("PostToolUse", 20, true),
    ("PreCompact", 20, false),
    ("Stop", 20, false),
    ("Interrupt", 3, false),
    ("SessionEnd", 3, false),
];
/// Codex moves a longer text to a file. Its usual 2,500 would not hold a briefing in every script.
const MAX_CONTEXT_TOKENS: u64 = 10_000;
