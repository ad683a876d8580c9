//! What one model of one provider takes. Servers that call themselves compatible differ in small
//! ways, and say so in their errors, so a request starts rich and gives way where it is refused.

use conversation::{ApiError, Cause};

use super::Reasoning;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderQuirks {
    /// Optional fields that it has refused.
    refused: Vec<&'static str>,
    refuses_media: bool,
    /// The refusal was of this request's images, and says nothing of others.
    media_at_fault: bool,
    /// How many of [`OUTPUT_LIMITS`] were too high.
    outputs_refused: usize,
    /// It wants `max_completion_tokens` in place of `max_tokens`.
    pub(crate) newer_limit_name: bool,
    /// Every earlier call must come with reasoning, also one that another model made.
    pub(crate) demands_reasoning: bool,
}

impl ProviderQuirks {
    /// Returns whether the request `sent` is worth another try, in the form that it now takes.
    pub fn give_way(&mut self, error: &ApiError, sent: &[u8], reasoning: &mut Reasoning) -> bool {
        // llama.cpp reports a request that it cannot take as a 500.
        let about_request = matches!(error.cause, Cause::Invalid | Cause::Thinking)
            || matches!(error.status.as_u16(), 404 | 500);
        let message = error.message.to_lowercase();
        let says = |words: &[&str]| about_request && words.iter().any(|it| message.contains(it));
        let has =
            |text: &str| memchr::memmem::find(sent, format!("\"{text}\"").as_bytes()).is_some();
        let named = |field: &&str| says(&[field]) && has(field) && self.takes(field);
        let refused = OPTIONAL.into_iter().find(named);

        if says(&["reasoning_content"]) && says(&["missing", "must be passed"]) {
            return !std::mem::replace(&mut self.demands_reasoning, true);
        }
        // Claude's thinking is bound to what stood before it, which a summary or a new tool changes.
        if says(&["signature", "`thinking` block"]) && reasoning.clear() {
            return true;
        }
        if says(&["max_completion_tokens"])
            && says(&["unsupported", "not supported"])
            && !self.newer_limit_name
        {
            self.newer_limit_name = true;
        } else if let Some(field) = refused {
            self.refused.push(field);
        } else if says(&["max_tokens", "max_completion_tokens", "max_new_tokens"]) {
            self.outputs_refused += 1;
            return self.outputs_refused < OUTPUT_LIMITS.len();
        } else if says(&["image", "vision", "multimodal", "document"])
            && (has("image_url") || has("source"))
        {
            self.media_at_fault = !says(&["support", "vision", "multimodal"]) || says(&["format"]);
            return !std::mem::replace(&mut self.refuses_media, true);
        } else {
            return false;
        }
        true
    }

    /// What holds for other requests too.
    pub fn lasting(self) -> Self {
        Self {
            refuses_media: self.refuses_media && !self.media_at_fault,
            media_at_fault: false,
            ..self
        }
    }

    pub(crate) fn takes(&self, field: &str) -> bool {
        !self.refused.contains(&field)
    }

    pub(super) fn takes_media(&self) -> bool {
        !self.refuses_media
    }

    pub(super) fn max_output(&self, claude: bool) -> u64 {
        let step = self.outputs_refused + usize::from(!claude);
        OUTPUT_LIMITS[step.min(OUTPUT_LIMITS.len() - 1)]
    }

    /// Writes the members that have a value and are not refused, each after a comma.
    pub(crate) fn write_optional(&self, members: &[(&str, Option<&str>)], out: &mut String) {
        for (name, value) in members.iter().filter(|(name, _)| self.takes(name)) {
            if let Some(value) = value {
                out.extend([",\"", name, "\":", value]);
            }
        }
    }
}

/// A request still makes sense without any of these. A name stands before any that is part of it.
const OPTIONAL: [&str; 13] = [
    "reasoning_effort",
    "reasoning_content",
    "reasoning",
    "stream_options",
    "response_format",
    "parallel_tool_calls",
    "output_config",
    "cache_control",
    "thinking",
    "temperature",
    "top_p",
    "stop_sequences",
    "stop",
];
const OUTPUT_LIMITS: [u64; 5] = [64_000, 32_000, 16_000, 8_000, 4_000];
