//! The shape of a request body.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

/// The items stay raw, so that those seen before need no second parse.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Body<'a> {
    pub model: String,
    #[serde(borrow)]
    pub input: Vec<&'a RawValue>,
    pub instructions: Option<String>,
    #[serde(default)]
    pub tools: Vec<Value>,
    #[serde(default)]
    pub stream: bool,
    pub store: Option<bool>,
    #[serde(default)]
    pub include: Vec<String>,
    #[serde(default)]
    pub reasoning: Reasoning,
    #[serde(default)]
    pub text: Text,
    pub tool_choice: Option<Value>,
    pub max_output_tokens: Option<u64>,
    pub prompt_cache_key: Option<String>,
    pub prompt_cache_options: Option<CacheOptions>,
    pub prompt_cache_retention: Option<String>,
    pub previous_response_id: Option<String>,
    #[serde(rename = "parallel_tool_calls")]
    _parallel_tool_calls: Option<bool>,
    #[serde(rename = "client_metadata")]
    _client_metadata: Option<std::collections::HashMap<String, String>>,
    #[serde(rename = "service_tier")]
    _service_tier: Option<String>,
    #[serde(rename = "stream_options")]
    _stream_options: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reasoning {
    pub effort: Option<String>,
    #[serde(rename = "context")]
    _context: Option<String>,
    #[serde(rename = "summary")]
    _summary: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Text {
    pub verbosity: Option<String>,
    pub format: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CacheOptions {
    #[serde(default)]
    pub prewarm: bool,
    pub ttl: Option<String>,
    pub mode: Option<String>,
}

impl Body<'_> {
    pub fn prewarms(&self) -> bool {
        self.prompt_cache_options.as_ref().is_some_and(|options| options.prewarm)
    }

    pub fn ttl(&self) -> Option<&str> {
        self.prompt_cache_options.as_ref()?.ttl.as_deref()
    }
}
