//! What pauseless adds to Claude Code's setup: hooks, the recall tool and the status line.

use std::path::Path;

use serde_json::{Map, Value, json};

/// The settings that we add, apart from the environment. `program` is our own binary, and
/// `is_hooked` tells the events that have our hook already.
pub fn settings(program: &Path, is_hooked: impl Fn(&str) -> bool) -> anyhow::Result<Value> {
    // Past the timeout the client goes on without the hook.
    let hook = json!([{ "hooks": [{ "type": "command", "command": command(program, "hook")?, "timeout": 20 }] }]);
    let hooks: Map<_, _> = HOOK_EVENTS
        .iter()
        .filter(|event| !is_hooked(event))
        .map(|event| (event.to_string(), hook.clone()))
        .collect();
    Ok(json!({
        "hooks": hooks,
        "permissions": { "allow": [RECALL_TOOL] },
        // Ours replaces it: it is announced, and can be declined and undone.
        "idleCompaction": false,
    }))
}

pub fn status_line(program: &Path) -> anyhow::Result<Value> {
    // By itself the client runs it only after a message, and a summary ends between messages.
    Ok(
        json!({ "type": "command", "command": command(program, "statusline")?, "refreshInterval": 3 }),
    )
}

pub fn mcp_servers(program: &Path) -> Value {
    json!({ "mcpServers": { "pauseless": { "type": "stdio", "command": program, "args": ["mcp"] } } })
}

/// Adds `ours` to `theirs`: objects are merged, arrays are joined, and other values are replaced.
pub fn merge(theirs: &mut Value, ours: Value) {
    match (theirs, ours) {
        (Value::Object(theirs), Value::Object(ours)) => {
            for (name, value) in ours {
                merge(theirs.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(theirs), Value::Array(mut ours)) => {
            ours.retain(|value| !theirs.contains(value));
            theirs.append(&mut ours);
        }
        (theirs, ours) => *theirs = ours,
    }
}

fn command(program: &Path, subcommand: &str) -> anyhow::Result<String> {
    Ok(shlex::try_join([&*program.to_string_lossy(), subcommand])?)
}

const HOOK_EVENTS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "Stop",
    "SessionEnd",
];
const RECALL_TOOL: &str = "mcp__pauseless__recall";
