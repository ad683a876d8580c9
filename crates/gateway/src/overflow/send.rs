//! Sending a request to the secondary.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use client::overflow::{Exchange, ReplyReader};
use conversation::{ApiError, BYTES_PER_TOKEN};
use engine::overflow::ProviderError;
use futures_util::future::BoxFuture;
use host::blocking;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use wire::Pieces;

use super::failure::{self, Failure};
use super::key::Key;
use super::relay::{self, MAX_SILENT_TIME, Relay};
use super::{Overflow, SecondaryClient};
use crate::net::{Response, Route};
use crate::state::{Diversion, Rejection};

/// The handle on one request that goes to the secondary.
pub(super) struct ToSecondary {
    pub overflow: Weak<Overflow>,
    pub client: Arc<SecondaryClient>,
    /// The folders that the session works in.
    pub folders: Arc<[PathBuf]>,
    pub last_error: Mutex<Option<ProviderError>>,
}

impl Diversion for ToSecondary {
    fn provider(&self) -> &str {
        &self.client.secondary.name
    }

    fn credential(&self) -> Option<blake3::Hash> {
        self.client.credential.get().copied()
    }

    fn is_translated(&self) -> bool {
        !self.client.secondary.is_native()
    }

    fn estimated_tokens(&self) -> u64 {
        self.client.last_tokens.load(Relaxed)
    }

    fn last_error(&self) -> Option<ProviderError> {
        self.last_error.lock().clone()
    }

    fn local_route(&self) -> BoxFuture<'_, Option<Arc<Route>>> {
        Box::pin(async move {
            let overflow = self.overflow.upgrade().filter(|_| self.client.secondary.is_free())?;
            overflow.core.upstreams.route(self.client.upstream.clone()).await.ok()
        })
    }

    fn send<'a>(
        &'a self,
        headers: &'a HeaderMap,
        body: &'a Pieces,
    ) -> BoxFuture<'a, Result<Response, Box<Rejection>>> {
        Box::pin(async move {
            let exchange = async {
                let overflow = self.overflow.upgrade();
                let overflow =
                    overflow.ok_or_else(|| Failure::permanent("the gateway has stopped"))?;
                // A summary may be sent long after its request was routed, so the checks are repeated.
                let allowed = overflow.check_folders(&self.folders).await;
                let available = allowed.and(overflow.check_available(&self.client.secondary));
                available.map_err(|reason| Failure::permanent(reason.to_string()))?;
                self.client.exchange(&overflow, headers, body).await
            };
            let outcome = exchange.await;
            *self.last_error.lock() =
                outcome.as_ref().err().map(|failure| failure.provider_error.clone());
            outcome.map_err(|failure| self.client.rejection(*failure))
        })
    }
}

/// A reply that has begun, with the reader that translates it, if it needs one.
type Accepted = (Response, Option<Box<dyn ReplyReader>>);

impl SecondaryClient {
    pub(super) async fn exchange(
        self: &Arc<Self>,
        overflow: &Overflow,
        client_headers: &HeaderMap,
        body: &Pieces,
    ) -> Result<Response, Box<Failure>> {
        let last_errors = &overflow.last_errors;
        let exchange = async {
            let key = overflow.key(&self.secondary).await.map_err(Failure::permanent)?;
            _ = self.credential.set(blake3::hash(key.secret.as_deref().unwrap_or("").as_bytes()));
            let asking = self.ask(overflow, client_headers, body, &key);
            let silent = |_| Failure::transient(format!("{} does not answer", self.secondary.name));
            let accepted =
                tokio::time::timeout(MAX_SILENT_TIME, asking).await.map_err(silent)??;
            last_errors.clear(&self.secondary);
            match accepted {
                (response, None) => Ok(relay::unchanged(self.adapter, response)),
                (response, Some(reader)) => {
                    Relay::new(self.clone(), response, reader, key)
                        .answer(last_errors.clone())
                        .await
                }
            }
        };
        exchange.await.inspect_err(|failure| last_errors.record(&self.secondary, failure))
    }

