//! The traits for one client's part in overflow. No implementation does I/O.
//!
//! The gateway decides when a request overflows, enforces the spending cap, holds the key and tells
//! the user. An [`Adapter`] says which requests may leave the plan, and in which form.

use std::sync::Arc;

use bytes::Bytes;
use config::Settings;
use config::overflow::{Secondary, Slot, Target};
use conversation::{ApiError, History, Outbound, RequestInfo};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde_json::Value;
use wire::Splice;

pub trait Adapter: Sync {
    /// The place of this client's secondary in the settings. The client never overflows to another.
    fn slot(&self) -> Slot;

    /// The name of the setting that holds the secondary's URL, if the user cannot choose a provider
    /// because the secondary is always the client's own API on a key.
    fn fixed_url_setting(&self) -> Option<&'static str> {
        None
    }

    // Deciding

    /// Builds a free request that succeeds only with a valid credential. Returns its method, its
    /// path and the request.
    fn credential_check(
        &self,
        path: &str,
        headers: &HeaderMap,
        model: &str,
    ) -> (Method, String, Outbound);

    /// Returns a reason if only the plan can answer this request. This may scan the whole body.
    fn needs_plan(
        &self,
        secondary: &Secondary,
        history: &History,
        info: &RequestInfo,
    ) -> Option<&'static str>;

    /// Whether the history holds ciphertext that cannot be left out, and that perhaps only the
    /// account which made it can read.
    fn has_sealed_items(&self, _: &History) -> bool {
        false
    }

    /// A warning for the user once this history goes to the secondary, if one is needed.
    /// `for_all_models` is false while the plan still serves some models.
    fn caveat(
        &self,
        _: &Settings,
        _: &Secondary,
        _: &History,
        _for_all_models: bool,
    ) -> Option<String> {
        None
    }

    // Sending

    /// Removes the fields that are meant only for the plan from a request's body.
    fn fit(&self, _: &mut Splice<'_>, _: &RequestInfo) {}

    /// The path to append to the secondary's URL.
    fn path(&self, secondary: &Secondary) -> &'static str;

    /// Builds all the headers of a request to the secondary. The client's headers are copied only
    /// by name, so that none of its credentials can slip through.
    fn headers(
        &self,
        secondary: &Secondary,
        key: Option<&str>,
        clients: &HeaderMap,
    ) -> Vec<(HeaderName, String)>;

    /// The headers of an untranslated reply that are passed on to the client, besides the content
    /// type.
    fn reply_headers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns `None` if the secondary speaks the client's own API, so that nothing is translated.
    fn translation(&self, _: &Secondary, _: &Target) -> Option<Arc<dyn Translation>> {
        None
    }

    /// Builds a streamed request for `overflow test`, as the client would make it. If `call_id` is
    /// given, the history goes on with that tool call and its result.
    fn trial_request(&self, model: &str, trial: &TestCall, call_id: Option<&str>) -> Value;
}

/// The translation for one model of one secondary. It remembers which forms of request that model
/// was found to accept.
pub trait Translation: Send + Sync {
    fn begin(self: Arc<Self>) -> Box<dyn Exchange>;
}

/// The translation of one request and its reply. Call [`write`](Self::write), and again whenever
/// [`adapt_to`](Self::adapt_to) returns true. Call [`accepted`](Self::accepted) once the provider
/// has taken the request.
pub trait Exchange: Send {
    /// Translates the client's body. Returns the body to send, and its estimated size in tokens.
    fn write(&mut self, body: Bytes, originals: Originals<'_>) -> Result<(Bytes, u64), ApiError>;

    /// Parses the provider's error into the terms of the client's API.
    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError;

    /// Changes the form of the request so as to avoid this error. Returns false if no change would
    /// help.
    fn adapt_to(&mut self, error: &ApiError) -> bool;

    /// Records that the provider takes the request's present form, and returns the reader for its
    /// reply.
    fn accepted(self: Box<Self>) -> Box<dyn ReplyReader>;
}

/// Translates a reply as it arrives. The provider's bytes go in through [`push`](Self::push) and
/// [`end`](Self::end), and the bytes for the client come out of [`take`](Self::take).
pub trait ReplyReader: Send {
    /// Whether the provider sends events. `None` until its first byte has come.
    fn reads_events(&self) -> Option<bool>;

    /// Whether the client has asked for events.
    fn writes_events(&self) -> bool;

    fn push(&mut self, chunk: &[u8]) -> Result<(), Broken>;

    /// Tells the reader that the provider's body has ended.
    fn end(&mut self) -> Result<(), Broken>;

    fn is_finished(&self) -> bool;

    fn take(&mut self) -> Bytes;

    /// Returns what later requests must find among their [`Originals`]. The caller must store it
    /// before the next `take`, since the client may answer as soon as it has those bytes.
    fn take_originals(&mut self) -> Vec<(ReplyKey, String)>;
}

/// Looks up what the secondary's model sent with one of its replies and the client could not keep:
/// the model's own ids, its reasoning and its opaque fields.
pub type Originals<'a> = &'a dyn Fn(&ReplyKey) -> Option<String>;

/// The key by which a reply is recognised when it comes back in a history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReplyKey {
    /// The client's id of the reply's first tool call, which no other reply has.
    Call(String),
    /// The text of a reply with no tool call. It identifies the reply only within its conversation.
    Text(String),
}

/// The reason why a provider's reply is incomplete.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Broken {
    #[error("broke off its reply")]
    CutOff,
    #[error("sent a reply that cannot be read; check `overflow.url` and `overflow.api`")]
    Garbled,
    /// The provider sent an error in its stream. The status is the one that the error would have
    /// had outside a stream.
    #[error("broke off its reply with an error")]
    Said(http::StatusCode, String),
}

/// The prompt, the tool and the result that `overflow test` sends.
pub struct TestCall {
    pub prompt: &'static str,
    pub tool: &'static str,
    pub description: &'static str,
    pub schema: Value,
    pub input: Value,
    pub result: &'static str,
    pub max_output_tokens: u64,
}
