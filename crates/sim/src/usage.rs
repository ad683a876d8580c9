//! The tokens of one exchange, by how they are billed.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input: u64,
    pub cache_read: u64,
    /// The shorter and the longer lifetime, which OpenAI has as 30 minutes and 12 hours.
    pub cache_write_5m: u64,
    pub cache_write_1h: u64,
    pub output: u64,
}

impl Usage {
    /// The size of the whole prompt.
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write()
    }

    pub fn cache_write(&self) -> u64 {
        self.cache_write_5m + self.cache_write_1h
    }

    pub(crate) fn to_json(self) -> Value {
        json!({
            "input_tokens": self.input,
            "cache_creation_input_tokens": self.cache_write(),
            "cache_read_input_tokens": self.cache_read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write_5m,
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
            "output_tokens": self.output,
        })
    }

    pub(crate) fn from_json(usage: &Value) -> Self {
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let cache_write_1h = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
        Self {
            input: count(&usage["input_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cache_write_5m: count(&usage["cache_creation_input_tokens"])
                .saturating_sub(cache_write_1h),
            cache_write_1h,
            output: count(&usage["output_tokens"]),
        }
    }
}
