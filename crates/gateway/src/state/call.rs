//! A request of the client's, and sending it or one made from it.

use std::sync::Arc;

use axum::body::Body;
use config::models::Model;
use conversation::own_request::COMPACTION_BETA;
use conversation::{Class, Digest, History};
use engine::cost::{Lifetime, Usage};
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use store::ledger::Entry;
use wire::Pieces;
use wire::encoding::Decoder;
use wire::error::ApiError;

use super::{Account, Conversation, Core, Diversion, State};
use crate::net::{self, Response, Route};

pub struct Call {
    pub route: Arc<Route>,
    /// With the query.
    pub path: String,
    /// They hold the credential, so a call is never stored or logged.
    pub headers: HeaderMap,
    /// The body as it came, perhaps compressed.
    pub original: Pieces,
    pub history: History,
    pub class: Class,
    pub account: Account,
    /// Overflow made it in place of the client's, for another model or another provider.
    pub diverted: bool,
    /// Present if it goes to another provider than the session's own upstream.
    pub diversion: Option<Arc<dyn Diversion>>,
    /// The key of the view that was made for it and stored.
    pub stored_view: Mutex<Option<Digest>>,
}

/// An answer that is not a success, read whole, and ready to be passed on as it came.
pub struct Rejection {
    pub error: ApiError,
    pub response: Response,
}

impl From<ApiError> for Box<Rejection> {
    fn from(error: ApiError) -> Self {
        Self::new(Rejection { response: net::refuse(&error), error })
    }
}

impl Call {
    /// The headers for a body that we wrote. `signed` adds the beta for on-demand compaction.
    pub fn headers_for_rewrite(&self, signed: bool) -> HeaderMap {
        let mut headers = self.headers.clone();
        headers.remove(CONTENT_ENCODING);
        let betas = self.headers.get_all(BETA).iter().filter_map(|betas| betas.to_str().ok());
        let mut betas: Vec<&str> =
            betas.flat_map(|betas| betas.split(',')).map(str::trim).collect();
        if signed && !betas.contains(&COMPACTION_BETA) {
            betas.push(COMPACTION_BETA);
            // All on one line, since some servers read only the first.
            if let Ok(line) = HeaderValue::try_from(betas.join(",")) {
                headers.insert(BETA, line);
            }
        }
        headers
    }

    /// Whether it goes to a provider that has none of Anthropic's own features.
    pub fn is_translated(&self) -> bool {
        self.diversion.as_ref().is_some_and(|diversion| diversion.is_translated())
    }

    /// Whether it is made on a subscription, and not with a key.
    pub fn is_login(&self) -> bool {
        self.headers.get_all(BETA).iter().flat_map(|it| it.to_str()).any(|it| it.contains("oauth-"))
    }

    pub fn counts_tokens(&self) -> bool {
        self.path.contains(COUNT_TOKENS)
    }

    /// Posts a body to the session's own upstream.
    async fn post(&self, headers: HeaderMap, body: &Pieces) -> Result<Response, Box<Rejection>> {
        let response = self.route.post(&self.path, headers, body).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let Ok(body) = axum::body::to_bytes(body, MAX_ERROR_BYTES).await else {
            return Err(ApiError::new(parts.status, "the upstream's error broke off").into());
        };
        let decoded =
            Decoder::new(&parts.headers, MAX_ERROR_BYTES).and_then(|mut it| it.push(&body));
        let error = ApiError::parse(parts.status, &decoded.unwrap_or_default());
        Err(Box::new(Rejection { error, response: Response::from_parts(parts, Body::from(body)) }))
    }

    /// The prompt cache's TTL. `None` for a secondary, which turns idle work off.
    pub fn lifetime(&self) -> Option<Lifetime> {
        let marked = self.history.marker().or(self.history.request().field("cache_control"));
        marked.filter(|_| self.diversion.is_none()).map(|_| {
            match self.history.caches_for_an_hour() {
                true => Lifetime::Hour,
                false => Lifetime::FiveMinutes,
            }
        })
    }

    pub fn usage(&self, usage: wire::reply::Usage) -> Usage {
        let by_marker = if self.history.caches_for_an_hour() { usage.cache_write } else { 0 };
        let cache_write_1h = usage.cache_write_1h.unwrap_or(by_marker).min(usage.cache_write);
        let unreported = self.diversion.as_ref().filter(|_| usage.context == 0);
        Usage {
            input: unreported.map_or(usage.input, |diversion| diversion.estimated_tokens()),
            output: usage.output,
            cache_read: usage.cache_read,
            cache_write_5m: usage.cache_write - cache_write_1h,
            cache_write_1h,
        }
    }
}

impl Core {
    /// Sends a body to the call's destination. Every Messages request leaves through here.
    pub(crate) async fn send(
        &self,
        call: &Call,
        headers: HeaderMap,
        body: &Pieces,
    ) -> Result<Response, Box<Rejection>> {
        if let Some(diversion) = &call.diversion {
            return diversion.send(&headers, body).await;
        }
        let sent = self.now();
        let outcome = call.post(headers, body).await;
        self.track_quota(call, sent, &outcome);
        outcome
    }

    /// The model's prices and window. What the upstream itself has said of the window comes first.
    pub(crate) fn model(&self, call: &Call) -> Model {
        let listed = match &call.diversion {
            Some(diversion) => diversion.model(),
            None => self
                .settings
                .get()
                .models
                .get(&call.history.request().model(), call.account.long_context),
        };
        let learnt = self.accounts.lessons(call.account).window(self.now());
        Model { window: learnt.unwrap_or(listed.window), ..listed }
    }

    /// The context at which the client would compact by itself.
    pub(crate) fn limit(&self, conversation: &Conversation, state: &State, call: &Call) -> u64 {
        conversation.limit(state, self.model(call).window)
    }

    /// Enters a request in the ledger. `entry` has what is particular to it.
    pub(crate) fn account_for(&self, conversation: &Conversation, call: &Call, entry: Entry) {
        let repository =
            conversation.session(&conversation.lock(), |main| main.record.repository.clone());
        self.storage.record_cost(Entry {
            took: crate::elapsed(entry.started, self.now()),
            session: conversation.id.session.clone(),
            agent: conversation.id.agent.clone(),
            repository: repository.map(|path| path.to_string_lossy().into_owned()),
            model: call.history.request().model().into_owned(),
            prices: self.model(call).prices,
            provider: call.diversion.as_ref().map(|diversion| diversion.provider().to_owned()),
            ..entry
        });
    }
}

pub const COUNT_TOKENS: &str = "/count_tokens";
const BETA: http::HeaderName = http::HeaderName::from_static("anthropic-beta");
const MAX_ERROR_BYTES: usize = 4 << 20;
