//! One request from its bytes to its answer, with no sockets.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{HeaderName, HeaderValue};
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cache::{Cache, Prompt, Timing};
use crate::catalog::{MODELS, Spec};
use crate::error::{Checked, require};
use crate::fault::FaultQueue;
use crate::limits::Headers;
use crate::model::Model;
use crate::personality::discovery;
use crate::personality::lenient::{self, Translated};
use crate::record::RECORD_HEADER;
use crate::request::{Login, Memos, Seal, has_beta};
use crate::rules::thinking::Bound;
use crate::rules::tools::Loaded;
use crate::rules::{self, beta, compaction};
use crate::secondary;
use crate::threads::{Sending, Threads};
use crate::{
    ApiError, Clock, Config, Kind, Message, Part, Profile, Record, Request, Stop, Usage, reply,
    responses,
};

/// All the state of one simulator.
#[derive(Default)]
pub(crate) struct Api {
    pub config: RwLock<Config>,
    pub clock: Clock,
    pub model: RwLock<Arc<Model>>,
    pub faults: Mutex<FaultQueue>,
    pub records: watch::Sender<Vec<Arc<Record>>>,
    pub summaries_held: watch::Sender<bool>,
    pub summaries_under_way: watch::Sender<usize>,
    requests: AtomicU64,
    /// For each summary's request, the last request that had begun when the summary arrived.
    arrivals: Mutex<HashMap<u64, u64>>,
    pub memos: Memos,
    pub cache: Mutex<Cache>,
    threads: Mutex<Threads>,
}

/// One request on its way through the phases.
pub(crate) struct Exchange {
    pub number: u64,
    pub config: Config,
    pub record: Record,
    /// It is for the Responses side.
    pub openai: bool,
    pub streamed: bool,
    /// A stream has a Content-Type.
    pub labels_streams: bool,
    pub reply_headers: Headers,
    pub sending: Sending,
}

impl Api {
    pub fn begin(&self, request: &axum::http::request::Parts) -> Exchange {
        let number = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        let id = format!("req_sim_{number:06}");
        let path = request.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        // A clone would keep the connection's whole read buffer alive for as long as the record.
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let headers = request.headers.iter().filter_map(copy).collect();
        let openai = responses::login::is_for_openai(&path, &request.headers);
        let config = self.config.read().clone();
        let id_header = match (config.personality.omits_headers, openai) {
            (true, _) => RECORD_HEADER,
            (false, true) => "x-request-id",
            (false, false) => "request-id",
        };
        let mut reply_headers = vec![(id_header.into(), id.clone())];
        if config.personality.is_llama_cpp {
            reply_headers.push(("server".into(), "llama.cpp".into()));
        }
        Exchange {
            number,
            openai,
            labels_streams: !config.personality.omits_headers,
            config,
            reply_headers,
            record: Record::new(id, self.clock.now(), path, headers),
            streamed: false,
            sending: Sending::default(),
        }
    }

    /// A path may have a prefix, as a base URL can.
    pub fn answer(&self, exchange: &mut Exchange, method: &str, body: &[u8]) -> Checked<Value> {
        let path = exchange.record.path.split('?').next().unwrap_or_default().to_owned();
        if path.ends_with("/api/hello") {
            return Ok(json!({"message": "hello"}));
        }
        if method == "GET" {
            if let Some(description) = discovery::answer(&path, &exchange.config) {
                return Ok(description);
            }
            exchange.record.clients_own_error = path.ends_with("/props");
        }
        let is_lenient = exchange.config.personality.translates(body);
        exchange.config.personality.lenient = is_lenient;
        if !is_lenient {
            rules::single_headers(&exchange.record.headers, &exchange.config)?;
        }
        if exchange.openai {
            return self.answer_as_openai(exchange, (method, &path), body);
        }
        let not_found = || ApiError::new(404, "Not found");
        let (_, endpoint) = path.rsplit_once("/v1/").ok_or_else(not_found)?;
        let profile = exchange.config.profile;
        if profile != Profile::Anthropic {
            let served = (method, endpoint) == ("POST", profile.endpoint());
            return if served { self.answer_as(profile, exchange, body) } else { Err(not_found()) };
        }
        let login = match is_lenient {
            true => lenient::authenticate(&exchange.record.headers),
            false => rules::authenticate(&exchange.record.headers)?,
        };
        let mut read = |kind| {
            if !is_lenient {
                return self.read(exchange, login, body, kind);
            }
            let translated = Translated::messages(body)?;
            let request = self.read(exchange, login, &translated.body, kind);
            translated.describe(&mut exchange.record);
            request
        };
        match (method, endpoint) {
            ("POST", "messages") => {
                let request = read(None)?;
                self.generate(exchange, &request)
            }
            ("POST", "messages/count_tokens") => {
                let request = read(Some(Kind::CountTokens))?;
                Ok(json!({"input_tokens": Prompt::of(&request, &Default::default()).tokens()}))
            }
            ("GET", "models") => {
                let models: Vec<_> = MODELS.iter().map(|spec| describe(spec, exchange)).collect();
                Ok(json!({"data": models, "has_more": false}))
            }
            ("GET", _) => {
                let spec = endpoint.strip_prefix("models/").and_then(Spec::find);
                Ok(describe(spec.ok_or_else(not_found)?, exchange))
            }
            _ => Err(not_found()),
        }
    }

    pub fn summary_arrived(&self, number: u64) {
        self.arrivals.lock().insert(number, self.requests.load(Ordering::Relaxed));
    }

