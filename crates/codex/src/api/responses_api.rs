//! The Responses API, for any client that speaks it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use config::Upstream;
use config::models::{Model, Tier};
use conversation::quota::{Allowance, Exhausted, Gauge};
use conversation::view::ViewedRequest;
use conversation::{
    Api, ApiError, ApiSpec, Claim, Endpoint, Excess, Fields, History, MessageFormat, Outbound,
    Part, Priced, Reply, RequestLimits, SummaryRequest, Usage, summary,
};
use http::{HeaderMap, Method, Response, StatusCode};
use serde_json::json;
use url::Url;
use wire::{Request, json, respond, sse};
use xxhash_rust::xxh3::xxh3_64;

use super::form::Form;
use super::item::{Item, user_message};
use super::{error, headers, limits, own_request, reply, view};

/// OpenAI's Responses API, with a key or on a ChatGPT login.
pub struct Responses;

impl MessageFormat for Responses {
    fn fields(&self) -> &'static Fields {
        &FIELDS
    }

    fn read_item(&self, json: &str) -> Option<Arc<conversation::Item>> {
        Some(Arc::new(Item::parse(json)?.summarise()))
    }

    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>> {
        Item::parse(json).map(Item::into_parts).unwrap_or_default()
    }

    fn without_thinking(&self, json: &str) -> Option<Bytes> {
        let item = Item::parse(json).filter(|item| item.form != Form::Reasoning)?;
        Some(item.fields.without("id").to_string().into())
    }

    fn user_message(&self, text: &str) -> String {
        user_message(text)
    }

    fn prefix_hash(&self, request: &Request) -> u64 {
        let fields = ["model", "instructions", "tools", "reasoning", "text"];
        let hash = |name| xxh3_64(request.field_bytes(name).unwrap_or_default());
        fields.into_iter().fold(0, |sum: u64, name| sum.rotate_left(1) ^ hash(name))
    }
}

impl Api for Responses {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn claim<'a>(&self, target: &'a str, headers: &HeaderMap) -> Option<Claim<'a>> {
        headers::claim(target, headers)
    }

    fn base_url<'a>(&self, upstream: &'a Upstream, headers: &HeaderMap) -> &'a Url {
        if headers::is_login(headers) { &upstream.chatgpt_url } else { &upstream.openai_url }
    }

    fn issued(&self, credential: &str) -> bool {
        ["sk-proj-", "sk-svcacct-", "sk-admin-"].iter().any(|start| credential.starts_with(start))
            || headers::account_claims(credential).is_some()
    }

    fn endpoint(&self, method: &Method, path: &str) -> Option<Endpoint> {
        (method == Method::POST && path.ends_with("/responses")).then_some(Endpoint::Generate)
    }

    fn is_login(&self, headers: &HeaderMap) -> bool {
        headers::is_login(headers)
    }

    fn account_id(&self, headers: &HeaderMap, _: &History) -> Option<String> {
        Some(headers.get(headers::ACCOUNT_ID)?.to_str().ok()?.to_owned())
    }

    fn cache_ttl(&self, history: &History) -> Option<Duration> {
        let options = history.request().object(own_request::CACHE_OPTIONS);
        let ttl = options.and_then(|options| options.text("ttl"));
        Some(Duration::from_mins(if ttl.as_deref() == Some("12h") { 720 } else { 30 }))
    }

    fn price(&self, model: Model, history: &History, usage: &Usage, on_plan: bool) -> Priced {
        // ChatGPT's backend answers `default` whichever tier has served the request.
        let served = if on_plan { None } else { usage.tier.and_then(Tier::named) };
        let asked = || Tier::named(&history.request().text("service_tier")?);
        let tier = served.or_else(asked).unwrap_or_default();
        Priced { model: model.at_tier(tier), is_covered_by_plan: true }
    }

    fn forward_request(&self, request: ViewedRequest<'_>) -> Outbound {
        let headers = headers::for_rewrite(request.headers);
        Outbound { headers, body: view::splice(request).finish() }
    }

    fn summary_request(&self, request: ViewedRequest<'_>, ask: SummaryRequest<'_>) -> Outbound {
        let mut splice = view::splice(request);
        if let Some(longest) = ask.clip_bytes {
            own_request::lighten(&mut splice, longest);
        }
        let instructions = summary::instructions(&ask);
        own_request::ask_summary(
            &mut splice,
            &instructions,
            &ask,
            headers::is_login(request.headers),
        );
        Outbound { headers: headers::for_own_request(request.headers), body: splice.finish() }
    }

    /// Before gpt-5.6 there is no `prewarm`, and no stated lifetime of the cache.
    fn keep_warm_request(&self, request: ViewedRequest<'_>, _: bool) -> Option<Outbound> {
        let model = request.history.model();
        if gpt_version(&model).is_some_and(|version| version < (5, 6)) {
            return None;
        }
        let mut splice = view::splice(request);
        own_request::ask_nothing(&mut splice, headers::is_login(request.headers));
        Some(Outbound { headers: headers::for_own_request(request.headers), body: splice.finish() })
    }

    fn answers_keep_warm(&self, headers: &HeaderMap) -> bool {
        headers::is_login(headers)
    }

    fn probe_request(&self, request: ViewedRequest<'_>) -> Outbound {
        let mut splice = view::splice(request);
        own_request::ask_little(&mut splice, headers::is_login(request.headers));
        Outbound { headers: headers::for_rewrite(request.headers), body: splice.finish() }
    }

    fn read_event(&self, data: &[u8], reply: &mut Reply) {
        reply::read_event(reply, data);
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
        let body = json!({ "error": error::to_json(error) });
        respond(error.status, json::CONTENT_TYPE, body.to_string().into())
    }

    fn error_event(&self, error: &ApiError) -> Bytes {
        let response = json!({ "status": "failed", "error": error::in_stream(error) });
        sse::event(&json!({ "type": "response.failed", "response": response }))
    }

    fn too_long(&self, excess: Excess) -> ApiError {
        error::too_long(excess)
    }
}

/// The major and the minor number in an id such as `gpt-5.10-codex`.
fn gpt_version(model: &str) -> Option<(u32, u32)> {
    let version = model.strip_prefix("gpt-")?.split('-').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

static FIELDS: Fields = Fields {
    messages: "input",
    model: "model",
    system: "instructions",
    tools: "tools",
    body_bound: &[],
};

static SPEC: ApiSpec = ApiSpec {
    credential_headers: &["authorization"],
    // Codex's idle timer is reset only by an event, and not by an SSE comment.
    ping: b"data: {\"type\":\"keepalive\"}\n\n",
    signs_summaries: false,
    ignores_stale_thinking: true,
    vendor_hosts: &["api.openai.com", "chatgpt.com"],
    turn_header: Some(headers::TURN_STATE),
    organisation_header: None,
    request_limits: RequestLimits { bytes: 50_000_000, media_items: 500 },
    plan_name: "ChatGPT plan",
    plan_at_api_rates: true,
};
