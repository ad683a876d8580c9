//! The Responses API behind the gateway's seam.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use conversation::quota::{Allowance, Exhausted, Gauge};
use conversation::view::{Carry, InsertedMessages, Summary, ViewedRequest};
use conversation::{
    ApiError, Claim, ConversationId, Dialect, Endpoint, Excess, Fields, History, Outbound, Part,
    Reply, RequestInfo, Spec, SummaryRequest, Unusable, summary,
};
use http::{HeaderMap, Method, Response, StatusCode};
use serde_json::json;
use wire::{json, respond, sse};
use xxhash_rust::xxh3::xxh3_64;

use super::item::{Form, Item};
use super::{carry, class, error, headers, kinds, limits, own_request, reply, view};

/// Codex's use of the Responses API.
pub struct Responses;

impl Dialect for Responses {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn claim<'a>(&self, target: &'a str, headers: &HeaderMap) -> Option<Claim<'a>> {
        headers::claim(target, headers)
    }

    fn issued(&self, credential: &str) -> bool {
        ["sk-proj-", "sk-svcacct-", "sk-admin-"].iter().any(|start| credential.starts_with(start))
            || headers::account_claims(credential).is_some()
    }

    fn endpoint(&self, method: &Method, path: &str) -> Option<Endpoint> {
        (method == Method::POST && path.ends_with("/responses")).then_some(Endpoint::Generate)
    }

    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId> {
        class::id_in_headers(headers)
    }

    fn infer_conversation_id(&self, history: &History) -> ConversationId {
        class::id_in_body(history)
    }

    fn read_item(&self, json: &str) -> Option<Arc<conversation::Item>> {
        Some(Arc::new(Item::parse(json)?.summarise()))
    }

    /// Codex sends only a part of its history over a WebSocket alone.
    fn decline(&self, _: &History) -> Option<ApiError> {
        None
    }

    fn describe(&self, endpoint: Endpoint, headers: &HeaderMap, history: &History) -> RequestInfo {
        class::describe(endpoint, headers, history)
    }

    fn prefix_hash(&self, history: &History) -> u64 {
        let fields = ["model", "instructions", "tools", "reasoning", "text"];
        let hash = |name| xxh3_64(history.request().field_bytes(name).unwrap_or_default());
        fields.into_iter().fold(0, |sum: u64, name| sum.rotate_left(1) ^ hash(name))
    }

    fn working_folders(&self, history: &History) -> Vec<PathBuf> {
        class::working_folders(history)
    }

    fn first_prompt(&self, history: &History) -> Option<String> {
        carry::texts_of(history, kinds::USER_TEXT).next()
    }

    fn continues_a_summary(&self, history: &History) -> bool {
        history.client_summary_end() > 0
    }

    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>> {
        Item::parse(json).map(Item::into_parts).unwrap_or_default()
    }

    /// Version 0.1 did not serve Codex.
    fn is_archived_as(&self, _: &History, _: Range<usize>, _: &[(&str, &str)]) -> bool {
        false
    }

    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        _: bool,
        carry: &Carry,
    ) -> InsertedMessages {
        let prefix = carry::prefix(history, cut, &summary.text, carry);
        InsertedMessages { prefix, ..InsertedMessages::default() }
    }

    fn without_thinking(&self, json: &str) -> Option<Bytes> {
        let item = Item::parse(json).filter(|item| item.form != Form::Reasoning)?;
        Some(item.fields.without("id").to_string().into())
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
        let instructions =
            summary::instructions(&ask, &carry::compact_instructions(request.history));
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

    fn read_summary(&self, reply: &Reply, _: bool) -> Result<Summary, Unusable> {
        summary::check_ending(reply)?;
        summary::read(&reply.text, None)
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

    fn with_full_context(&self, data: &str) -> Option<String> {
        reply::with_full_context(data)
    }

    /// Codex would keep our item, and the API would reject it once the gateway is gone.
    fn answer_compaction(
        &self,
        _: &History,
        _: &str,
        _: Range<usize>,
        _: &Carry,
    ) -> Option<Response<Bytes>> {
        None
    }

    /// Codex keeps the user's messages itself, and a hook's output has a developer's authority.
    fn words_for_hook(&self, _: &History, _: &Carry) -> String {
        carry::recall()
    }
}

/// The major and the minor number in an id such as `gpt-5.10-codex`.
fn gpt_version(model: &str) -> Option<(u32, u32)> {
    let version = model.strip_prefix("gpt-")?.split('-').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

static SPEC: Spec = Spec {
    client_id: "codex",
    client_name: "Codex",
    fields: Fields {
        messages: "input",
        model: "model",
        system: "instructions",
        tools: "tools",
        body_bound: &[],
    },
    credential_headers: &["authorization"],
    // A comment would not keep the stream open.
    ping: b"data: {\"type\":\"keepalive\"}\n\n",
    reserve_tokens: 0,
    max_fill: 0.9,
    default_window_tokens: 272_000,
    long_window_tokens: None,
    // Few threads reach the usual floor. From here, a summary pays if two in five are resumed.
    idle_floor_tokens: Some(140_000),
    signs_summaries: false,
    takes_our_summary: false,
    compacts_when_too_long: false,
    ignores_stale_thinking: true,
    takes_second_opening: true,
    vendor_hosts: &["api.openai.com", "chatgpt.com"],
    turn_header: Some(headers::TURN_STATE),
    // Without it, on gpt-5.5 Codex adds all the reasoning that it holds to the reported size.
    swapped_reply_headers: &[("x-reasoning-included", "true")],
    max_request_bytes: 50_000_000,
    max_media_items: 500,
    max_media_items_short_window: 500,
    plan_name: "ChatGPT plan",
    plan_at_api_rates: true,
    five_hour_gauge: limits::FIVE_HOURS,
    weekly_gauge: limits::WEEK,
    max_focus_chars: summary::MAX_FOCUS_CHARS,
};
