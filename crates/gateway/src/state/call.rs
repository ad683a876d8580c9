//! A request of the client's, and sending it or one made from it.

use std::sync::Arc;

use axum::body::Body;
use config::models::Model;
use conversation::{ApiError, Dialect, Digest, Endpoint, History, RequestInfo};
use engine::cost::{Lifetime, Usage};
use http::HeaderMap;
use parking_lot::Mutex;
use store::ledger::Entry;
use wire::Pieces;
use wire::encoding::Decoder;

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
    pub info: RequestInfo,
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

impl Rejection {
    /// For an error that has no response yet.
    pub fn new(dialect: &dyn Dialect, error: ApiError) -> Box<Self> {
        Box::new(Self { response: net::refuse(dialect, &error), error })
    }
}

impl Call {
    pub fn dialect(&self) -> &'static dyn Dialect {
        self.history.dialect()
    }

    /// Whether it goes to a provider that has none of Anthropic's own features.
    pub fn is_translated(&self) -> bool {
        self.diversion.as_ref().is_some_and(|diversion| diversion.is_translated())
    }

    pub fn counts_tokens(&self) -> bool {
        self.info.endpoint == Endpoint::CountTokens
    }

    /// Posts a body to the session's own upstream.
    async fn post(&self, headers: HeaderMap, body: &Pieces) -> Result<Response, Box<Rejection>> {
        let response = self
            .route
            .post(&self.path, headers, body)
            .await
            .map_err(|error| Rejection::new(self.dialect(), error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let Ok(body) = axum::body::to_bytes(body, MAX_ERROR_BYTES).await else {
            let error = ApiError::new(parts.status, "the upstream's error broke off");
            return Err(Rejection::new(self.dialect(), error));
        };
        let decoded =
            Decoder::new(&parts.headers, MAX_ERROR_BYTES).and_then(|mut it| it.push(&body));
        let error = self.dialect().read_error(parts.status, &decoded.unwrap_or_default());
        Err(Box::new(Rejection { error, response: Response::from_parts(parts, Body::from(body)) }))
    }

    /// The prompt cache's TTL. `None` for a secondary, which turns idle work off.
    pub fn lifetime(&self) -> Option<Lifetime> {
        self.info.cache_ttl.filter(|_| self.diversion.is_none()).map(Lifetime::of)
    }

    pub fn usage(&self, usage: conversation::Usage) -> Usage {
        let for_an_hour = self.info.cache_ttl.map(Lifetime::of) == Some(Lifetime::Hour);
        let by_marker = if for_an_hour { usage.cache_write } else { 0 };
        let cache_write_1h = usage.cache_write_long.unwrap_or(by_marker).min(usage.cache_write);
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
            None => self.settings.get().models.get(&call.history.model(), call.info.long_context),
        };
        let learnt = self.accounts.lessons(call.account).window(self.now());
        Model { window: learnt.unwrap_or(listed.window), ..listed }
    }

    /// The context at which the client would compact by itself.
    pub(crate) fn limit(&self, conversation: &Conversation, state: &State, call: &Call) -> u64 {
        conversation.limit(state, call.dialect(), self.model(call).window)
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
            model: call.history.model().into_owned(),
            prices: self.model(call).prices,
            provider: call.diversion.as_ref().map(|diversion| diversion.provider().to_owned()),
            ..entry
        });
    }
}

const MAX_ERROR_BYTES: usize = 4 << 20;
