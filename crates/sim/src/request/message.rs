//! Messages.

use serde::Deserialize;
use serde_json::Value;

use super::Effort;
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::{ApiError, Block, Chain, Content, Role};

#[derive(Clone, Debug)]
pub struct Message {
    pub role: Role,
    pub blocks: Vec<Block>,
    pub(crate) effort: Option<Effort>,
    pub(crate) has_clear_at: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wire {
    role: Role,
    content: Value,
    output_config: Option<OutputConfig>,
    clear_at: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OutputConfig {
    effort: Option<Effort>,
}

impl Message {
    pub(crate) fn parse(value: Value) -> Checked<Self> {
        let Wire { role, content, output_config, clear_at } = serde_json::from_value(value)?;
        for (field, present) in
            [("output_config", output_config.is_some()), ("clear_at", clear_at.is_some())]
        {
            if present && role != Role::System {
                return Err(ApiError::extra_input(field));
            }
        }
        let blocks = Block::parse_all(content).map_err(|error| error.at("content"))?;
        require!(
            !blocks.is_empty() || output_config.is_some(),
            "content: all messages must have non-empty content"
        );
        for (i, block) in blocks.iter().enumerate() {
            require!(
                role.may_hold(&block.content),
                "content.{i}: not allowed in a {role:?} message"
            );
        }
        let effort = output_config.and_then(|config| config.effort);
        Ok(Self { role, blocks, effort, has_clear_at: clear_at.is_some() })
    }
}

impl Chain {
    pub(crate) fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let mut chain = Self::default();
        for message in messages {
            for block in &message.blocks {
                if let Some(covered) = block.covers.filter(|_| chain.items == 0) {
                    chain = covered;
                } else if let Some(link) = link(message.role, block) {
                    chain = chain.then(link);
                }
            }
        }
        chain
    }
}

fn link(role: Role, block: &Block) -> Option<Digest> {
    let counts = match (&block.content, role) {
        (Content::Text(_), Role::User) => block.typed().is_some(),
        (Content::Text(text), Role::Assistant) => !text.starts_with('['),
        (Content::ToolUse { .. } | Content::ToolResult { .. }, _) => !block.is_synthetic(),
        _ => false,
    };
    counts.then_some(block.identity)
}

impl Role {
    fn may_hold(self, content: &Content) -> bool {
        match content {
            Content::Text(_) => true,
            Content::Thinking | Content::ToolUse { .. } => self == Self::Assistant,
            Content::ToolResult { .. } | Content::Media | Content::Task(_) => self == Self::User,
            Content::ToolAddition { .. } | Content::ToolRemoval { .. } => self == Self::System,
            Content::Compaction(_) | Content::Server { .. } => self != Self::System,
        }
    }
}
