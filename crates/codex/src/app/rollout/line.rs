//! One line of a rollout. Its text is skipped over, and decoded only on request.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::ops::ControlFlow;

use client::transcript::{for_each_line, parse_line};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

/// Calls `visit` for each line that is not blank, with `None` for one that cannot be understood.
pub fn for_each(
    input: impl BufRead,
    mut visit: impl FnMut(Option<Line>) -> ControlFlow<()>,
) -> io::Result<u64> {
    for_each_line(input, |bytes| {
        visit(parse_line(bytes, |kind: Kind| kind == Kind::TokenUsageRecord))
    })
}

pub fn is_rollout(line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(rename = "type")]
        kind: Kind,
        #[serde(rename = "payload")]
        _payload: IgnoredAny,
    }
    serde_json::from_slice::<Envelope>(line).is_ok_and(|line| line.kind != Kind::Other)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Line<'a> {
    pub timestamp: Option<Timestamp>,
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(borrow)]
    pub payload: Payload<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SessionMeta,
    TurnContext,
    ResponseItem,
    EventMsg,
    TokenUsageRecord,
    Compacted,
    #[default]
    #[serde(other)]
    Other,
}

/// The fields that we use, of all kinds of line.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload<'a> {
    /// The type of an item or an event.
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub role: Option<&'a str>,
    pub id: Option<&'a str>,
    pub thread_id: Option<&'a str>,
    pub turn_id: Option<&'a str>,
    pub response_id: Option<&'a str>,
    #[serde(borrow)]
    pub model: Option<Cow<'a, str>>,
    /// 95% of the window that Codex goes by.
    pub model_context_window: Option<u64>,
    pub usage: Option<Usage>,
    /// In older rollouts, the only record of a request.
    pub info: Option<Totals>,
    pub thread_settings: Option<ThreadSettings<'a>>,
    /// Where a fork's history lies.
    pub history_base: Option<HistoryBase<'a>>,
    pub forked_from_id: Option<&'a str>,
    parent_thread_id: Option<&'a str>,
    /// Who has started the thread: a word, or an object for a subagent.
    pub source: Option<&'a RawValue>,
    pub item: Option<&'a RawValue>,
    pub changes: Option<&'a RawValue>,
}

impl Payload<'_> {
    /// The id of the thread that a header's thread was forked from or started by. Codex's versions
    /// write it in different places.
    pub fn parent(&self) -> Option<Cow<'_, str>> {
        let base = self.history_base.as_ref().map(|base| base.thread_id);
        self.forked_from_id.or(self.parent_thread_id).or(base).map(Cow::from).or_else(|| {
            let source: Value = serde_json::from_str(self.source?.get()).ok()?;
            let id = source.pointer("/subagent/thread_spawn/parent_thread_id")?.as_str()?;
            Some(id.to_owned().into())
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The prompt's tokens, including those that were read from the cache or written to it.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub total_token_usage: Usage,
    pub last_token_usage: Usage,
    pub model_context_window: Option<u64>,
}

#[derive(Deserialize)]
pub struct ThreadSettings<'a> {
    pub service_tier: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct HistoryBase<'a> {
    pub thread_id: &'a str,
}
