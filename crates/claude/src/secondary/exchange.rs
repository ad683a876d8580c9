//! One request's tries at a provider, and what they teach about that provider.

use std::sync::Arc;

use bytes::Bytes;
use client::overflow::{self, Originals, ReplyReader, Translation};
use config::overflow::{Api, Secondary, Target};
use conversation::{ApiError, Excess};
use http::StatusCode;
use parking_lot::Mutex;

use super::{Protocol, ProviderQuirks, Recipient, Translated, Translator, failure, translate};
use crate::api::error;

/// One model of one provider.
pub struct Link {
    /// `None` for Anthropic's own API, which gets requests as they are.
    protocol: Option<Protocol>,
    target: Target,
    quirks: Mutex<ProviderQuirks>,
}

impl Link {
    pub fn new(secondary: &Secondary, target: &Target) -> Self {
        let protocol = if secondary.api == Api::Chat { Protocol::Chat } else { Protocol::Messages };
        Self {
            protocol: (!secondary.is_native()).then_some(protocol),
            target: target.clone(),
            quirks: Mutex::new(ProviderQuirks::of(secondary.provider)),
        }
    }
}

impl Translation for Link {
    fn begin(self: Arc<Self>) -> Box<dyn overflow::Exchange> {
        let quirks = self.quirks.lock().clone();
        Box::new(Exchange { link: self, quirks, last: None })
    }
}

struct Exchange {
    link: Arc<Link>,
    /// The quirks for this request. They are kept for later requests only once the provider has
    /// accepted one with them.
    quirks: ProviderQuirks,
    last: Option<Translated>,
}

impl overflow::Exchange for Exchange {
    fn write(&mut self, body: Bytes, originals: Originals<'_>) -> Result<(Bytes, u64), ApiError> {
        let Some(protocol) = self.link.protocol else { return Ok((body, 0)) };
        let (model, window) = (&self.link.target.id, self.link.target.model.window);
        let to = Recipient { protocol, model, window, quirks: &self.quirks, originals };
        let translated = translate(body, to)
            .map_err(|unreadable| ApiError::new(StatusCode::BAD_REQUEST, unreadable.to_string()))?;
        let tokens = translated.sent.tokens;
        // Some servers would silently drop the start of a prompt that is too long.
        if tokens > window {
            return Err(error::too_long(Excess { tokens, window }));
        }
        Ok((self.last.insert(translated).body.clone(), tokens))
    }

    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError {
        let Some(last) = &self.last else { return error::parse(status, body) };
        let expected = Excess { tokens: last.sent.tokens, window: self.link.target.model.window };
        failure::read_error(status, body, expected)
    }

    fn adapt_to(&mut self, error: &ApiError) -> bool {
        let has_adapted = self.last.as_ref().is_some_and(|last| self.quirks.adapt_to(error, last));
        if has_adapted {
            tracing::info!(quirks = ?self.quirks, "the secondary asks for a plainer request");
        }
        has_adapted
    }

    fn accepted(self: Box<Self>) -> Box<dyn ReplyReader> {
        *self.link.quirks.lock() = self.quirks.lasting();
        Box::new(Translator::new(self.last.map(|last| last.sent)))
    }
}
