//! How servers differ from the vendors' documentation: llama.cpp, LiteLLM and ChatGPT's backend as
//! they were observed, and what users have reported of other gateways.

pub(crate) mod chatgpt;
pub(crate) mod discovery;
pub(crate) mod lenient;

use serde_json::{Value, json};

use crate::error::{Checked, require};
use crate::{ApiError, Request, Role};

/// Each switch is independent of the others, and applies to both APIs. Only `chatgpt` is on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Personality {
    /// The server takes any model name and credential, and ignores the fields and blocks that only
    /// a vendor knows. The window cuts a reply short, which Responses reports as completed.
    pub lenient: bool,
    /// The server is lenient for this model alone, as a company's gateway is that passes other
    /// models on to their vendor.
    pub translated_model: Option<&'static str>,
    /// Replies have no request id and no limits in their headers, and streams no Content-Type.
    pub omits_headers: bool,
    pub usage: UsageReport,
    /// A prompt over the window gets this status, in words that name neither size nor cause.
    pub unlisted_too_long: Option<u16>,
    /// A streamed request gets its error as an event after a 200.
    pub errors_in_stream: bool,
    /// A user's message may not follow another, or a tool's result in a message of its own.
    pub alternating_roles: bool,
    /// `/v1/models` and `/props` give the window as `n_ctx`.
    pub tells_window: bool,
    /// The server names itself llama.cpp, has that server's words for a prompt over the window,
    /// and refuses Codex's compaction items.
    pub is_llama_cpp: bool,
    /// A ChatGPT login gets streams with no Content-Type, the name of its limit, and cookies.
    pub chatgpt: bool,
}

/// What a reply says of its tokens. [`Record::usage`](crate::Record::usage) always has the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UsageReport {
    #[default]
    Exact,
    Missing,
    /// Every count is 0.
    Zero,
    /// Every prompt has 7 tokens.
    Tiny,
    /// The prompt has a thousand times its tokens.
    Inflated,
}

impl Personality {
    /// LiteLLM in front of a model of another vendor.
    pub fn lenient() -> Self {
        Self { lenient: true, omits_headers: true, ..Self::default() }
    }

    pub fn llama_cpp() -> Self {
        Self { tells_window: true, is_llama_cpp: true, ..Self::lenient() }
    }

    /// The vendors' own servers, as recordings show them.
    pub fn chatgpt() -> Self {
        Self {
            lenient: false,
            translated_model: None,
            omits_headers: false,
            usage: UsageReport::Exact,
            unlisted_too_long: None,
            errors_in_stream: false,
            alternating_roles: false,
            tells_window: false,
            is_llama_cpp: false,
            chatgpt: true,
        }
    }

    /// Whether the server reads this request leniently.
    pub(crate) fn translates(self, body: &[u8]) -> bool {
        #[derive(serde::Deserialize)]
        struct Named<'a> {
            model: &'a str,
        }
        let is_for = |model| serde_json::from_slice(body).is_ok_and(|it: Named| it.model == model);
        self.lenient || self.translated_model.is_some_and(is_for)
    }

    /// The error for a prompt of `size` tokens, unless the server has the vendor's words for it.
    pub(crate) fn too_long(self, size: u64, window: u64) -> Option<ApiError> {
        if let Some(status) = self.unlisted_too_long {
            return Some(ApiError::new(status, "Die Anfrage konnte nicht verarbeitet werden."));
        }
        self.is_llama_cpp.then(|| {
            ApiError::invalid(format!(
                "request ({size} tokens) exceeds the available context size ({window} tokens), \
                 try increasing it"
            ))
        })
    }

    /// The body that goes with [`too_long`](Self::too_long).
    pub(crate) fn too_long_envelope(self, error: &ApiError) -> Option<Value> {
        let kind = match self.unlisted_too_long {
            Some(_) => "upstream_error",
            None if self.is_llama_cpp => "exceed_context_size_error",
            None => return None,
        };
        Some(json!({"error": {"code": error.status, "message": error.message, "type": kind}}))
    }

    pub(crate) fn check_roles(self, request: &Request) -> Checked {
        if !self.alternating_roles {
            return Ok(());
        }
        let mut previous = None;
        for message in request.messages.iter().filter(|message| message.role != Role::System) {
            let has_text = message.blocks.iter().any(|block| block.text().is_some());
            require!(
                !(has_text && message.role == Role::User && previous == Some(Role::User)),
                "Conversation roles must alternate user/assistant/user/assistant/..."
            );
            previous = Some(message.role);
        }
        Ok(())
    }
}

impl Default for Personality {
    fn default() -> Self {
        Self::chatgpt()
    }
}

impl UsageReport {
    pub const UNUSABLE: [Self; 4] = [Self::Missing, Self::Zero, Self::Tiny, Self::Inflated];

    /// Changes the usage in a message or a response.
    pub(crate) fn distort(self, reply: &mut Value) {
        match self {
            Self::Exact => {}
            Self::Missing => _ = reply.as_object_mut().map(|fields| fields.shift_remove("usage")),
            Self::Zero => scale(&mut reply["usage"], 0),
            Self::Tiny | Self::Inflated => {
                let usage = &mut reply["usage"];
                let output = usage["output_tokens"].clone();
                scale(usage, if self == Self::Tiny { 0 } else { 1_000 });
                usage["output_tokens"] = output;
                if self == Self::Tiny {
                    usage["input_tokens"] = 7.into();
                }
            }
        }
    }
}

fn scale(counts: &mut Value, factor: u64) {
    match counts {
        Value::Number(count) => *count = (count.as_u64().unwrap_or(0) * factor).into(),
        Value::Array(parts) => parts.iter_mut().for_each(|part| scale(part, factor)),
        Value::Object(parts) => parts.values_mut().for_each(|part| scale(part, factor)),
        _ => {}
    }
}
