//! The shape of a request body.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Marker;
use crate::digest::Digest;

/// The large parts stay raw, so that those seen before need no second parse.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Body<'a> {
    pub model: String,
    #[serde(borrow)]
    pub messages: Vec<&'a RawValue>,
    pub system: Option<&'a RawValue>,
    pub tools: Option<Vec<&'a RawValue>>,
    pub max_tokens: Option<u64>,
    #[serde(default)]
    pub stream: bool,
    pub thinking: Option<Thinking>,
    #[serde(default)]
    pub output_config: OutputConfig,
    pub compaction: Option<Compaction>,
    pub thread: Option<Thread>,
    pub cache_control: Option<Marker>,
    pub context_management: Option<Value>,
    pub tool_choice: Option<Value>,
    pub speed: Option<String>,
    pub stop_sequences: Option<Vec<String>>,
    pub safeguards: Option<IgnoredAny>,
    pub diagnostics: Option<IgnoredAny>,
    pub fallback_credit_token: Option<String>,
    pub resumption: Option<Resumption>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u64>,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    #[serde(rename = "service_tier")]
    _service_tier: Option<IgnoredAny>,
    #[serde(rename = "fallbacks")]
    _fallbacks: Option<IgnoredAny>,
}

/// Everything in a body but the model and the prompt.
#[derive(Debug, Default)]
pub(crate) struct Params {
    pub max_tokens: Option<u64>,
    pub stream: bool,
    pub thinking: Option<Thinking>,
    pub output: OutputConfig,
    pub compaction: Option<Compaction>,
    pub thread: Option<Thread>,
    pub resumption: Option<Resumption>,
    pub marker: Option<Marker>,
    pub context_management: Option<Value>,
    pub tool_choice: Option<Value>,
    pub speed: Option<String>,
    pub has_stop_sequences: bool,
    pub has_safeguards: bool,
    pub has_diagnostics: bool,
    pub has_sampling: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Thinking {
    #[serde(rename = "type")]
    pub mode: ThinkingMode,
    pub budget_tokens: Option<u64>,
    pub display: Option<String>,
    pub block_binding: Option<BlockBinding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ThinkingMode {
    Adaptive,
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BlockBinding {
    pub prefix_mismatch_behavior: OnMismatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnMismatch {
    Error,
    DropBlock,
    /// What old accounts get by default. A request cannot ask for it.
    #[serde(skip)]
    Allow,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OutputConfig {
    pub effort: Option<Effort>,
    pub format: Option<Value>,
    pub task_budget: Option<Value>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Compaction {
    Summarize { instructions: Option<String> },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Thread {
    Create {},
    Continue { previous_message_id: String },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Resumption {
    Enabled { token: Option<String> },
    Disabled {},
}

impl Body<'_> {
    /// The only `fallback_credit_token` that is valid in this body.
    pub fn credit_token(&self) -> String {
        let purpose = format!("{} {:?} {:?}", self.model, self.max_tokens, self.compaction);
        let messages = self.messages.iter().map(|message| Digest::of(message.get()));
        format!("fct_{:016x}", messages.fold(Digest::of(purpose), Digest::then).0)
    }
}

impl From<Body<'_>> for Params {
    fn from(body: Body<'_>) -> Self {
        Self {
            max_tokens: body.max_tokens,
            stream: body.stream,
            thinking: body.thinking,
            output: body.output_config,
            compaction: body.compaction,
            thread: body.thread,
            resumption: body.resumption,
            marker: body.cache_control,
            context_management: body.context_management,
            tool_choice: body.tool_choice,
            speed: body.speed,
            has_stop_sequences: body.stop_sequences.is_some(),
            has_safeguards: body.safeguards.is_some(),
            has_diagnostics: body.diagnostics.is_some(),
            has_sampling: body.temperature.or(body.top_p).is_some() || body.top_k.is_some(),
        }
    }
}

impl Params {
    pub fn thinking_mode(&self) -> ThinkingMode {
        self.thinking.as_ref().map_or(ThinkingMode::Disabled, |thinking| thinking.mode)
    }

    pub fn thinking_display(&self) -> Option<&str> {
        self.thinking.as_ref()?.display.as_deref()
    }

    pub fn on_mismatch(&self) -> Option<OnMismatch> {
        Some(self.thinking.as_ref()?.block_binding?.prefix_mismatch_behavior)
    }

    /// Whether the request continues a reply that stopped at a limit.
    pub fn resumes(&self) -> bool {
        matches!(self.resumption, Some(Resumption::Enabled { token: Some(_) }))
    }

    pub fn forces_tool(&self) -> bool {
        self.tool_choice.as_ref().is_some_and(|c| c["type"] == "any" || c["type"] == "tool")
    }

    pub fn has_remaining_budget(&self) -> bool {
        self.output.task_budget.as_ref().is_some_and(|budget| !budget["remaining"].is_null())
    }

    pub fn has_threshold_compaction(&self) -> bool {
        let edits = self.context_management.as_ref().and_then(|m| m["edits"].as_array());
        edits.is_some_and(|edits| edits.iter().any(|edit| edit["type"] == "compact_20260112"))
    }
}
