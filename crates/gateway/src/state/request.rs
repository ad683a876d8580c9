//! A request of the client's, and sending it or one made from it.

use std::sync::Arc;

use axum::body::Body;
use config::models::Model;
use conversation::view::{Carry, CarryLimits, ViewedRequest};
use conversation::{ApiError, Dialect, Endpoint, History, RequestInfo};
use engine::cost::{Lifetime, Usage};
use engine::machine::{self, Destination, RequestFacts};
use engine::policy::elapsed;
use engine::view::ResolvedView;
use http::HeaderMap;
use store::ledger::Entry;
use wire::Pieces;
use wire::encoding::Decoder;

use super::{Account, Conversation, Core, Diversion};
use crate::net::{self, Response, Route};

pub struct ClientRequest {
    pub route: Arc<Route>,
    /// With the query.
    pub path: String,
    /// They hold the credential, so a request is never stored or logged.
    pub headers: HeaderMap,
    /// The body as it came, perhaps compressed.
    pub original: Pieces,
    pub history: History,
    pub info: RequestInfo,
    pub account: Account,
    /// The prices and window that the settings gave for its model when it came.
    pub model: Model,
    /// Overflow made it in place of the client's, for another model or another provider.
    pub diverted: bool,
    /// Present if it goes to another provider than the session's own upstream.
    pub diversion: Option<Arc<dyn Diversion>>,
}

impl ClientRequest {
    pub fn dialect(&self) -> &'static dyn Dialect {
        self.history.dialect()
    }

    pub fn counts_tokens(&self) -> bool {
        self.info.endpoint == Endpoint::CountTokens
    }

    /// Its first `count` messages, in a view.
    pub fn in_view<'a>(&'a self, view: &'a ResolvedView, count: usize) -> ViewedRequest<'a> {
        let Self { headers, history, .. } = self;
        ViewedRequest { headers, history, inserted: &view.inserted, layout: view.layout(), count }
    }

    pub fn carry(&self, core: &Core) -> Carry {
        let model = core.accounts.quirks().model(self.account.id(), self.model, core.now());
        let verbatim = core.settings.get().compaction.verbatim.0;
        let limits = CarryLimits { verbatim, window: model.window };
        Carry { seal_key: core.token.map(Into::into), ..limits.into() }
    }

    /// Sends a body to this request's destination. Every request with a history leaves through here.
    pub async fn send(
        &self,
        core: &Core,
        headers: HeaderMap,
        body: &Pieces,
    ) -> Result<Response, Box<Rejection>> {
        if let Some(diversion) = &self.diversion {
            return diversion.send(&headers, body).await;
        }
        let sent = core.now();
        let outcome = match self.route.post(&self.path, headers, body).await {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(Rejection::read(self.dialect(), response).await),
            Err(error) => Err(Rejection::new(self.dialect(), error)),
        };
        core.quotas.track(core, self, sent, &outcome);
        outcome
    }

    /// The usage of a reply to it, or to a request made from it, by how that is billed.
    pub fn usage(&self, usage: conversation::Usage) -> Usage {
        let for_an_hour = self.info.cache_ttl.map(Lifetime::of).is_some_and(Lifetime::is_long);
        let by_marker = if for_an_hour { usage.cache_write } else { 0 };
        let cache_write_1h = usage.cache_write_long.unwrap_or(by_marker).min(usage.cache_write);
        let input = match &self.diversion {
            Some(diversion) if usage.context == 0 => diversion.estimated_tokens(),
            _ => usage.input,
        };
        Usage {
            input,
            output: usage.output,
            cache_read: usage.cache_read,
            cache_write_5m: usage.cache_write - cache_write_1h,
            cache_write_1h,
        }
    }

    /// Enters it, or a request made from it, in the ledger. `entry` has what is particular to that.
    pub fn record_cost(&self, core: &Core, conversation: &Conversation, entry: Entry) {
        let repository = conversation.session.lock().record.repository.clone();
        core.storage.record_cost(Entry {
            took: elapsed(entry.started, core.now()),
            session: conversation.id.session.clone(),
            agent: conversation.id.agent.clone(),
            repository: repository.map(|path| path.to_string_lossy().into_owned()),
            model: self.history.model().into_owned(),
            prices: self.model.prices,
            provider: self.diversion.as_ref().map(|diversion| diversion.provider().to_owned()),
            ..entry
        });
    }
}

impl machine::Request for ClientRequest {
    type History = History;

    fn history(&self) -> &History {
        &self.history
    }

    fn facts(&self) -> RequestFacts {
        let (destination, cache_ttl) = match &self.diversion {
            None => (Destination::Primary, self.info.cache_ttl),
            // Idle work at a secondary would be paid for, and soon be useless.
            Some(diversion) if diversion.is_translated() => (Destination::Translated, None),
            Some(_) => (Destination::Secondary, None),
        };
        RequestFacts {
            class: self.info.class,
            account: self.account.id(),
            model: self.model,
            cache_lifetime: cache_ttl.map(Lifetime::of),
            destination,
            limits: self.dialect().spec().into(),
            body_fill: self.history.request().body().size() as f64 / wire::BODY_LIMIT as f64,
            has_optional_fields: self.info.has_optional_fields,
        }
    }
}

impl AsRef<History> for ClientRequest {
    fn as_ref(&self) -> &History {
        &self.history
    }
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

    pub async fn read(dialect: &dyn Dialect, response: Response) -> Box<Self> {
        let (parts, body) = response.into_parts();
        let Ok(body) = axum::body::to_bytes(body, MAX_ERROR_BYTES).await else {
            return Self::new(
                dialect,
                ApiError::new(parts.status, "the upstream's error broke off"),
            );
        };
        let decoded = Decoder::new(&parts.headers, MAX_ERROR_BYTES)
            .and_then(|mut decoder| decoder.push(&body));
        let error = dialect.read_error(parts.status, &decoded.unwrap_or_default());
        Box::new(Self { error, response: Response::from_parts(parts, Body::from(body)) })
    }

    /// What the machine is told of it.
    pub fn facts(&self, dialect: &dyn Dialect) -> machine::Rejection {
        let headers = self.response.headers();
        machine::Rejection {
            status: self.error.status.as_u16(),
            cause: self.error.cause,
            is_transient: self.error.is_transient(),
            retry_after: conversation::quota::retry_after(headers),
            reports_quota: dialect.read_allowance(headers).is_some(),
        }
    }
}

const MAX_ERROR_BYTES: usize = 4 << 20;
