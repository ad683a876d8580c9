//! One line of a transcript. Its text is skipped over, and decoded only on request.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::ops::ControlFlow;

use client::transcript::{for_each_line, parse_line};
use config::models::Premium;
use engine::cost::Lifetime;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Calls `visit` for each line that is not blank, with `None` for one that cannot be understood.
pub fn for_each(
    input: impl BufRead,
    mut visit: impl FnMut(Option<Line>) -> ControlFlow<()>,
) -> io::Result<u64> {
    let is_message = |kind| matches!(kind, Kind::User | Kind::Assistant);
    for_each_line(input, |bytes| visit(parse_line(bytes, is_message)))
}

/// A field that was skipped over. It is null if it is missing or cannot be decoded.
pub fn decode(field: Option<&RawValue>) -> Value {
    field.and_then(|field| serde_json::from_str(field.get()).ok()).unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line<'a> {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(borrow)]
    pub subtype: Option<Cow<'a, str>>,
    pub timestamp: Option<Timestamp>,
    pub is_sidechain: Option<bool>,
    pub is_meta: Option<bool>,
    pub is_compact_summary: Option<bool>,
    pub agent_id: Option<&'a str>,
    pub uuid: Option<&'a str>,
    pub parent_uuid: Option<&'a str>,
    pub request_id: Option<&'a str>,
    pub message: Option<Message<'a>>,
    pub attachment: Option<&'a RawValue>,
    pub compact_metadata: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    User,
    Assistant,
    System,
    Attachment,
    ApiRequest,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message<'a> {
    pub id: Option<&'a str>,
    #[serde(borrow)]
    pub model: Option<Cow<'a, str>>,
    stop_reason: Option<&'a str>,
    pub content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub usage: Option<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage<'a> {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_creation: Option<CacheCreation>,
    pub output_tokens: Option<u32>,
    speed: Option<&'a str>,
    inference_geo: Option<&'a str>,
    /// The prompts of a reply that took several, as with the advisor. The counts above sum them.
    #[serde(borrow)]
    iterations: Option<Vec<Usage<'a>>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheCreation {
    ephemeral_5m_input_tokens: Option<u32>,
    ephemeral_1h_input_tokens: Option<u32>,
}

impl Message<'_> {
    pub fn calls_tool(&self) -> bool {
        self.stop_reason == Some("tool_use") || self.has_block(b"\"tool_use\"")
    }

    pub fn answers_tool(&self) -> bool {
        self.has_block(b"\"tool_result\"")
    }

    /// A quote inside text is escaped, so text that mentions the type does not match.
    fn has_block(&self, quoted_type: &[u8]) -> bool {
        let blocks = self.content.map(RawValue::get).filter(|content| content.starts_with('['));
        blocks.is_some_and(|blocks| memchr::memmem::find(blocks.as_bytes(), quoted_type).is_some())
    }
}

impl Usage<'_> {
    /// The size of the prompt that the client sent, which is the first iteration's.
    pub fn context(&self) -> u32 {
        let first = self.iterations.iter().flatten().find(|usage| usage.context() > 0);
        let sent = first.unwrap_or(self);
        [sent.input_tokens, sent.cache_read_input_tokens, sent.cache_creation_input_tokens]
            .into_iter()
            .flatten()
            .fold(0, u32::saturating_add)
    }

    pub fn premium(&self) -> Premium {
        Premium { fast: self.speed == Some("fast"), us_only: self.inference_geo == Some("us") }
    }

    /// The cache's lifetime, which is known only from a request that wrote to the cache.
    pub fn lifetime(&self) -> Option<Lifetime> {
        let written = self.cache_creation?;
        match (written.ephemeral_1h_input_tokens, written.ephemeral_5m_input_tokens) {
            (Some(1..), _) => Some(Lifetime::Hour),
            (_, Some(1..)) => Some(Lifetime::FiveMinutes),
            _ => None,
        }
    }
}
