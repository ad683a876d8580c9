//! The seam between overflow and one client. Nothing behind it does I/O.
//!
//! The gateway decides when a request overflows, keeps the cap and the key, and tells the user. An
//! [`Adapter`] says what may leave the plan, and in which form.

use std::sync::Arc;

use bytes::Bytes;
use config::Settings;
use config::overflow::{Secondary, Slot, Target};
use conversation::{ApiError, History, Outbound, RequestInfo};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde_json::Value;
use wire::Splice;

pub trait Adapter: Sync {
    /// Which of the secondaries in the settings is this client's. It never gets another.
    fn slot(&self) -> Slot;

    /// The name of the setting that holds the secondary's URL, if the user cannot choose a provider
    /// because the secondary is always the client's own API on a key.
    fn fixed_url_setting(&self) -> Option<&'static str> {
        None
    }

    // Deciding

    /// A free request, with its method and path, that succeeds only with a good credential.
    fn credential_check(
        &self,
        path: &str,
        headers: &HeaderMap,
        model: &str,
    ) -> (Method, String, Outbound);

    /// Why only the plan may answer this request, if so. It may scan the whole body.
    fn needs_plan(
        &self,
        secondary: &Secondary,
        history: &History,
        info: &RequestInfo,
    ) -> Option<&'static str>;

    /// Whether the history has ciphertext that cannot be left out, and that only the account which
    /// made it may be able to read.
    fn has_sealed_items(&self, _: &History) -> bool {
        false
    }

    /// What else the user must know once this history goes to the secondary. `for_all_models` is
    /// false while the plan still serves some.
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

    /// Removes from the body what is meant for the plan alone.
    fn fit(&self, _: &mut Splice<'_>, _: &RequestInfo) {}

    /// Where a request goes, under the secondary's URL.
    fn path(&self, secondary: &Secondary) -> &'static str;

    /// All the headers of a request. They are listed by name, so that none of the client's can
    /// slip through.
    fn headers(
        &self,
        secondary: &Secondary,
        key: Option<&str>,
        clients: &HeaderMap,
    ) -> Vec<(HeaderName, String)>;

    /// The headers of a reply that is not translated which the client gets, beside its type.
    fn reply_headers(&self) -> &'static [&'static str] {
        &[]
    }

    /// `None` if requests and replies pass as they are.
    fn translation(&self, _: &Secondary, _: &Target) -> Option<Arc<dyn Translation>> {
        None
    }

    /// A streamed request of `overflow test`, as the client would make it. With the id of the
    /// model's call, it goes on with that call and its result.
    fn trial_request(&self, model: &str, trial: &Trial, call_id: Option<&str>) -> Value;
}

/// The translation for one model of one secondary. It keeps what that was found to take.
pub trait Translation: Send + Sync {
    fn begin(self: Arc<Self>) -> Box<dyn Exchange>;
}

/// One request: [`write`](Self::write), again after each [`adapt_to`](Self::adapt_to), and then
/// [`accepted`](Self::accepted).
pub trait Exchange: Send {
    /// The body to send, and its estimated size in tokens.
    fn write(&mut self, body: Bytes, originals: Originals<'_>) -> Result<(Bytes, u64), ApiError>;

    /// The provider's error, in the terms of the client's API.
    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError;

    /// Whether the request is worth another try, in the form that it now takes.
    fn adapt_to(&mut self, error: &ApiError) -> bool;

    /// `headers` are the reply's.
    fn accepted(self: Box<Self>) -> Box<dyn ReplyReader>;
}

/// Takes the provider's bytes with [`push`](Self::push) and [`end`](Self::end), and gives the
/// client's with [`take`](Self::take).
pub trait ReplyReader: Send {
    /// Whether the provider sends events. `None` until its first byte has come.
    fn reads_events(&self) -> Option<bool>;

    /// Whether the client has asked for events.
    fn writes_events(&self) -> bool;

    fn push(&mut self, chunk: &[u8]) -> Result<(), Broken>;

    /// The provider has no more to send.
    fn end(&mut self) -> Result<(), Broken>;

    fn is_finished(&self) -> bool;

    fn take(&mut self) -> Bytes;

    /// What later requests must find among their [`Originals`]. Store it before the next `take`.
    fn take_originals(&mut self) -> Vec<(ReplyKey, String)>;
}

/// Looks up what this model gave with one of its replies, and the client could not keep: its own
/// ids, its reasoning and its opaque fields.
pub type Originals<'a> = &'a dyn Fn(&ReplyKey) -> Option<String>;

/// How a reply is known again in a history.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReplyKey {
    /// The client's id of its first call, which no other reply has.
    Call(String),
    /// The text of one with no call. It means something only within its conversation.
    Text(String),
}

/// Why a reply is not whole.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Broken {
    #[error("broke off its reply")]
    CutOff,
    #[error("sent a reply that cannot be read; check `overflow.url` and `overflow.api`")]
    Garbled,
    /// With the status that the error would have had outside a stream, and its words.
    #[error("broke off its reply with an error")]
    Said(http::StatusCode, String),
}

/// The content of `overflow test`.
pub struct Trial {
    pub prompt: &'static str,
    pub tool: &'static str,
    pub description: &'static str,
    pub schema: Value,
    pub input: Value,
    pub result: &'static str,
    pub max_output_tokens: u64,
}
