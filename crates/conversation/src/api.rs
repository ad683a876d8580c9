//! The trait for a model API, such as Messages or Responses.

use std::time::Duration;

use bytes::Bytes;
use config::Upstream;
use config::models::Model;
use http::{HeaderMap, Method, Response, StatusCode};
use url::Url;
use wire::Pieces;

use crate::quota::{Allowance, Exhausted, Gauge};
use crate::summary::{self, SummaryRequest};
use crate::view::{Summary, ViewedRequest};
use crate::{ApiError, Endpoint, Excess, History, MessageFormat, Reply, Unusable, Usage};

/// The wire format of one model API: its messages, events, errors and quota headers. Every client
/// that speaks the API shares the implementation, and adds a [`Dialect`](crate::Dialect) of its own.
///
/// An implementation has no state and does no I/O. It never translates: the requests that it writes
/// are made of slices of the client's own request. A method with a default body stands for a feature
/// that an API may lack.
pub trait Api: MessageFormat {
    fn spec(&self) -> &'static ApiSpec;

    // Routing a request

    /// Returns a claim if a request to the gateway's base URL is meant for this API. `target` is the
    /// request's path and query.
    fn claim<'a>(&self, target: &'a str, headers: &HeaderMap) -> Option<Claim<'a>>;

    /// Picks the URL, among those in the user's settings, that serves a request with these headers.
    fn base_url<'a>(&self, upstream: &'a Upstream, headers: &HeaderMap) -> &'a Url;

    /// Whether a key or a token has a form that only this API's vendor gives out.
    fn issued(&self, credential: &str) -> bool;

    /// Returns `None` if such a request holds no history, and is relayed unread. `path` has no query.
    fn endpoint(&self, method: &Method, path: &str) -> Option<Endpoint>;

    /// The limits on one request to the server at `url`, for a model with this window.
    fn request_limits(&self, _url: &Url, _window: u64) -> RequestLimits {
        self.spec().request_limits
    }

    // Reading a request

    /// If the request holds only a part of its history, returns the error that makes the client
    /// send all of it.
    fn decline(&self, _: &History) -> Option<ApiError> {
        None
    }

    /// Whether the request is made on a subscription's login, and not with an API key.
    fn is_login(&self, headers: &HeaderMap) -> bool;

    /// The id of the account that the request names. The id stays when a login's token is renewed.
    fn account_id(&self, headers: &HeaderMap, history: &History) -> Option<String>;

    /// How long the request's entry in the prompt cache lasts. `None` if the request is not cached.
    fn cache_ttl(&self, history: &History) -> Option<Duration>;

    /// Whether the request opts in to a larger window than the model's usual one.
    fn asks_for_long_window(&self, _: &HeaderMap) -> bool {
        false
    }

    /// Whether the request has a token that continues the last reply. An API accepts such a token
    /// only with the very request that the reply answered, so no summary may be swapped in.
    fn resumes_reply(&self, _: &History) -> bool {
        false
    }

    /// Whether the request has fields that the API may not allow in the gateway's own requests. After
    /// a rejection, the gateway's request is sent once more without those fields.
    fn has_optional_fields(&self, _: &History) -> bool {
        false
    }

    /// Applies the options that change a request's price, such as a faster tier, to the prices of
    /// `model`. What the reply has reported in `usage` counts for more than what the request asked for.
    fn price(&self, model: Model, history: &History, usage: &Usage, on_plan: bool) -> Priced;

    // Writing a request

    /// Writes the client's request in a view.
    fn forward_request(&self, request: ViewedRequest<'_>) -> Outbound;

    /// Writes a request for a summary of the view. It differs so little from the client's request
    /// that the prompt cache serves it.
    fn summary_request(&self, request: ViewedRequest<'_>, ask: SummaryRequest<'_>) -> Outbound;

    /// Writes a request that only reads the prompt cache, and so renews it. Returns `None` if the API
    /// allows no such request here.
    fn keep_warm_request(
        &self,
        request: ViewedRequest<'_>,
        drop_optional_fields: bool,
    ) -> Option<Outbound>;

    /// Whether the model is expected to answer a keep-warm request with these headers. If it is not,
    /// any output shows that the server has ignored the request's options.
    fn answers_keep_warm(&self, _: &HeaderMap) -> bool {
        false
    }

    /// Writes the client's request in a view, with the smallest limit on output that the API allows.
    fn probe_request(&self, request: ViewedRequest<'_>) -> Outbound;

    // Reading a reply

    /// Adds one event's data, or the whole body of a reply that is not streamed, to `reply`.
    fn read_event(&self, data: &[u8], reply: &mut Reply);

    /// Finds the summary in the reply to a [`summary_request`](Self::summary_request).
    fn read_summary(&self, reply: &Reply, _signed: bool) -> Result<Summary, Unusable> {
        summary::check_ending(reply)?;
        summary::read(&reply.text, None)
    }

    /// Parses the decoded body of an error response.
    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError;

    /// Parses the data of an event that reports an error in a stream.
    fn read_error_event(&self, data: &[u8]) -> ApiError;

    /// Reads how much of a subscription is used. `None` if the reply has no such headers.
    fn read_allowance(&self, headers: &HeaderMap) -> Option<Allowance>;

    /// Reads the level of each of a subscription's limits.
    fn read_gauges(&self, headers: &HeaderMap) -> Vec<Gauge>;

    /// Returns what the account has used up, if that is why the request was refused.
    fn read_exhausted(&self, headers: &HeaderMap, error: &ApiError) -> Option<Exhausted>;

    // Writing an error

    fn error_response(&self, error: &ApiError) -> Response<Bytes>;

    /// Writes the error as an event, for a stream whose status has been sent already.
    fn error_event(&self, error: &ApiError) -> Bytes;

    /// The error with which the vendor's own server rejects a prompt that is too long. Clients
    /// recognise only this wording.
    fn too_long(&self, excess: Excess) -> ApiError;
}

impl PartialEq for dyn Api {
    fn eq(&self, other: &Self) -> bool {
        // The implementations have no size, so only their constants have distinct addresses.
        std::ptr::eq(self.spec(), other.spec())
    }
}

/// The constants of an [`Api`].
#[derive(Debug)]
pub struct ApiSpec {
    /// The headers that may hold a credential.
    pub credential_headers: &'static [&'static str],
    /// An event with no content, which keeps a waiting client from timing out.
    pub ping: &'static [u8],
    /// The API can write a summary as a signed block of its own.
    pub signs_summaries: bool,
    /// The API drops thinking whose history has changed, where another would reject the request.
    pub ignores_stale_thinking: bool,
    /// The hosts of the vendor's own servers, with the main one first.
    pub vendor_hosts: &'static [&'static str],
    /// The header in which a reply names the backend that has the turn's cache. Later requests of
    /// the turn send the value back.
    pub turn_header: Option<&'static str>,
    /// The header in which a reply names the organisation of a login, if the request does not.
    pub organisation_header: Option<&'static str>,
    /// The limits at the vendor's own servers, for the largest models.
    pub request_limits: RequestLimits,
    /// What users call a subscription of this vendor's.
    pub plan_name: &'static str,
    /// Nobody has measured how tokens count against that subscription, so they are weighted by their
    /// API prices.
    pub plan_at_api_rates: bool,
}

/// The most that a server accepts in one request.
#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub bytes: u64,
    /// Images and documents count together.
    pub media_items: u32,
}

/// An API's statement that a request is meant for it.
pub struct Claim<'a> {
    /// The path and query to append to the [base URL](Api::base_url).
    pub target: &'a str,
    /// False if the claim rests only on the request's path or on the form of its key.
    pub is_certain: bool,
}

/// What one request pays for its tokens.
#[derive(Clone, Copy, Debug)]
pub struct Priced {
    /// The model, with the API prices that apply to this request.
    pub model: Model,
    /// False if the request uses an option that even a subscriber pays for at API prices.
    pub is_covered_by_plan: bool,
}

/// A request that is ready to go upstream, to the path of the client's request that it was made from.
pub struct Outbound {
    pub headers: HeaderMap,
    pub body: Pieces,
}
