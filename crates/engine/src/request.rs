//! What the engine knows of a client's request, and of an upstream's error.

use std::sync::Arc;
use std::time::Duration;

use config::models::Model;
use conversation::{Cause, Class, Spec};

use crate::cost::{Billing, Lifetime};
use crate::history::HistoryIndex;
use crate::server::ServedModel;

/// One request that a client has sent.
pub trait Request {
    type History: HistoryIndex;

    fn history(&self) -> &Self::History;
    fn facts(&self) -> RequestFacts;
}

impl<R: Request> Request for Arc<R> {
    type History = R::History;

    fn history(&self) -> &R::History {
        R::history(self)
    }

    fn facts(&self) -> RequestFacts {
        R::facts(self)
    }
}

/// What the engine needs to know of a request besides its history.
#[derive(Clone, Copy, Debug)]
pub struct RequestFacts {
    pub class: Class,
    pub account: Account,
    /// A hash of the id of the request's conversation.
    pub conversation: u64,
    pub served: ServedModel,
    /// The request's model, with the window from the settings, and API rates with any premium.
    pub model: Model,
    pub billing: Billing,
    /// The request is made on a subscription that does not cover it, so usage credits pay.
    pub uses_credits: bool,
    /// The request is a compaction that the client has started because of the context's size or age.
    pub is_auto_compaction: bool,
    /// The request has a token that continues the last reply. That token is valid only in the
    /// last reply's view.
    pub resumes_reply: bool,
    /// How long the request's prompt stays cached. `None` turns idle work off.
    pub cache_lifetime: Option<Lifetime>,
    pub provider: ProviderKind,
    pub limits: Limits,
    /// The size of the request's body, as a fraction of the largest that the gateway takes.
    pub body_fill: f64,
    /// The request has fields that the gateway's own requests can do without.
    pub has_optional_fields: bool,
}

/// Whose request it is, as opaque ids from which no credential can be recovered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// A hash of the upstream, the account and the model.
    pub key: u64,
    /// A hash of the key or token. A login's token changes every few hours.
    pub credential: u64,
}

/// Which kind of provider serves a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderKind {
    /// The session's own upstream.
    Primary,
    /// A secondary that speaks the client's own API.
    Secondary,
    /// A secondary for which requests are translated. It cannot write a signed summary.
    Translated,
}

/// The limits and abilities of a client and of its API. The fields without a comment are copied
/// from the client's [`Spec`] or from its API's, which explain them.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub reserve_tokens: u64,
    pub max_fill: f64,
    /// The context at which the user's settings make the client compact, if that is sooner than usual.
    pub client_cap: Option<u64>,
    /// The window that a model is taken to have once it has served more than its listed window.
    pub long_window: Option<u64>,
    /// The most bytes that the upstream takes in one request.
    pub max_bytes: u64,
    /// The most images and documents that the upstream takes in one request.
    pub max_media: u32,
    pub idle_floor_tokens: Option<u64>,
    pub idle_compaction_silence: Option<Duration>,
    pub signs_summaries: bool,
    pub takes_our_summary: bool,
    pub reports_compaction_late: bool,
    pub compacts_when_too_long: bool,
    pub ignores_stale_thinking: bool,
}

impl Limits {
    /// The context at which the client compacts by itself. If a window is too small for the
    /// client's usual reserve, a sixth of it is taken to stay free.
    pub fn client_limit(&self, window: u64) -> u64 {
        let by_reserve = window - self.reserve_tokens.min(window / 6);
        let by_fill = (window as f64 * self.max_fill) as u64;
        by_reserve.min(by_fill).min(self.client_cap.unwrap_or(u64::MAX))
    }
}

impl From<&Spec> for Limits {
    fn from(spec: &Spec) -> Self {
        let api = spec.api.spec();
        Self {
            reserve_tokens: spec.reserve_tokens,
            max_fill: spec.max_fill,
            client_cap: None,
            long_window: spec.long_window_tokens,
            max_bytes: api.request_limits.bytes,
            max_media: api.request_limits.media_items,
            idle_floor_tokens: spec.idle_floor_tokens,
            idle_compaction_silence: spec.idle_compaction_silence,
            signs_summaries: api.signs_summaries,
            takes_our_summary: spec.takes_our_summary,
            reports_compaction_late: spec.reports_compaction_late,
            compacts_when_too_long: spec.compacts_when_too_long,
            ignores_stale_thinking: api.ignores_stale_thinking,
        }
    }
}

/// An upstream's error without its message, since a message may quote the conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rejection {
    pub status: u16,
    /// The error came in a stream and named no status, so `status` is 500 only by default.
    pub is_status_unknown: bool,
    pub cause: Cause,
    /// The same request may well succeed later, or with the client's next token.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
    /// The error's headers report a subscription's limits.
    pub reports_quota: bool,
}

impl Rejection {
    pub fn transient(status: u16, cause: Cause, retry_after: Option<Duration>) -> Self {
        Self {
            status,
            is_status_unknown: false,
            cause,
            is_transient: true,
            retry_after,
            reports_quota: false,
        }
    }

    /// Whether the service cannot handle a signed summary just now. The API's guide says to retry.
    pub(crate) fn is_summary_outage(&self) -> bool {
        self.cause == Cause::Compaction && self.status >= 500
    }

    /// Whether the error names no cause that can be trusted, and so may mean "too long".
    pub(crate) fn is_unexplained(&self) -> bool {
        matches!((self.status, self.cause), (400 | 422, Cause::Invalid) | (413, Cause::TooLarge))
            || (self.is_status_unknown && self.cause == Cause::Service && !self.is_transient)
    }
}
