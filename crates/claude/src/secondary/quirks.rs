//! What one model of one provider accepts. Servers that call themselves compatible differ in small
//! ways, and say so in their errors. So a request starts with all its features, and drops each one
//! that is refused.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use config::overflow::Provider;
use conversation::{ApiError, Cause};

use super::{Translated, schema};

#[derive(Clone, Debug, Default)]
pub struct ProviderQuirks {
    /// The optional fields that the provider has refused.
    refused: Vec<String>,
    refuses_media: bool,
    /// The refusal was of this request's images, and says nothing of others.
    media_at_fault: bool,
    /// How many of [`OUTPUT_LIMITS`] were too high.
    outputs_refused: usize,
    /// The provider wants `max_completion_tokens` in place of `max_tokens`.
    pub(crate) newer_limit_name: bool,
    /// Every earlier call must come with reasoning, also one that another model made.
    pub(crate) demands_reasoning: bool,
    /// The first call of every earlier reply must have a thought signature, as for Gemini.
    pub(crate) demands_signatures: bool,
    /// A user's message may not follow a tool's, as for Mistral.
    pub(crate) demands_reply_to_results: bool,
    /// A call's id is nine letters and digits.
    pub(crate) has_short_ids: bool,
    /// The provider repeats its call ids, and then refuses a history in which they repeat.
    pub(crate) refuses_own_ids: bool,
    /// A tool's message names the tool.
    pub(crate) names_results: bool,
    /// Reasoning is either off or `high`.
    pub(crate) has_one_effort: bool,
    /// The provider's cache serves only requests that name a `prompt_cache_key`.
    pub(crate) needs_cache_key: bool,
    has_plain_schemas: bool,
    /// The model has been seen to reason. Replies set this flag, so all copies share it.
    pub(crate) reasons: Arc<AtomicBool>,
    /// The provider has refused its own signatures in this request, so they are left out.
    pub(crate) drops_opaque_parts: bool,
}

impl ProviderQuirks {
    /// The quirks that the provider's documentation states. Others are found out from its errors.
    pub fn of(provider: Option<Provider>) -> Self {
        match provider {
            Some(Provider::Gemini) => Self {
                demands_signatures: true,
                has_plain_schemas: true,
                names_results: true,
                reasons: Arc::new(true.into()),
                ..Self::default()
            },
            // Mistral's last chunk has the usage without being asked for it.
            Some(Provider::Mistral) => Self {
                refused: vec!["stream_options".into()],
                demands_reply_to_results: true,
                has_short_ids: true,
                names_results: true,
                has_one_effort: true,
                needs_cache_key: true,
                ..Self::default()
            },
            _ => Self::default(),
        }
    }

    /// Changes the quirks so as to avoid the error that the request `last` drew. Returns false if
    /// no change would help.
    pub fn adapt_to(&mut self, error: &ApiError, last: &Translated) -> bool {
        let Translated { body, sent } = last;
        // llama.cpp reports a request that it cannot take as a 500.
        let about_request = matches!(error.cause, Cause::Invalid | Cause::Thinking)
            || matches!(error.status.as_u16(), 404 | 500);
        let message = error.message.to_lowercase();
        let says = |words: &[&str]| about_request && words.iter().any(|it| message.contains(it));
        let has =
            |text: &str| memchr::memmem::find(body, format!("\"{text}\"").as_bytes()).is_some();
        let named = |field: &&str| says(&[field]) && has(field) && self.takes(field);
        let refused = OPTIONAL.into_iter().find(named);

        if says(&["reasoning_content"]) && says(&["missing", "must be passed"]) {
            return !std::mem::replace(&mut self.demands_reasoning, true);
        }
        let mut restored = sent.restored_fields.iter().filter(|_| says(&UNKNOWN_FIELD));
        if let Some(field) = restored.find(|field| says(&[&field.to_lowercase()])) {
            self.refused.push(field.clone());
            return true;
        }
        let rules = [
            (&mut self.demands_signatures, says(&["thought_signature"]) && says(&["missing"])),
            (&mut self.demands_reply_to_results, says(&["role 'user' after role 'tool'"])),
            (&mut self.has_short_ids, says(&["with a length of 9"])),
            (&mut self.has_plain_schemas, says(&["function_declarations", "response_schema"])),
            (&mut self.refuses_own_ids, sent.has_own_ids && says(&["duplicate", "unique"])),
            // Signatures are bound to a key, a model, or all that stood before them, which a
            // summary or a new tool changes.
            (
                &mut self.drops_opaque_parts,
                !sent.restored_fields.is_empty() && says(&["signature", "`thinking` block"]),
            ),
        ];
        if let Some((rule, _)) = rules.into_iter().find(|(rule, is_named)| *is_named && !**rule) {
            *rule = true;
            return true;
        }
        if says(&["max_completion_tokens"])
            && says(&["unsupported", "not supported"])
            && !self.newer_limit_name
        {
            self.newer_limit_name = true;
        } else if let Some(field) = refused {
            self.refused.push(field.into());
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

    /// Keeps only the quirks that hold for other requests too.
    pub fn lasting(self) -> Self {
        Self {
            refuses_media: self.refuses_media && !self.media_at_fault,
            media_at_fault: false,
            drops_opaque_parts: false,
            ..self
        }
    }

    pub(crate) fn takes(&self, field: &str) -> bool {
        !self.refused.iter().any(|refused| refused == field)
    }

    pub(crate) fn schema<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.has_plain_schemas { schema::plain(json).into() } else { json.into() }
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
const OPTIONAL: [&str; 14] = [
    "prompt_cache_key",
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
const UNKNOWN_FIELD: [&str; 6] =
    ["extra input", "unknown", "unrecognized", "unsupported", "not permitted", "not allowed"];
const OUTPUT_LIMITS: [u64; 5] = [64_000, 32_000, 16_000, 8_000, 4_000];
