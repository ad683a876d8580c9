//! The Messages API behind the gateway's seam.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use conversation::quota::{Allowance, Exhausted, Gauge};
use conversation::view::{Carry, InsertedMessages, Summary, ViewedRequest};
use conversation::{
    ApiError, Claim, Class, ConversationId, Dialect, Endpoint, Excess, Fields, History, Item,
    Outbound, Part, Reply, RequestInfo, Service, Spec, SummaryRequest, Unusable, summary,
};
use http::{HeaderMap, Method, Response, StatusCode};
use wire::{json, respond, sse};
use xxhash_rust::xxh3::xxh3_64;

use super::canonical::Facts;
use super::carry::{self, typed_text};
use super::message::{Block, Message, Role};
use super::{
    MessagesHistory, class, error, headers, inserted, legacy, limits, own_request, phrases, reply,
};

/// Claude Code's use of the Messages API.
pub struct Messages;

impl Dialect for Messages {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn claim<'a>(&self, target: &'a str, _: &HeaderMap) -> Option<Claim<'a>> {
        Some(Claim { service: Service::Anthropic, target, is_certain: true })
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

    fn conversation_id(&self, headers: &HeaderMap) -> Option<ConversationId> {
        class::id_in_headers(headers)
    }

    fn infer_conversation_id(&self, history: &History) -> ConversationId {
        class::id_in_body(history)
    }

    fn read_item(&self, json: &str) -> Option<Arc<Item>> {
        Some(Arc::new(Facts::of(json)?.into_item()))
    }

    fn working_folders(&self, history: &History) -> Vec<PathBuf> {
        super::folders::named_in(history)
    }

    /// A message thread sends only its new messages. On this code the client stops using threads.
    fn decline(&self, history: &History) -> Option<ApiError> {
        history.request().field("thread").map(|_| ApiError {
            code: Some("thread_unsupported_request".into()),
            ..ApiError::new(StatusCode::BAD_REQUEST, "pauseless needs the whole history")
        })
    }

    fn describe(&self, endpoint: Endpoint, headers: &HeaderMap, history: &History) -> RequestInfo {
        RequestInfo {
            endpoint,
            class: match endpoint {
                Endpoint::Generate => class::classify(headers, history),
                Endpoint::CountTokens => Class::Side,
            },
            account_id: class::account_id(history),
            login: headers::betas(headers).any(headers::is_login_beta),
            long_context: headers::betas(headers).any(headers::is_long_context_beta),
            cache_ttl: history.cache_ttl(),
            streams: streams(history),
            fast: history.request().field("speed") == Some("\"fast\""),
            us_only: history.request().field("inference_geo") == Some("\"us\""),
            tier: None,
            is_detached: false,
            is_auto_compaction: class::is_auto_compaction(headers),
            resumes_reply: own_request::resumes_reply(history.request()),
            has_optional_fields: own_request::has_safeguards(history.request()),
        }
    }

    fn prefix_hash(&self, history: &History) -> u64 {
        let system = history.request().field_bytes("system").unwrap_or_default();
        // It opens with a billing line, which may differ in every request.
        let prompt = memchr::memmem::find(system, b"},").map_or(system, |end| &system[end..]);
        let tools = history.request().field_bytes("tools").unwrap_or_default();
        xxh3_64(prompt) ^ xxh3_64(tools) ^ xxh3_64(history.model().as_bytes())
    }

    fn first_prompt(&self, history: &History) -> Option<String> {
        let opening = history.turns().first().map_or(history.message_count(), |turn| turn.start);
        let mut users = (0..opening).filter(|index| history.role(*index) == Role::User);
        users.find_map(|index| typed_text(&history.message(index)))
    }

    fn continues_a_summary(&self, history: &History) -> bool {
        history.message_count() > 0
            && (history.message(0).blocks.iter().filter_map(Block::text))
                .any(|text| text.starts_with(phrases::CONTINUED))
    }

    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>> {
        let blocks = Message::parse(json).map(|message| message.blocks).unwrap_or_default();
        let is_request = |part: &Part| matches!(part, Part::Text(text) if text.0.trim_start_matches('"').starts_with(phrases::COMPACTION));
        blocks.iter().map(Block::part).filter(|part| !is_request(part)).collect()
    }

    fn is_archived_as(
        &self,
        history: &History,
        messages: Range<usize>,
        stored: &[(&str, &str)],
    ) -> bool {
        legacy::is_same_text(history, messages, stored)
    }

    fn inserted_messages(
        &self,
        history: &History,
        cut: usize,
        summary: &Summary,
        signed: bool,
        carry: &Carry,
    ) -> InsertedMessages {
        match &summary.block {
            Some(block) if signed => inserted::signed(history, cut, block, carry),
            _ => inserted::text(history, cut, &summary.text, carry),
        }
    }

    fn without_thinking(&self, json: &str) -> Option<Bytes> {
        Some(Message::parse(json)?.without_thinking().into())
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
        let instructions = summary::instructions(
            &ask,
            &carry::compact_instructions(request.history, ask.workspace),
        );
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

    fn answers_keep_warm(&self, _: &HeaderMap) -> bool {
        false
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

    fn answer_compaction(
        &self,
        history: &History,
        summary: &str,
        tail: Range<usize>,
        carry: &Carry,
    ) -> Option<Response<Bytes>> {
        let text = carry::answer_compaction(history, summary, tail, carry);
        let id = format!("msg_pauseless_{:?}", history.end());
        let body = reply::text_reply(&id, &history.model(), &text, streams(history));
        Some(respond(
            StatusCode::OK,
            if streams(history) { sse::CONTENT_TYPE } else { json::CONTENT_TYPE },
            body,
        ))
    }

    fn words_for_hook(&self, history: &History, carry: &Carry) -> String {
        carry::dialogue_for_hook(history, carry)
    }
}

fn streams(history: &History) -> bool {
    history.request().field("stream") == Some("true")
}

static SPEC: Spec = Spec {
    client_id: "claude",
    client_name: "Claude Code",
    fields: Fields {
        messages: "messages",
        model: "model",
        system: "system",
        tools: "tools",
        body_bound: &["fallback_credit_token"],
    },
    credential_headers: &["authorization", headers::API_KEY],
    ping: reply::PING,
    reserve_tokens: 33_000,
    max_fill: 1.0,
    default_window_tokens: 1_000_000,
    long_window_tokens: Some(1_000_000),
    idle_floor_tokens: None,
    signs_summaries: true,
    takes_our_summary: true,
    compacts_when_too_long: true,
    ignores_stale_thinking: false,
    takes_second_opening: false,
    vendor_hosts: &["api.anthropic.com"],
    turn_header: None,
    swapped_reply_headers: &[],
    max_request_bytes: 128_000_000,
    max_media_items: 600,
    max_media_items_short_window: 100,
    plan_name: "subscription",
    plan_at_api_rates: false,
    five_hour_gauge: "5h",
    weekly_gauge: "7d",
    max_focus_chars: summary::MAX_FOCUS_CHARS,
};
