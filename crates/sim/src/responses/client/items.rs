//! The items that the client makes. The labels and tags are Codex's, the rest stands in.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::agent::texts::filler;
use crate::responses::item::{AGENTS_MD, Item, METADATA, list};
use crate::responses::output::unique;

/// An item, serialised and parsed once, since it is sent thousands of times.
pub(super) struct Entry {
    pub value: Value,
    pub json: String,
    /// `None` if the API would refuse it.
    pub parsed: Option<Item>,
}

pub(super) const PROJECT: &str = "/home/user/project";

impl Entry {
    pub fn new(value: Value) -> Arc<Self> {
        let (json, parsed) = (value.to_string(), Item::parse(value.clone()).ok());
        Arc::new(Self { value, json, parsed })
    }

    pub fn tokens(&self) -> u64 {
        self.parsed.as_ref().map_or(0, |item| item.tokens)
    }

    pub fn has_label(&self, label: &str) -> bool {
        list(&self.value[METADATA]["content_item_kinds"]).iter().any(|it| it == label)
    }

    pub fn is_output(&self) -> bool {
        !self.value["output"].is_null() && !self.value["call_id"].is_null()
    }
}

/// `blocks` are labels, each with its text.
pub(super) fn message(role: &str, blocks: &[(&str, &str)]) -> Value {
    let content: Value = blocks.iter().map(|(_, text)| input_text(text)).collect();
    let labels: Value = blocks.iter().map(|(label, _)| *label).collect();
    let provenance = |(label, _): &(&str, &str)| match *label {
        "user.text" => json!({"provenance": {"type": "user"}}),
        "agents_md.instructions" => json!({"provenance": {"type": "agents_md"}}),
        _ => json!({"provenance": {"type": "harness", "hook": label.starts_with("hooks.")}}),
    };
    let sources: Value = blocks.iter().map(provenance).collect();
    json!({
        "type": "message",
        "id": unique("msg"),
        "role": role,
        "content": content,
        METADATA: {"content_item_kinds": labels, "content_item_metadata": sources},
    })
}

pub(super) fn developer(label: &str, text: &str) -> Value {
    message("developer", &[(label, text)])
}

pub(super) fn input_text(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

pub(super) fn tools(namespaces: &[(&str, &[&str])]) -> Value {
    let tool = |name: &&str| {
        let kind = if *name == "exec" { "custom" } else { "function" };
        json!({"type": kind, "name": name, "description": format!("The {name} tool.")})
    };
    let namespace = |(name, tools): &(&str, &[&str])| json!({"type": "namespace", "name": name, "tools": Value::from_iter(tools.iter().map(tool))});
    let tools: Value = namespaces.iter().map(namespace).collect();
    json!({"type": "additional_tools", "id": unique("at"), "role": "developer", "tools": tools})
}

/// The tools and the base prompt.
pub(super) fn head(system_tokens: usize) -> [Value; 2] {
    let prompt = filler("You are Codex, a coding agent. ", system_tokens * 4);
    let offered = [
        ("functions", &["exec", "wait"][..]),
        ("collaboration", &["spawn_agent", "wait_agent", "send_message", "followup_task"]),
    ];
    [tools(&offered), developer("model.base_instructions", &prompt)]
}

/// The state with which a thread opens, and which it restates after a compaction.
pub(super) fn state(agents_md: &str) -> [Value; 4] {
    let skills = "<skills_instructions>\n- release: Cut a release.\n</skills_instructions>";
    let permissions = "<permissions instructions>All is allowed.</permissions instructions>";
    let environment = format!(
        "<environment_context>\n  <cwd>{PROJECT}</cwd>\n  <shell>bash</shell>\n</environment_context>"
    );
    [
        message(
            "developer",
            &[
                ("host_skills.instructions", skills),
                ("permissions.instructions", permissions),
                ("tools.deferred_namespaces", "<tools>\n- goals: Goals.\n</tools>"),
            ],
        ),
        role("You are `/root`, the primary agent."),
        developer("multi_agent.mode_instructions", "<multi_agent_mode>Ask.</multi_agent_mode>"),
        message(
            "user",
            &[
                ("agents_md.instructions", &instructions(agents_md)),
                ("environments.environment_context", &environment),
            ],
        ),
    ]
}

pub(super) fn role(text: &str) -> Value {
    let text = format!("<multi_agent_role>{text}</multi_agent_role>");
    developer("multi_agent.role_instructions", &text)
}

pub(super) fn changed_agents_md(agents_md: &str) -> Value {
    let text = format!(
        "These AGENTS.md instructions replace all previously provided AGENTS.md instructions.\
         \n\n{agents_md}"
    );
    message("user", &[("agents_md.instructions", &instructions(&text))])
}

pub(super) fn effort(effort: &str) -> Value {
    json!({"type": "configuration_update", "reasoning": {"effort": effort}})
}

/// `payload` is a content part, which the API has encrypted if a model wrote it.
pub(super) fn task(recipient: &str, payload: Value) -> Value {
    let head = format!("Message Type: NEW_TASK\nTask name: {recipient}\nSender: /root\nPayload:\n");
    json!({
        "type": "agent_message",
        "id": unique("amsg"),
        "author": "/root",
        "recipient": recipient,
        "content": [input_text(&head), payload],
    })
}

/// The output of `call`.
pub(super) fn output(call: &Value, output: Value) -> Value {
    let (kind, id) = match call["type"] == "function_call" {
        true => ("function_call_output", unique("fco")),
        false => ("custom_tool_call_output", unique("ctco")),
    };
    json!({"type": kind, "id": id, "call_id": call["call_id"], "output": output})
}

/// An item of a reply, as the client sends it back.
pub(super) fn echo(mut item: Value) -> Value {
    if item["type"] == "reasoning" {
        item["content"] = Value::Null;
    } else if item["type"] == "message" {
        let text = item["content"][0]["text"].as_str().or(item["content"][0]["refusal"].as_str());
        item = json!({
            "type": "message",
            "id": item["id"],
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
            "phase": item["phase"],
            METADATA: {"content_item_kinds": ["unknown"]},
        });
    }
    item
}

fn instructions(agents_md: &str) -> String {
    format!("{AGENTS_MD} for {PROJECT}\n\n<INSTRUCTIONS>\n{agents_md}\n</INSTRUCTIONS>")
}
