//! Provenance: which history a request stands for.

use std::fmt;

use serde_json::Value;

use crate::digest::Digest;
use crate::{Block, Content, Message, Role};

/// A running digest of a dialogue: typed prompts, replies, tool calls and tool results, in order.
///
/// Each of the simulator's summaries quotes the chain of what it covers, and a request that opens
/// with a summary continues from there. So "summary + tail" has the chain of the full history
/// exactly when nothing was skipped, repeated, or taken from another conversation.
///
/// It is blind to what clients and the gateway may add or drop: thinking, media, system messages,
/// text that starts with `[`, user text that starts with `<`, and calls whose id starts with `toolu_pauseless_`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Chain {
    /// How many prompts, replies, calls and results it covers.
    pub items: u64,
    digest: Digest,
    /// The gateway has said that it left a part of the history out. Later summaries say so too.
    pub has_gap: bool,
}

const MARK: &str = "[sim-covers ";
const GAP: &str = "left out here without being summarised";

impl Chain {
    /// The chain of a request body's `messages` or `input`, or `None` if they are not valid.
    pub fn of_body(body: &Value) -> Option<Self> {
        if body.get("input").is_some() {
            return crate::responses::chain_of_body(body);
        }
        let parse = |message: &Value| Message::parse(message.clone()).ok();
        let messages: Vec<_> =
            body["messages"].as_array()?.iter().map(parse).collect::<Option<_>>()?;
        Some(Self::of(&messages))
    }

    pub(crate) fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let mut chain = Self::default();
        for message in messages {
            for block in &message.blocks {
                if let Some(covered) = block.covers.filter(|_| chain.items == 0) {
                    chain = covered;
                } else if let Some(link) = link(message.role, block) {
                    (chain.items, chain.digest) = (chain.items + 1, chain.digest.then(link));
                }
            }
        }
        chain
    }

    /// The mark in `text`. Carried text may quote older summaries, so the longest one counts.
    pub(crate) fn quoted_in(text: &str) -> Option<Self> {
        let parse = |after_mark: &str| {
            let (items, digest) = after_mark.split_once(']')?.0.split_once(' ')?;
            let digest = Digest(u64::from_str_radix(digest, 16).ok()?);
            Some(Self { items: items.parse().ok()?, digest, has_gap: false })
        };
        let longest = text.split(MARK).skip(1).filter_map(parse).max_by_key(|chain| chain.items);
        match text.contains(GAP) {
            true => Some(Self { has_gap: true, ..longest.unwrap_or_default() }),
            false => longest,
        }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{} {:016x}]", self.items, self.digest.0)?;
        if self.has_gap { write!(f, " A part was {GAP}.") } else { Ok(()) }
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
