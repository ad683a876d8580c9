//! What pauseless adds to Claude Code's setup: hooks, the recall tool and the status line.

use std::path::Path;

use serde_json::{Map, Value, json};

/// The settings that we add, apart from the environment. `program` is our own binary, and
/// `is_hooked` tells the events that have our hook already.
pub fn settings(program: &Path, is_hooked: impl Fn(&str) -> bool) -> anyhow::Result<Value> {
    let hook = json!([{ "hooks": [handler(&command(program, "hook")?)] }]);
    let hooks: Map<_, _> = HOOK_EVENTS
        .iter()
        .filter(|event| !is_hooked(event))
        .map(|event| (event.to_string(), hook.clone()))
        .collect();
    Ok(json!({
        "hooks": hooks,
        "permissions": { "allow": [RECALL_TOOL] },
    }))
}

/// Whether a group of hooks is one that [`settings`] has made, for any copy of pauseless.
pub fn is_our_group(group: &Value) -> bool {
    let command = group["hooks"][0]["command"].as_str().unwrap_or_default();
    runs(command, "hook") && group["hooks"] == json!([handler(command)])
}

pub fn is_our_status_line(line: &Value) -> bool {
    runs(line["command"].as_str().unwrap_or_default(), "statusline")
}

pub fn status_line(program: &Path) -> anyhow::Result<Value> {
    // The status line needs a timer, since the client otherwise runs it only after a message, and a
    // summary can end between messages.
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

fn handler(command: &str) -> Value {
    // Past the timeout the client goes on without the hook.
    json!({ "type": "command", "command": command, "timeout": 20 })
}

/// Whether `command` is one that [`command`] has made for this subcommand.
fn runs(command: &str, subcommand: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_ours = |program: &str| {
        program.rsplit_once('/').is_some_and(|(_, name)| name.starts_with("pauseless"))
    };
    matches!(&words[..], [program, word] if is_ours(program) && word == subcommand)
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
pub const RECALL_TOOL: &str = "mcp__pauseless__recall";
