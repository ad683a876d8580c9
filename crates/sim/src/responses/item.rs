//! One item of `input`. Faults of shape are refused here.

use std::sync::Arc;

use serde_json::Value;

use super::seal::Ciphertext;
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{IMAGE_TOKENS, string, tokens};
use crate::{ApiError, Block, Chain, Content, Message, Role};

pub(super) const METADATA: &str = "internal_chat_message_metadata_passthrough";

#[derive(Debug)]
pub(crate) struct Item {
    pub(super) id: Option<String>,
    pub(super) form: Form,
    pub(super) tokens: u64,
    /// Of what the model sees: blind to ids, labels and cache breakpoints.
    pub(super) digest: Digest,
    pub(super) breakpoints: usize,
    /// Its `encrypted_content`. The inner `None` is one that the simulator did not make.
    pub(super) ciphertext: Option<Option<Ciphertext>>,
    /// What it adds to the dialogue, which the client's instructions and state do not.
    pub(super) said: Option<Arc<Message>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Form {
    Tools(Vec<String>),
    Message(Role),
    AgentMessage,
    Reasoning,
    /// With the type of the output that answers it.
    Call {
        call_id: String,
        answer: &'static str,
    },
    Output {
        call_id: String,
        kind: String,
    },
    /// The one output that has no call.
    Goal,
    Effort(String),
    Compaction,
    Trigger,
    /// A tool that runs on the server.
    Hosted,
}

impl Item {
    pub(crate) fn parse(value: Value) -> Checked<Self> {
        // A message may leave its type out.
        let kind = value["type"].as_str().unwrap_or("message");
        let Some((id_prefix, fields)) = shape(kind) else {
            return Err(ApiError::invalid(format!("type: Invalid value: '{kind}'")));
        };
        only(&value, &fields)?;
        let id = value.get("id").filter(|id| !id.is_null()).map(|_| string(&value, "id"));
        let id = id.transpose()?;
        if let Some(id) = &id {
            require!(
                id.starts_with(id_prefix),
                "id: Expected an ID that begins with '{id_prefix}'"
            );
            require!(id.len() <= 64, "id: string too long");
        }
        let mut item = Self {
            id,
            form: Form::Hosted,
            tokens: 1,
            digest: Digest::of(kind),
            breakpoints: 0,
            ciphertext: None,
            said: None,
        };
        item.form = item.read(kind, &value)?;
        Ok(item)
    }

    /// Whether the cache may end at it without being told to.
    pub(super) fn is_cache_boundary(&self) -> bool {
        matches!(
            self.form,
            Form::Message(Role::User) | Form::Output { .. } | Form::Goal | Form::AgentMessage
        )
    }

    fn read(&mut self, kind: &str, value: &Value) -> Checked<Form> {
        Ok(match kind {
            "additional_tools" => {
                require!(value["role"] == "developer", "role: must be 'developer'");
                require!(value["tools"].is_array(), "tools: Field required");
                self.add(&value["tools"].to_string());
                Form::Tools(tool_names(list(&value["tools"])))
            }
            "message" => self.read_message(value)?,
            "agent_message" => {
                self.add(&(string(value, "author")? + &string(value, "recipient")?));
                let texts = self.parts(&value["content"], &["input_text", "encrypted_content"])?;
                check_labels(value, Role::User, &texts)?;
                if texts.first().is_some_and(|head| head.starts_with("Message Type: NEW_TASK")) {
                    self.say(Role::User, Content::Task(texts.concat()), Digest::default());
                }
                Form::AgentMessage
            }
            "reasoning" => {
                require!(value["summary"].is_array(), "summary: Field required");
                require!(list(&value["content"]).is_empty(), "content: array too long");
                self.decrypt(value)?;
                Form::Reasoning
            }
            "compaction" => {
                let summary = self.decrypt(value)?;
                self.say(Role::Assistant, Content::Compaction(summary), Digest::default());
                Form::Compaction
            }
            "custom_tool_call" => self.read_call(value, "input", "custom_tool_call_output")?,
            "function_call" => self.read_call(value, "arguments", "function_call_output")?,
            "function_call_output" if value["call_id"].is_null() => {
                require!(value["name"].is_string(), "call_id: Field required");
                self.parts(&value["output"], INPUT_PARTS)?;
                Form::Goal
            }
            "custom_tool_call_output" | "function_call_output" => {
                let call_id = string(value, "call_id")?;
                let text = self.parts(&value["output"], INPUT_PARTS).map_err(|e| e.at("output"))?;
                self.add(&call_id);
                let (id, text) = (call_id.clone(), text.concat());
                let result = Content::ToolResult { id, text, is_error: false, references: vec![] };
                self.say(Role::User, result, Digest::of(&call_id).then(Digest::default()));
                Form::Output { call_id, kind: kind.into() }
            }
            "configuration_update" => {
                only(&value["reasoning"], "effort")?;
                let effort = string(&value["reasoning"], "effort")?;
                self.add(&effort);
                Form::Effort(effort)
            }
            "compaction_trigger" => Form::Trigger,
            _ => {
                self.add(&value.to_string());
                Form::Hosted
            }
        })
    }

