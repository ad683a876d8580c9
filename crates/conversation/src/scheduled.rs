//! Finding prompts that the model has given to a tool, as it does to schedule one. Such a prompt
//! later arrives as if the user had typed it.

use serde_json::Value;

use crate::{Digest, History, Part, Role};

/// What follows `prefix` in each string of the history's last reply that starts with it.
pub fn prompts_in_last_reply(history: &History, prefix: &str) -> Vec<String> {
    let start = history.turns().last().map_or(history.message_count(), |turn| turn.start);
    let reply = (start..history.message_count()).filter(|index| {
        let bytes = history.request().message_bytes(*index);
        history.role(*index) == Role::Assistant
            && memchr::memmem::find(bytes, prefix.trim_start_matches('/').as_bytes()).is_some()
    });
    let mut values: Vec<Value> = (reply.flat_map(|index| history.parts(index)))
        .filter_map(|part| match part {
            Part::Call { input, .. } => serde_json::from_str(input).ok(),
            _ => None,
        })
        .collect();
    let mut prompts = Vec::new();
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => prompts.extend(text.trim().strip_prefix(prefix).map(Into::into)),
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.into_values()),
            _ => {}
        }
    }
    prompts
}

/// A digest by which a prompt is known again, whatever becomes of its white space.
pub fn digest(prompt: &str) -> Digest {
    Digest::of(&[prompt.split_whitespace().collect::<String>().as_bytes()])
}
