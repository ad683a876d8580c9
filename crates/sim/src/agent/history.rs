//! The client's transcript, and how it is written on the wire.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Chain, Message, Role};

#[derive(Clone, Default)]
pub(super) struct History(pub Vec<Arc<Entry>>);

/// A message, serialised and parsed once, since it is sent thousands of times.
pub(super) struct Entry {
    pub role: Role,
    pub blocks: Vec<Value>,
    effort: Option<String>,
    /// The block at which a prompt, and the reminders that came with it, begin.
    prompt_at: Option<usize>,
    json: String,
    /// `None` if a test gave it content that the API refuses.
    parsed: Option<Message>,
}

impl History {
    pub fn push(&mut self, role: Role, blocks: Vec<Value>) {
        self.0.push(Entry::new(role, blocks, None, None));
    }

    pub fn push_system(&mut self, blocks: Vec<Value>, effort: Option<String>) {
        self.0.push(Entry::new(Role::System, blocks, effort, None));
    }

    /// Starts a user message, or extends one that has had no answer. Returns its index.
    pub fn add_user(&mut self, blocks: Vec<Value>, is_prompt: bool) -> usize {
        let Some(i) = self.unanswered() else {
            self.0.push(Entry::new(Role::User, blocks, None, is_prompt.then_some(0)));
            return self.0.len() - 1;
        };
        let old = &self.0[i];
        let prompt_at = old.prompt_at.or(is_prompt.then_some(old.blocks.len()));
        self.0[i] = Entry::new(Role::User, [old.blocks.clone(), blocks].concat(), None, prompt_at);
        i
    }

    /// The index of the last user message, if the model has yet to answer it.
    pub fn unanswered(&self) -> Option<usize> {
        let last = self.0.iter().rposition(|entry| entry.role != Role::System)?;
        (self.0[last].role == Role::User).then_some(last)
    }

    /// Whether the last two messages, system messages aside, are a prompt and its answer.
    pub fn ends_in_plain_answer(&self) -> bool {
        let mut entries = self.0.iter().rev().filter(|entry| entry.role != Role::System);
        entries.next().is_some_and(|last| last.role == Role::Assistant)
            && entries.next().is_some_and(|before| before.prompt_at == Some(0))
    }

    pub fn replies(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|&i| self.0[i].role == Role::Assistant).collect()
    }

    /// Removes the last prompt and all that follows it. Returns whether there was one.
    pub fn rewind(&mut self) -> bool {
        let mut entries = self.0.iter().enumerate().rev();
        let Some((i, at)) = entries.find_map(|(i, entry)| Some((i, entry.prompt_at?))) else {
            return false;
        };
        let before = self.0[i].blocks[..at].to_vec();
        self.0.truncate(i);
        if !before.is_empty() {
            self.push(Role::User, before);
        }
        true
    }

    /// Adds a block to the last user message at or before this fraction of the history.
    pub fn append_at(&mut self, position: f64, block: Value) {
        let count = (self.0.len() as f64 * position) as usize + 1;
        if let Some(entry) = self.0.iter_mut().take(count).rfind(|entry| entry.role == Role::User) {
            let blocks = [entry.blocks.clone(), vec![block]].concat();
            *entry = Entry::new(Role::User, blocks, None, entry.prompt_at);
        }
    }

    pub fn strip_thinking(&mut self) {
        let thinks = |block: &Value| block["type"] == "thinking";
        for entry in self.0.iter_mut().filter(|entry| entry.blocks.iter().any(thinks)) {
            let rest = entry.blocks.iter().filter(|block| !thinks(block)).cloned().collect();
            *entry = Entry::new(entry.role, rest, None, None);
        }
        self.0.retain(|entry| entry.role != Role::Assistant || !entry.blocks.is_empty());
    }

    /// For a model that has no system messages, their text becomes reminders in the user's turn.
    pub fn fold_system_messages(&mut self) {
        for entry in std::mem::take(&mut self.0) {
            if entry.role != Role::System {
                self.0.push(entry);
            } else if let Some(said) = entry.blocks.first().and_then(|block| block["text"].as_str())
            {
                self.add_user(vec![super::texts::reminder(said)], false);
            }
        }
    }

    pub fn chain(&self) -> Chain {
        Chain::of(self.0.iter().filter_map(|entry| entry.parsed.as_ref()))
    }

    /// An estimate for the messages from `start` on.
    pub fn tokens_from(&self, start: usize) -> u64 {
        let messages = self.0.iter().skip(start).filter_map(|entry| entry.parsed.as_ref());
        messages.flat_map(|message| &message.blocks).map(|block| block.tokens).sum()
    }

    /// Writes the messages, with `marker` on the last one before `marked_before` that has content.
    pub fn write(&self, out: &mut String, marker: &Value, marked_before: usize) {
        let marked = self.0[..marked_before].iter().rposition(|entry| !entry.blocks.is_empty());
        out.reserve(self.0.iter().map(|entry| entry.json.len() + 1).sum());
        for (i, entry) in self.0.iter().enumerate() {
            if i > 0 {
                out.push(',');
            }
            if Some(i) == marked {
                let mut blocks = entry.blocks.clone();
                if let Some(last) = blocks.iter_mut().rfind(|block| block["type"] != "thinking") {
                    last["cache_control"] = marker.clone();
                }
                out.push_str(&message(entry.role, &blocks, &entry.effort).to_string());
            } else {
                out.push_str(&entry.json);
            }
        }
    }
}

impl Entry {
    fn new(
        role: Role,
        blocks: Vec<Value>,
        effort: Option<String>,
        prompt_at: Option<usize>,
    ) -> Arc<Self> {
        let value = message(role, &blocks, &effort);
        let (json, parsed) = (value.to_string(), Message::parse(value).ok());
        Arc::new(Self { role, blocks, effort, prompt_at, json, parsed })
    }
}

/// A lone text block with no marker is sent as a plain string, except in a reply.
fn message(role: Role, blocks: &[Value], effort: &Option<String>) -> Value {
    let content = match blocks {
        [only]
            if role != Role::Assistant
                && only["type"] == "text"
                && only["cache_control"].is_null() =>
        {
            only["text"].clone()
        }
        _ => blocks.into(),
    };
    let mut message = json!({"role": role, "content": content});
    if let Some(effort) = effort {
        message["output_config"] = json!({"effort": effort});
    }
    message
}
