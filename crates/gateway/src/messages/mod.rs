//! The path of a Messages request: read it, choose its view, send it, and watch the reply.
//!
//! Until a reply's headers have gone to the client, the request may be sent again in another form.
//! After that, nothing is retried.

mod client_compaction;
mod flight;
mod forward;
mod pause;
mod rescue;
mod rewrite;
mod views;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use conversation::{ApiError, ConversationId, Dialect, Endpoint, History};
use futures_util::FutureExt;
use http::{HeaderMap, Request};
use wire::encoding::{self, Decoder};
use wire::{BodyReader, NoRoom};

pub use rewrite::Rewrite;

use crate::net::{self, Response, Route};
pub use crate::state::{Call, Rejection};
use crate::{Gateway, blocking};

pub async fn handle(
    gateway: Arc<Gateway>,
    dialect: &'static dyn Dialect,
    endpoint: Endpoint,
    route: Arc<Route>,
    path: String,
    request: Request<Body>,
) -> Result<Response, ApiError> {
    gateway.requests.fetch_add(1, Relaxed);
    let (parts, body) = request.into_parts();
    let headers = net::end_to_end(parts.headers);
    let named = dialect.conversation_id(&headers);
    let earlier = gateway.earlier_request(named.as_ref());
    let original = net::read_body(body, earlier.as_ref().map(|it| it.history.request())).await?;

    let handled = async {
        let history = read(dialect, &headers, original.clone(), earlier).await?;
        if let Some(error) = dialect.decline(&history) {
            return Ok(net::refuse(dialect, &error));
        }
        let info = dialect.describe(endpoint, &headers, &history);
        let id = named.unwrap_or_else(|| dialect.infer_conversation_id(&history));
        gateway.storage.observe(&id.session, &history);
        let conversation = gateway.conversation(&id).await;
        let call = Call {
            account: gateway.accounts.identify(&route.upstream, &headers, &history, &info),
            route: route.clone(),
            path: path.clone(),
            headers: headers.clone(),
            original: (&original).into(),
            history,
            info,
            diverted: false,
            diversion: None,
            stored_view: Default::default(),
        };
        let (storage, call) = (gateway.storage.clone(), Arc::new(call));
        if storage.catalog.lock().has_legacy(&call.history) {
            let call = call.clone();
            blocking(move || storage.upgrade_legacy(&id.session, &call.history)).await;
        }
        let flight = flight::Flight::begin(gateway.clone(), conversation, call);
        Ok(pause::keeping_alive(flight).await)
    };
    // Even a bug of ours costs the request only its rewrite.
    let reason = match AssertUnwindSafe(handled).catch_unwind().await {
        Ok(Ok(response)) => return Ok(response),
        Ok(Err(Unread::Encoding(encoding::Error::TooLarge) | Unread::Room(NoRoom::Limit))) => {
            return Err(net::no_room(NoRoom::Limit));
        }
        Ok(Err(reason)) => reason.to_string(),
        Err(_) => "a fault in pauseless".to_owned(),
    };
    gateway.unreadable.fetch_add(1, Relaxed);
    tracing::warn!("relaying a body of {} bytes untouched: {reason}", original.size());
    route.post(&path, headers, &(&original).into()).await
}

#[derive(Debug, thiserror::Error)]
enum Unread {
    #[error(transparent)]
    Encoding(#[from] encoding::Error),
    #[error(transparent)]
    Json(#[from] wire::Unreadable),
    #[error(transparent)]
    Room(#[from] NoRoom),
}

async fn read(
    dialect: &'static dyn Dialect,
    headers: &HeaderMap,
    mut body: wire::Body,
    earlier: Option<Arc<Call>>,
) -> Result<History, Unread> {
    let mut decoder = Decoder::new(headers, wire::BODY_LIMIT)?;
    let quick = decoder.is_identity() && body.new_bytes() < QUICK_TO_PARSE;
    let read = move || {
        let earlier = earlier.as_ref().map(|call| &call.history);
        if !decoder.is_identity() {
            let mut intake = BodyReader::new(earlier.map(History::request), 0);
            for chunk in body.pieces().iter().flat_map(|piece| piece.chunks(UNPACKED_AT_ONCE)) {
                intake.push(&decoder.push(chunk)?)?;
            }
            body = intake.finish()?;
        }
        Ok(History::read(dialect, body, earlier)?)
    };
    if quick { read() } else { blocking(read).await }
}

impl Gateway {
    /// The request that this one most likely extends. Without a session header, that is a guess.
    fn earlier_request(&self, id: Option<&ConversationId>) -> Option<Arc<Call>> {
        let conversation = match id {
            Some(id) => self.conversations.get(id)?,
            None => self.conversations.all().into_iter().max_by_key(|it| it.lock().seen)?,
        };
        conversation.lock().latest.clone()
    }
}

/// More new bytes than this are parsed on another thread, so that no stream has to wait.
const QUICK_TO_PARSE: usize = 128 << 10;
/// What this much unpacks to is still in the processor's cache when it is compared.
const UNPACKED_AT_ONCE: usize = 16 << 10;
