//! What the model says, and the message that the API makes of it.

use serde_json::{Value, json};

use crate::error::Checked;
use crate::request::{ThinkingMode, tokens};
use crate::rules::thinking::Bound;
use crate::rules::{beta, resumption};
use crate::{Block, Content, Kind, Request, Role, Stop, Usage};

pub(crate) const SUMMARY_SECTIONS: &str = "
<rules>As the user gave them.</rules>
<decisions>Nothing was ruled out.</decisions>
<state>Under way.</state>
<questions>None.</questions>
<next>Go on.</next>";

#[derive(Clone, Debug)]
pub struct Reply {
    pub parts: Vec<Part>,
    pub stop: Stop,
}

#[derive(Clone, Debug)]
pub enum Part {
    /// Left out when the request has thinking off.
    Thinking(String),
    Text(String),
    /// The API makes the id, `toolu_{label}_{unique}`, so a model can read its label back later.
    Call {
        name: String,
        input: Value,
        label: String,
    },
}

impl Part {
    pub fn call(name: &str, input: Value) -> Self {
        Self::Call { name: name.into(), input, label: "sim".into() }
    }
}

impl Reply {
    /// Stops for tool use if there is a call.
    pub fn new(parts: Vec<Part>) -> Self {
        let calls = parts.iter().any(|part| matches!(part, Part::Call { .. }));
        Self { parts, stop: if calls { Stop::ToolUse } else { Stop::EndTurn } }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![Part::Text(text.into())])
    }

    /// A summary as the gateway asks for it, with `goal` as its first section.
    pub fn summary(kind: Kind, goal: &str) -> Self {
        let text = format!("<goal>{goal}</goal>{SUMMARY_SECTIONS}");
        if kind == Kind::SignedSummary {
            Self::text(text)
        } else {
            Self::text(format!("<summary>\n{text}\n</summary>"))
        }
    }

    pub(crate) fn joined_text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub(crate) fn tokens(&self) -> u64 {
        let size = |part: &Part| match part {
            Part::Thinking(text) | Part::Text(text) => tokens(text),
            Part::Call { name, input, .. } => tokens(name) + tokens(&input.to_string()),
        };
        self.parts.iter().map(size).sum()
    }

    /// What is left of it under the request's thinking setting and `max_tokens`.
    pub(crate) fn within(mut self, request: &Request) -> Self {
        let thinks = thinks(request);
        self.parts.retain(|part| match part {
            Part::Thinking(_) => thinks,
            Part::Text(text) => !text.trim().is_empty(),
            Part::Call { .. } => true,
        });
        self.cut_to(request.params.max_tokens, request.kind)
    }

    pub(crate) fn cut_to(self, max_tokens: Option<u64>, kind: Kind) -> Self {
        let max_tokens = max_tokens.unwrap_or(u64::MAX);
        if self.tokens() <= max_tokens {
            return self;
        }
        let mut text = self.joined_text();
        text.truncate(text.floor_char_boundary(max_tokens as usize * 4));
        let nothing = text.trim().is_empty() || kind == Kind::SignedSummary;
        Self { parts: if nothing { vec![] } else { vec![Part::Text(text)] }, stop: Stop::MaxTokens }
    }

    /// The content blocks, with thinking signed and calls given ids.
    pub(crate) fn content(&self, request: &Request, bound: &mut Bound) -> Checked<Vec<Value>> {
        let is_thinking = |part: Option<&Part>| matches!(part, Some(Part::Thinking(_)));
        let mut content = Vec::new();
        for (i, part) in self.parts.iter().enumerate() {
            let block = match part {
                Part::Thinking(text) => {
                    let omitted = request.params.thinking_display() == Some("omitted");
                    let text = if omitted { "" } else { text };
                    let (before, after) = (self.parts[..i].last(), self.parts.get(i + 1));
                    let signature = bound.sign(text, (is_thinking(before), is_thinking(after)));
                    json!({"type": "thinking", "thinking": text, "signature": signature})
                }
                Part::Text(text) => json!({"type": "text", "text": text}),
                Part::Call { name, input, label } => {
                    let id = format!("toolu_{label}_{:012x}", fastrand::u64(..1 << 48));
                    crate::secondary::ids::remember(&id);
                    json!({"type": "tool_use", "id": id, "name": name, "input": input})
                }
            };
            if !is_thinking(Some(part)) {
                bound.push(Role::Assistant, &Block::parse(block.clone())?);
            }
            content.push(block);
        }
        Ok(content)
    }
}

/// The whole reply, as it is sent without a stream.
pub(crate) fn message(
    request: &Request,
    content: Vec<Value>,
    stop: Stop,
    usage: Usage,
    transformations: Vec<Value>,
) -> Value {
    let mut message = json!({
        // Claude Code merges replies that share an id, so two simulators must not repeat one.
        "id": format!("msg_sim_{:06}_{:x}", request.number, request.login.account.0),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop,
        "stop_sequence": null,
        "usage": usage.to_json(),
    });
    if request.kind == Kind::SignedSummary {
        let mut iteration = usage.to_json();
        iteration["type"] = "compaction".into();
        message["usage"] =
            json!({"input_tokens": 0, "output_tokens": 0, "iterations": [iteration]});
    }
    if let Some(details) = resumption::stop_details(request, stop) {
        message["stop_details"] = details;
    }
    if request.has_beta(beta::BINDING) {
        message["input_transformations"] = transformations.into();
    }
    if request.params.has_safeguards {
        let reviewed = request.messages.last().into_iter().flat_map(|last| &last.blocks);
        let reviewed = reviewed.filter_map(|block| match &block.content {
            Content::ToolUse { id, .. } => Some(id.as_str()),
            _ => None,
        });
        let calls = reviewed.chain(content.iter().filter_map(|block| block["id"].as_str()));
        let verdicts: Value =
            calls.map(|id| (id, json!({"type": "evaluated", "outcome": "not_flagged"}))).collect();
        message["safeguard_results"] = json!([{
            "type": "dangerous_tool_use",
            "status": {"type": "available", "tool_uses": verdicts},
        }]);
    }
    message
}

/// With a fixed budget, a tool loop whose thinking was stripped goes on without any.
fn thinks(request: &Request) -> bool {
    match request.params.thinking_mode() {
        ThinkingMode::Adaptive => true,
        ThinkingMode::Disabled => false,
        ThinkingMode::Enabled => request.last_exchange().0.is_none_or(|reply| {
            let calls = reply.blocks.iter().any(|b| matches!(b.content, Content::ToolUse { .. }));
            !calls || reply.blocks.iter().any(Block::is_thinking)
        }),
    }
}
