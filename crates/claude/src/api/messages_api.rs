//! The Messages API, for any client that speaks it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use config::Upstream;
use config::models::{Model, Premium};
use conversation::quota::{Allowance, Exhausted, Gauge};
use conversation::view::{Summary, ViewedRequest};
use conversation::{
    Api, ApiError, ApiSpec, Claim, Endpoint, Excess, Fields, History, Item, MessageFormat,
    Outbound, Part, Priced, Reply, RequestLimits, SummaryRequest, Unusable, Usage, summary,
};
use http::{HeaderMap, Method, Response, StatusCode};
use memchr::memmem;
use url::Url;
use wire::{Request, json, respond, sse};
use xxhash_rust::xxh3::xxh3_64;

use super::canonical::Facts;
use super::history::MessagesHistory;
use super::message::{Block, Message, Role, message, text_block};
use super::{class, error, headers, inserted, legacy, limits, own_request, phrases, reply};

/// Anthropic's Messages API.
pub struct Messages;

impl MessageFormat for Messages {
    fn fields(&self) -> &'static Fields {
        &FIELDS
    }

    fn read_item(&self, json: &str) -> Option<Arc<Item>> {
        Some(Arc::new(Facts::of(json)?.into_item()))
    }

    /// Claude Code's instruction for its own compaction is left out, so that it is not archived.
    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>> {
        let blocks = Message::parse(json).map(|message| message.blocks).unwrap_or_default();
        let is_request = |part: &Part| matches!(part, Part::Text(text) if text.0.trim_start_matches('"').starts_with(phrases::COMPACTION));
        blocks.iter().map(Block::part).filter(|part| !is_request(part)).collect()
    }

    fn without_thinking(&self, json: &str) -> Option<Bytes> {
        Some(Message::parse(json)?.without_thinking().into())
    }

    fn user_message(&self, text: &str) -> String {
        message(Role::User, [text_block(text)])
    }

    fn prefix_hash(&self, request: &Request) -> u64 {
        let field = |name| request.field_bytes(name).unwrap_or_default();
        let system = field("system");
        // The first block may be a billing line, which differs in every request and is not cached.
        let billing_end = memmem::find(system, b"},")
            .filter(|end| memmem::find(&system[..*end], phrases::ATTRIBUTION.as_bytes()).is_some());
        let model = request.text("model").unwrap_or_default();
        let prompt = &system[billing_end.unwrap_or(0)..];
        xxh3_64(prompt) ^ xxh3_64(field("tools")) ^ xxh3_64(model.as_bytes())
    }

    fn is_same_text(&self, present: &[(&str, &str)], archived: &[(&str, &str)]) -> bool {
        legacy::lines(present) == legacy::lines(archived)
    }
}