    fn read_message(&mut self, value: &Value) -> Checked<Form> {
        let (role, allowed) = match string(value, "role")?.as_str() {
            "user" => (Role::User, INPUT_PARTS),
            "developer" | "system" => (Role::System, INPUT_PARTS),
            "assistant" => (Role::Assistant, &["output_text", "refusal"][..]),
            other => return Err(ApiError::invalid(format!("role: Invalid value: '{other}'"))),
        };
        self.digest = self.digest.then(Digest(role as u64));
        let texts = self.parts(&value["content"], allowed).map_err(|e| e.at("content"))?;
        require!(!texts.is_empty(), "content: array too short");
        check_labels(value, role, &texts)?;
        let labels = &value[METADATA]["content_item_kinds"];
        let blocks = texts.into_iter().enumerate().filter_map(|(i, text)| {
            let is_dialogue = match (role, labels[i].as_str()) {
                (Role::Assistant, _) => true,
                (Role::User, Some(label)) => label.starts_with("user."),
                (Role::User, None) => !text.starts_with(AGENTS_MD),
                (Role::System, _) => false,
            };
            let identity = Digest::of(text.trim());
            let is_gateways = text.starts_with("<pauseless-");
            let is_blank = text.trim().is_empty();
            let block = block(Content::Text(text), identity);
            (!is_blank && (is_dialogue || is_gateways || block.covers.is_some())).then_some(block)
        });
        self.said =
            message(if role == Role::Assistant { role } else { Role::User }, blocks.collect());
        Ok(Form::Message(role))
    }

    fn read_call(&mut self, value: &Value, field: &str, answer: &'static str) -> Checked<Form> {
        let (call_id, name) = (string(value, "call_id")?, string(value, "name")?);
        require!((1..=64).contains(&call_id.len()), "call_id: must have 1 to 64 characters");
        let input = string(value, field)?;
        [&call_id, &name, &input].into_iter().for_each(|text| self.add(text));
        let call = Content::ToolUse { id: call_id.clone(), name, input: input.into() };
        self.say(Role::Assistant, call, Digest::of(&call_id));
        Ok(Form::Call { call_id, answer })
    }

    /// The text of each part, which is empty for an image or a file.
    fn parts(&mut self, content: &Value, allowed: &[&str]) -> Checked<Vec<String>> {
        if let Value::String(text) = content {
            self.add(text);
            return Ok(vec![text.clone()]);
        }
        require!(content.is_array(), "expected a string or an array");
        let parts = list(content).iter().enumerate();
        parts.map(|(i, part)| self.part(part, allowed).map_err(|error| error.at(i))).collect()
    }

    fn part(&mut self, part: &Value, allowed: &[&str]) -> Checked<String> {
        let kind = string(part, "type")?;
        require!(allowed.contains(&kind.as_str()), "type: Invalid value: '{kind}'");
        self.breakpoints += usize::from(!part["prompt_cache_breakpoint"].is_null());
        let (field, others) = match kind.as_str() {
            "input_text" => ("text", "prompt_cache_breakpoint"),
            "output_text" => ("text", "annotations logprobs"),
            "refusal" => ("refusal", ""),
            "encrypted_content" => return only(part, &kind).and_then(|()| self.decrypt(part)),
            _ => {
                only(part, "image_url detail file_id file_data filename prompt_cache_breakpoint")?;
                self.tokens += IMAGE_TOKENS;
                self.digest = self.digest.then(Digest::of_json(part.clone()));
                return Ok(String::new());
            }
        };
        only(part, &format!("{field} {others}"))?;
        string(part, field).inspect(|text| self.add(text))
    }

    fn decrypt(&mut self, holder: &Value) -> Checked<String> {
        let encrypted = string(holder, "encrypted_content")?;
        let opened = Ciphertext::open(&encrypted);
        let text = opened.as_ref().map(|it| it.text.clone()).unwrap_or_default();
        self.tokens += tokens(&text);
        self.digest = self.digest.then(Digest::of(encrypted));
        self.ciphertext = Some(opened);
        Ok(text)
    }

