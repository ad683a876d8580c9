//! What the model says, as output items.
//!
//! Scripts name Claude Code's tools. Here `Bash` is a command and `Agent` a subagent, a call of
//! `exec` with a string is that JavaScript, and any other tool is called from inside `exec`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::item::Item;
use super::seal::Ciphertext;
use crate::digest::Digest;
use crate::error::Checked;
use crate::{Part, Reply, Stop, Usage};

pub(super) const COMMAND: (&str, &str) = ("text((await tools.exec_command(", ")).output)");
const COLLABORATION: [&str; 4] = ["spawn_agent", "wait_agent", "send_message", "followup_task"];

pub(super) struct Writer<'a> {
    pub account: Digest,
    pub prefix: Digest,
    pub tools: &'a BTreeSet<String>,
    pub encrypts_reasoning: bool,
}

impl Writer<'_> {
    /// Exactly one item, or none where a fault has taken the summary.
    pub fn compaction(&self, reply: &Reply) -> Vec<Value> {
        let (id, summary) = (unique("cmp"), reply.joined_text());
        if summary.is_empty() || reply.stop != Stop::EndTurn {
            return Vec::new();
        }
        let encrypted = self.encrypt(&id, &summary);
        vec![json!({"type": "compaction", "id": id, "encrypted_content": encrypted})]
    }

    pub fn items(&mut self, reply: &Reply) -> Checked<Vec<Value>> {
        let mut items = Vec::new();
        for part in &reply.parts {
            let written = match part {
                Part::Thinking(text) => {
                    let id = unique("rs");
                    let encrypted = self.encrypts_reasoning.then(|| self.encrypt(&id, text));
                    items.push(json!({
                        "type": "reasoning", "id": id, "summary": [], "encrypted_content": encrypted,
                    }));
                    continue;
                }
                Part::Text(text) => vec![message(text, reply.stop)],
                Part::Call { name, input, label } => self.calls(name, input, label),
            };
            for item in written {
                self.prefix = self.prefix.then(Item::parse(item.clone())?.digest);
                items.push(item);
            }
        }
        Ok(items)
    }

    fn calls(&self, name: &str, input: &Value, label: &str) -> Vec<Value> {
        let call = |kind: &str, id_prefix: &str, name: &str| {
            let (id, call_id) = (unique(id_prefix), unique(&format!("call_{label}")));
            json!({"type": kind, "id": id, "status": "completed", "call_id": call_id, "name": name})
        };
        let function = |name: &str, mut arguments: Value| {
            let mut item = call("function_call", "fc", name);
            if COLLABORATION.contains(&name) {
                item["namespace"] = "collaboration".into();
                if let Some(message) = arguments["message"].as_str() {
                    arguments["message"] = self.encrypt("", message).into();
                }
            }
            item["arguments"] = arguments.to_string().into();
            item
        };
        let exec = |script: String| {
            let mut item = call("custom_tool_call", "ctc", "exec");
            item["input"] = script.into();
            item
        };
        let command = json!({"cmd": input["command"], "login": false});
        vec![match (name, input.as_str()) {
            ("Agent", _) => {
                let task = json!({"task_name": unique("task"), "message": input["prompt"]});
                let wait = json!({"timeout_ms": 600_000});
                return vec![function("spawn_agent", task), function("wait_agent", wait)];
            }
            ("exec", Some(script)) => exec(script.into()),
            ("Bash", _) if self.tools.contains("exec_command") => function("exec_command", command),
            ("Bash", _) => exec(format!("{}{command}{}", COMMAND.0, COMMAND.1)),
            _ if self.tools.contains(name) => function(name, input.clone()),
            _ => exec(format!("text(await tools.{name}({input}))")),
        }]
    }

    fn encrypt(&self, id: &str, text: &str) -> String {
        let (account, prefix) = (self.account, self.prefix);
        Ciphertext { id: id.into(), account, prefix, text: text.into() }.sign()
    }
}

/// `input_tokens` includes what was read from the cache, and what was written to it.
pub(super) fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.prompt(),
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write(),
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt() + usage.output,
    })
}

pub(super) fn unique(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn message(text: &str, stop: Stop) -> Value {
    let part = match stop {
        Stop::Refusal => json!({"type": "refusal", "refusal": text}),
        _ => json!({"type": "output_text", "annotations": [], "text": text}),
    };
    json!({
        "type": "message",
        "id": unique("msg"),
        "status": if stop == Stop::MaxTokens { "incomplete" } else { "completed" },
        "role": "assistant",
        "phase": if stop == Stop::ToolUse { "commentary" } else { "final_answer" },
        "content": [part],
    })
}