    /// Sends the request, and again without each feature that the provider refuses.
    async fn ask(
        self: &Arc<Self>,
        overflow: &Overflow,
        client_headers: &HeaderMap,
        body: &Pieces,
        key: &Key,
    ) -> Result<Accepted, Box<Failure>> {
        if self.upstream.is_at(overflow.core.address) {
            return Err(Failure::permanent("the secondary's URL is the gateway's own address"));
        }
        let headers = self.headers(key, client_headers)?;
        let route = overflow.core.upstreams.route(self.upstream.clone()).await;
        let route = route.map_err(|error| self.unreachable(&error))?;
        let Some(translation) = overflow.translation(self) else {
            self.last_tokens.store(body.size() as u64 / BYTES_PER_TOKEN, Relaxed);
            let response = self.post(&route, &headers, body).await?;
            if response.status().is_success() {
                return Ok((response, None));
            }
            let (parts, body) = read_whole(response).await;
            let error = self.app.api().read_error(parts.status, &body);
            return Err(self.classify(overflow, error, &parts.headers, key));
        };
        let mut exchange = translation.begin();
        loop {
            let written;
            (exchange, written) = self.write(exchange, body).await;
            let (written, tokens) =
                written.map_err(|error| self.classify(overflow, error, &HeaderMap::new(), key))?;
            let response = self.post(&route, &headers, &written.into()).await?;
            if response.status().is_success() {
                self.last_tokens.store(tokens, Relaxed);
                let reader = exchange.accepted();
                return Ok((response, Some(reader)));
            }
            let (parts, body) = read_whole(response).await;
            let error = exchange.read_error(parts.status, &body);
            if !exchange.adapt_to(&error) {
                return Err(self.classify(overflow, error, &parts.headers, key));
            }
        }
    }

    fn headers(&self, key: &Key, clients: &HeaderMap) -> Result<HeaderMap, Box<Failure>> {
        let (spec, secret) = (self.app.api().spec(), key.secret.as_deref());
        let refuse =
            |problem: &str| Failure::permanent(format!("the key in {} {problem}", key.source));
        let credentials = spec.credential_headers.iter().flat_map(|name| clients.get_all(*name));
        let mut words = credentials.flat_map(HeaderValue::to_str).flat_map(str::split_whitespace);
        if words.any(|word| Some(word) == secret) {
            let name = self.app.name();
            return Err(refuse(&format!(
                "is {name}'s own credential, which never goes to a secondary"
            )));
        }
        let header = |(name, value): (HeaderName, String)| {
            let mut value =
                HeaderValue::try_from(value).map_err(|_| refuse("is more than one line"))?;
            value.set_sensitive(spec.credential_headers.contains(&name.as_str()));
            Ok((name, value))
        };
        let fields = self.adapter.headers(&self.secondary, secret, clients);
        fields.into_iter().map(header).collect()
    }

    /// Translates the body off the relay's thread, since that scans it all and reads the database.
    async fn write(
        self: &Arc<Self>,
        mut exchange: Box<dyn Exchange>,
        body: &Pieces,
    ) -> (Box<dyn Exchange>, Result<(Bytes, u64), ApiError>) {
        let (client, body) = (self.clone(), body.clone());
        blocking(move || {
            let written = exchange.write(body.joined(), &|key| client.originals.get(key));
            (exchange, written)
        })
        .await
    }

    async fn post(
        &self,
        route: &Route,
        headers: &HeaderMap,
        body: &Pieces,
    ) -> Result<Response, Box<Failure>> {
        let path = self.adapter.path(&self.secondary);
        route.post(path, headers.clone(), body).await.map_err(|error| self.unreachable(&error))
    }
}

async fn read_whole(error: Response) -> (http::response::Parts, Bytes) {
    let (mut parts, body) = error.into_parts();
    let body = axum::body::to_bytes(body, MAX_ERROR_BYTES).await.unwrap_or_default();
    if let Some(seconds) = failure::retry_delay_seconds(&body) {
        parts.headers.entry(RETRY_AFTER).or_insert(seconds.into());
    }
    (parts, body)
}

const MAX_ERROR_BYTES: usize = 1 << 20;