    fn add(&mut self, text: &str) {
        self.tokens += tokens(text);
        self.digest = self.digest.then(Digest::of(text));
    }

    fn say(&mut self, role: Role, content: Content, identity: Digest) {
        self.said = message(role, vec![block(content, identity)]);
    }
}

/// How the id of an item of this type begins, and the names of its fields but `type`.
pub(crate) fn shape(kind: &str) -> Option<(&'static str, String)> {
    let (_, id_prefix, fields) = SHAPES.iter().find(|(name, ..)| *name == kind)?;
    Some((id_prefix, format!("id {METADATA} {fields}")))
}

/// The names in a list of tools, with those inside its namespaces.
pub(super) fn tool_names(tools: &[Value]) -> Vec<String> {
    let names = |tool: &Value| match &tool["tools"] {
        Value::Array(inner) => tool_names(inner),
        _ => tool["name"].as_str().map(str::to_owned).into_iter().collect(),
    };
    tools.iter().flat_map(names).collect()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Each block has one label, and the label says what the block is.
fn check_labels(item: &Value, role: Role, texts: &[String]) -> Checked {
    for field in ["content_item_kinds", "content_item_metadata"] {
        let (labels, blocks) = (item[METADATA][field].as_array().map(Vec::len), texts.len());
        require!(labels.is_none_or(|n| n == blocks), "{field}: expected {blocks} entries");
    }
    for (label, text) in list(&item[METADATA]["content_item_kinds"]).iter().zip(texts) {
        let label = label.as_str().ok_or(ApiError::invalid("content_item_kinds: not a string"))?;
        let opening = OPENINGS.iter().find(|(name, _)| *name == label);
        let fits = opening.is_none_or(|(_, opening)| text.trim_start().starts_with(opening))
            && (role == Role::User || !label.starts_with("user."));
        require!(fits, "content_item_kinds: '{label}' does not match its block");
    }
    Ok(())
}

fn only(object: &Value, fields: &str) -> Checked {
    let object = object.as_object().ok_or(ApiError::invalid("expected an object"))?;
    let unknown = object.keys().find(|it| *it != "type" && !fields.split(' ').any(|f| f == *it));
    unknown.map_or(Ok(()), |name| Err(ApiError::extra_input(name)))
}

fn block(content: Content, identity: Digest) -> Block {
    let (tokens, covers) = match &content {
        Content::Text(text) | Content::Compaction(text) => (tokens(text), Chain::quoted_in(text)),
        Content::ToolResult { text, .. } => (tokens(text), None),
        _ => (1, None),
    };
    let (marker, images, cites, seal) = (None, 0, false, None);
    Block { content, tokens, digest: identity, identity, marker, images, cites, covers, seal }
}

fn message(role: Role, blocks: Vec<Block>) -> Option<Arc<Message>> {
    (!blocks.is_empty()).then(|| Message { role, blocks, effort: None, has_clear_at: false }.into())
}

const INPUT_PARTS: &[&str] = &["input_text", "input_image", "input_file"];
pub(super) const AGENTS_MD: &str = "# AGENTS.md instructions";

/// How the blocks under some labels begin.
const OPENINGS: [(&str, &str); 5] = [
    ("agents_md.instructions", AGENTS_MD),
    ("environments.environment_context", "<environment_context>"),
    ("host_skills.instructions", "<skills_instructions>"),
    ("skills.selected_skill_instructions", "<skill>"),
    ("exec.command_sessions", "<command_sessions>"),
];

/// Each type of item, how its id begins, and its other fields.
const SHAPES: [(&str, &str, &str); 15] = [
    ("additional_tools", "at", "role tools"),
    ("message", "msg", "role content status phase"),
    ("agent_message", "amsg", "author recipient content"),
    ("reasoning", "rs", "summary content encrypted_content status"),
    ("custom_tool_call", "ctc", "call_id name namespace input status"),
    ("custom_tool_call_output", "ctco", "call_id name output"),
    ("function_call", "fc", "call_id name namespace arguments status"),
    ("function_call_output", "fco", "call_id name namespace output"),
    ("configuration_update", "", "reasoning"),
    ("compaction", "cmp", "encrypted_content"),
    ("compaction_trigger", "", ""),
    ("web_search_call", "ws", "status action"),
    ("image_generation_call", "ig", "status result revised_prompt"),
    ("tool_search_call", "ts", "call_id status execution arguments"),
    ("tool_search_output", "ts", "call_id status execution tools"),
];