    fn answer_as(&self, profile: Profile, exchange: &mut Exchange, body: &[u8]) -> Checked<Value> {
        let login = secondary::authenticate(&exchange.record.headers)?;
        let (model, body) = profile.admit(body, login)?;
        let request = self.read(exchange, login, body.to_string().as_bytes(), None)?;
        exchange.record.model.clone_from(&model);
        Ok(profile.reply(self.generate(exchange, &request)?, &model, login))
    }

    fn read(
        &self,
        exchange: &mut Exchange,
        login: Login,
        body: &[u8],
        kind: Option<Kind>,
    ) -> Checked<Request> {
        let Exchange { number, config, record, streamed, .. } = exchange;
        let mut request = Request::parse(*number, login, &record.headers, body, &self.memos)?;
        request.kind = kind.unwrap_or(request.kind);
        record.kind = request.kind;
        record.model.clone_from(&request.model);
        *streamed = request.params.stream && kind.is_none();
        require!(
            config.threads || request.params.thread.is_none(),
            code "thread_unsupported_request",
            "thread: not supported for this request"
        );
        self.threads.lock().expand(&mut request, record.at)?;
        record.chain = request.chain();
        record.effort = request.effort();
        record.holds_signed_block = request.holds_signed_block();
        record.holds_text_summary = request.holds_text_summary();
        rules::check(&request, config)?;
        Ok(request)
    }

    fn generate(&self, exchange: &mut Exchange, request: &Request) -> Checked<Value> {
        let Exchange { config, record, reply_headers, .. } = exchange;
        let mut bound =
            Bound::check(request, config, self.swap_due(request)).map_err(|(at, error)| {
                record.clients_own_error = request.is_kept_reply(at);
                error
            })?;
        let loaded = Loaded::by(request, config.unknowns);
        record.loaded_tools = loaded.names();
        (record.thinking_kept, record.thinking_dropped) = (bound.kept, bound.dropped.len());

        let prompt = Prompt::of(request, &bound.dropped);
        let long_context = request.has_beta(beta::LONG_CONTEXT);
        let (size, window) =
            (prompt.tokens(), config.window_for(request.spec.window(long_context)));
        record.is_too_long = size > window;
        if record.is_too_long {
            return Err(config.personality.too_long(size, window).unwrap_or_else(|| {
                ApiError::invalid(format!("prompt is too long: {size} tokens > {window} maximum"))
            }));
        }

        record.fault = self.faults.lock().take(request, record.kind);
        if let Some(fault) = &record.fault
            && let Some(error) = fault.error(request.params.stream)
        {
            return Err(error);
        }

        let model = self.model.read().clone();
        let mut reply = model.reply(request, config.summary_tokens);
        if let Some(fault) = &record.fault {
            reply = fault.spoil(reply, request.kind);
        }
        let room = config.personality.lenient.then_some(window - size);
        let reply = reply.within(request).cut_to(room, request.kind);
        let (content, stop) = match (request.kind, reply.stop, reply.joined_text()) {
            (Kind::SignedSummary, Stop::EndTurn, summary) if !summary.is_empty() => {
                (vec![compaction::block(request, &summary, &bound, &loaded)], Stop::Compaction)
            }
            (Kind::SignedSummary, stop, _) => (Vec::new(), stop),
            (_, stop, _) => (reply.content(request, &mut bound)?, stop),
        };
        for part in &reply.parts {
            if let Part::Call { name, .. } = part
                && !loaded.can_call(request, name)
            {
                record.unloaded_calls.push(name.clone());
            }
        }

        let input = if request.kind == Kind::SignedSummary
            && !config.unknowns.compaction_reads_cache
        {
            Usage { input: size, ..Usage::default() }
        } else {
            let timing = Timing { request: record.at, response: record.at + config.reply_latency };
            self.cache.lock().serve(&prompt, timing, config.cache_lifetime)
        };
        record.usage = Usage { output: reply.tokens(), ..input };
        if config.personality.lenient {
            record.usage = lenient::without_cache_writes(record.usage);
        }
        record.dollars = request.spec.dollars(&record.usage);
        record.stop = Some(stop);
        reply_headers.extend(match request.login.subscription {
            _ if config.personality.omits_headers => Vec::new(),
            true => config.limits.of_subscription(record.at),
            false => config.limits.of_api_key(record.at),
        });
        if request.login.subscription
            && let Some(meter) = &config.meter
        {
            let readings = meter.serve(record.at, &request.model, record.usage);
            reply_headers.retain(|(name, _)| readings.iter().all(|(read, _)| read != name));
            reply_headers.extend(readings);
        }

        let mut message =
            reply::message(request, content, stop, record.usage, bound.transformations);
        if request.params.thread.is_some()
            && let Ok(said) =
                Message::parse(json!({"role": "assistant", "content": message["content"]}))
        {
            let id = message["id"].as_str().unwrap_or_default().to_owned();
            self.threads.lock().store(request, (id, said), &exchange.sending, record.at);
        }
        config.personality.usage.distort(&mut message);
        Ok(message)
    }

    fn swap_due(&self, request: &Request) -> Option<u64> {
        match &request.blocks().next()?.seal {
            Some(Seal::Compaction(seal, ..)) => self.arrivals.lock().get(&seal.request).copied(),
            _ => None,
        }
    }
}

fn describe(spec: &Spec, Exchange { config, record, .. }: &Exchange) -> Value {
    let mut model = json!({
        "type": "model",
        "id": spec.id,
        "display_name": spec.id,
        "max_input_tokens": config.window.unwrap_or(spec.window(true)),
        "max_tokens": spec.max_output(),
        "capabilities": {},
    });
    if has_beta(&record.headers, beta::COMPACTION) {
        let supported = config.compaction && spec.has_compaction();
        model["capabilities"]["compaction"] = json!({"supported": supported});
    }
    model
}