impl Api for Messages {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn claim<'a>(&self, target: &'a str, _: &HeaderMap) -> Option<Claim<'a>> {
        self.endpoint(&Method::POST, target.split('?').next()?)?;
        Some(Claim { target, is_certain: true })
    }

    fn base_url<'a>(&self, upstream: &'a Upstream, _: &HeaderMap) -> &'a Url {
        &upstream.url
    }

    fn issued(&self, credential: &str) -> bool {
        credential.starts_with("sk-ant-")
    }

    fn endpoint(&self, method: &Method, path: &str) -> Option<Endpoint> {
        let (path, endpoint) = match path.strip_suffix("/count_tokens") {
            Some(path) => (path, Endpoint::CountTokens),
            None => (path, Endpoint::Generate),
        };
        (method == Method::POST && path.ends_with("/v1/messages")).then_some(endpoint)
    }

    fn request_limits(&self, url: &Url, window: u64) -> RequestLimits {
        let mut limits = SPEC.request_limits;
        if window <= SHORT_WINDOW_TOKENS {
            limits.media_items = SHORT_WINDOW_MEDIA_ITEMS;
        }
        if url.domain().is_some_and(|host| host.starts_with("bedrock-")) {
            limits.bytes = BEDROCK_BYTES;
        }
        limits
    }

    /// A message thread sends only its new messages. On this code the client stops using threads.
    fn decline(&self, history: &History) -> Option<ApiError> {
        history.request().field("thread").map(|_| ApiError {
            code: Some("thread_unsupported_request".into()),
            ..ApiError::new(StatusCode::BAD_REQUEST, "pauseless needs the whole history")
        })
    }

    fn is_login(&self, headers: &HeaderMap) -> bool {
        headers::betas(headers).any(headers::is_login_beta)
    }

    fn account_id(&self, _: &HeaderMap, history: &History) -> Option<String> {
        class::account_id(history)
    }

    fn cache_ttl(&self, history: &History) -> Option<Duration> {
        history.cache_ttl()
    }

    fn asks_for_long_window(&self, headers: &HeaderMap) -> bool {
        headers::betas(headers).any(headers::is_long_context_beta)
    }

    fn resumes_reply(&self, history: &History) -> bool {
        own_request::resumes_reply(history.request())
    }

    fn has_optional_fields(&self, history: &History) -> bool {
        own_request::has_safeguards(history.request())
    }

    fn price(&self, model: Model, history: &History, usage: &Usage, _: bool) -> Priced {
        let has_option = |reported: Option<&str>, field, value| match reported {
            Some(reported) => reported == value,
            None => history.request().text(field).is_some_and(|asked| asked == value),
        };
        let premium = Premium {
            fast: has_option(usage.tier, "speed", reply::FAST),
            us_only: has_option(usage.region, "inference_geo", reply::US_ONLY),
        };
        Priced { model: model.with_premium(premium), is_covered_by_plan: !premium.fast }
    }

    fn forward_request(&self, request: ViewedRequest<'_>) -> Outbound {
        let headers = headers::for_rewrite(request.headers, request.inserted.signed);
        Outbound { headers, body: inserted::splice(request).finish() }
    }

    fn summary_request(&self, request: ViewedRequest<'_>, ask: SummaryRequest<'_>) -> Outbound {
        let mut splice = inserted::splice(request);
        if let Some(longest) = ask.clip_bytes {
            own_request::lighten(&mut splice, longest);
        }
        if ask.drop_optional_fields {
            own_request::without_safeguards(&mut splice);
        }
        let instructions = summary::instructions(&ask);
        if ask.signed {
            own_request::ask_signed(&mut splice, &instructions, ask.length);
        } else {
            own_request::ask_text(&mut splice, &instructions, ask.length, ask.alternate_roles);
            if !ask.refused_calls.is_empty() {
                own_request::refuse_calls(&mut splice, ask.refused_calls);
            }
        }
        let headers =
            headers::for_own_request(request.headers, ask.signed || request.inserted.signed);
        Outbound { headers, body: splice.finish() }
    }

    fn keep_warm_request(
        &self,
        request: ViewedRequest<'_>,
        drop_optional_fields: bool,
    ) -> Option<Outbound> {
        let mut splice = inserted::splice(request);
        if drop_optional_fields {
            own_request::without_safeguards(&mut splice);
        }
        own_request::ask_nothing(&mut splice).then(|| Outbound {
            headers: headers::for_own_request(request.headers, request.inserted.signed),
            body: splice.finish(),
        })
    }

    fn probe_request(&self, request: ViewedRequest<'_>) -> Outbound {
        let mut splice = inserted::splice(request);
        own_request::ask_little(&mut splice);
        Outbound {
            headers: headers::for_own_request(request.headers, false),
            body: splice.finish(),
        }
    }

    fn read_event(&self, data: &[u8], reply: &mut Reply) {
        reply::read_event(reply, data);
    }

    fn read_summary(&self, reply: &Reply, signed: bool) -> Result<Summary, Unusable> {
        own_request::read_summary(reply, signed)
    }

    fn read_error(&self, status: StatusCode, body: &[u8]) -> ApiError {
        error::parse(status, body)
    }

    fn read_error_event(&self, data: &[u8]) -> ApiError {
        error::of_event(data)
    }

    fn read_allowance(&self, headers: &HeaderMap) -> Option<Allowance> {
        limits::allowance(headers)
    }

    fn read_gauges(&self, headers: &HeaderMap) -> Vec<Gauge> {
        limits::gauges(headers)
    }

    fn read_exhausted(&self, headers: &HeaderMap, error: &ApiError) -> Option<Exhausted> {
        limits::exhausted(headers, error)
    }

    fn error_response(&self, error: &ApiError) -> Response<Bytes> {
        respond(error.status, json::CONTENT_TYPE, error::envelope(error).to_string().into())
    }

    fn error_event(&self, error: &ApiError) -> Bytes {
        sse::event(&error::envelope(error))
    }

    fn too_long(&self, excess: Excess) -> ApiError {
        error::too_long(excess)
    }
}

static FIELDS: Fields = Fields {
    messages: "messages",
    model: "model",
    system: "system",
    tools: "tools",
    body_bound: &["fallback_credit_token"],
};

static SPEC: ApiSpec = ApiSpec {
    credential_headers: &["authorization", headers::API_KEY],
    ping: reply::PING,
    signs_summaries: true,
    ignores_stale_thinking: false,
    vendor_hosts: &["api.anthropic.com"],
    turn_header: None,
    organisation_header: Some("anthropic-organization-id"),
    request_limits: RequestLimits { bytes: 128_000_000, media_items: 600 },
    plan_name: "subscription",
    plan_at_api_rates: false,
};

const SHORT_WINDOW_TOKENS: u64 = 200_000;
const SHORT_WINDOW_MEDIA_ITEMS: u32 = 100;
const BEDROCK_BYTES: u64 = 20_000_000;
