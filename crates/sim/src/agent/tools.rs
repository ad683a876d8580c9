//! The client's tools. Nothing is run: each call gets a made-up result of the right shape and size.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use serde_json::{Value, json};

use super::texts::{filler, text};

type Custom = dyn Fn(&str, &Value) -> Option<Value> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Tools {
    /// Those that ToolSearch has found, and those that came late.
    pub deferred: BTreeSet<String>,
    skills: BTreeSet<String>,
    pub custom: Option<Arc<Custom>>,
}

const UPFRONT: [&str; 8] =
    ["Agent", "AskUserQuestion", "Bash", "Edit", "Read", "Skill", "ToolSearch", "Write"];

impl Tools {
    /// As in a new conversation.
    pub fn fresh(&self) -> Self {
        Self { custom: self.custom.clone(), ..Self::default() }
    }

    pub fn definitions(&self) -> Value {
        let define = |name: &str| {
            let description = format!("The {name} tool.");
            json!({"name": name, "description": description, "input_schema": {"type": "object"}})
        };
        let deferred = self.deferred.iter().map(String::as_str).chain(["DeferredToolPlaceholder"]);
        let deferred = deferred.map(|name| {
            let mut tool = define(name);
            tool["defer_loading"] = true.into();
            tool
        });
        UPFRONT.into_iter().map(define).chain(deferred).collect()
    }

    /// The content of the user message that answers `reply`. Empty if it calls nothing.
    pub fn run(&mut self, reply: &[Value]) -> Vec<Value> {
        let (mut results, mut notes) = (Vec::new(), Vec::new());
        for call in reply.iter().filter(|block| block["type"] == "tool_use") {
            let (name, input) = (call["name"].as_str().unwrap_or_default(), &call["input"]);
            let custom = self.custom.as_ref().and_then(|custom| custom(name, input));
            let content = custom.unwrap_or_else(|| self.output(name, input, &mut notes));
            let mut result =
                json!({"tool_use_id": call["id"], "type": "tool_result", "content": content});
            if name == "Bash" {
                result["is_error"] = false.into();
            }
            results.push(result);
        }
        results.extend(notes);
        results
    }

    /// `notes` are text blocks that follow all the results.
    fn output(&mut self, name: &str, input: &Value, notes: &mut Vec<Value>) -> Value {
        let argument = |field: &str| input[field].as_str().unwrap_or_default().to_owned();
        match name {
            "Bash" => shell(&argument("command")).into(),
            "Read" if argument("file_path").ends_with(".png") => json!([image(10_000)]),
            "Read" => format!("1\tThe contents of {}.", argument("file_path")).into(),
            "Agent" => json!([text("The subagent has finished.")]),
            "ToolSearch" => {
                let tool = argument("query").trim_start_matches("select:").to_owned();
                self.deferred.insert(tool.clone());
                notes.push(text("Tool loaded."));
                json!([{"type": "tool_reference", "tool_name": tool}])
            }
            "Skill" => {
                let skill = argument("skill");
                notes.push(text(if self.skills.insert(skill.clone()) {
                    format!(
                        "Base directory for this skill: /home/user/project/.claude/skills/{skill}\n\n\
                         The instructions of the {skill} skill."
                    )
                } else {
                    format!("Skill /{skill} is already loaded above; instructions unchanged.")
                }));
                format!("Launching skill: {skill}").into()
            }
            _ => format!("{name} succeeded.").into(),
        }
    }
}

/// An image block with about `bytes` bytes of data, different each time.
pub(crate) fn image(bytes: usize) -> Value {
    let unique =
        base64::engine::general_purpose::STANDARD.encode(&fastrand::u128(..).to_le_bytes()[..12]);
    let data = filler(&unique, bytes.next_multiple_of(4).max(unique.len()));
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
}

/// Understands `echo TEXT`, and the `… | head -c BYTES` of a script's loops.
pub(crate) fn shell(command: &str) -> String {
    let size = command.rsplit_once("head -c ").and_then(|(_, bytes)| bytes.parse().ok());
    match (size, command.strip_prefix("echo ")) {
        (Some(bytes), _) => {
            let line = command.split('\'').nth(1).filter(|line| line.is_ascii());
            filler(&format!("{}\n", line.unwrap_or("output")), bytes)
        }
        (None, Some(said)) => said.trim_matches(['\'', '"']).into(),
        (None, None) => "(Bash completed with no output)".into(),
    }
}
