//! A secondary's reasoning, kept from the client.
//!
//! The client would store it as thinking, and Anthropic refuses thinking that it has not signed.
//! But a reasoning model works better, or only works, when it gets its own reasoning back. So the
//! gateway holds it, and puts it back into later requests to the same model.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wire::json;

use super::prompt::{Piece, Turn};

/// That of one conversation.
#[derive(Default)]
pub struct Reasoning {
    thoughts: HashMap<u64, String>,
    bytes: usize,
}

/// The reasoning of one reply.
pub struct Thought {
    key: u64,
    /// Ready to be written into the reply's message, in the provider's own form.
    json: String,
}

impl Thought {
    pub(super) fn new(first_call: Option<&str>, text: &str, json: String) -> Self {
        Self { key: key(first_call.unwrap_or(text)), json }
    }
}

impl Reasoning {
    pub fn keep(&mut self, Thought { key, json }: Thought) {
        if self.bytes > MAX_BYTES {
            self.clear();
        }
        self.bytes += json.len();
        self.thoughts.insert(key, json);
    }

    /// Returns whether there was any.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(self).is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.thoughts.is_empty()
    }

    pub(crate) fn of(&self, turn: &Turn) -> Option<&str> {
        if self.is_empty() || !turn.by_model {
            return None;
        }
        let first_call = turn.parts.iter().find_map(|part| match part {
            Piece::Call { id, .. } => Some(key(id)),
            _ => None,
        });
        let by_text = || {
            let escaped: String = turn.parts.iter().filter_map(Piece::text).collect();
            json::text(&format!("\"{escaped}\"")).map(|text| key(&text))
        };
        self.thoughts.get(&first_call.or_else(by_text)?).map(String::as_str)
    }
}

fn key(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.trim().hash(&mut hasher);
    hasher.finish()
}

/// More than any window holds.
const MAX_BYTES: usize = 8 << 20;
