//! Sending a request to the secondary.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use claude::api::error;
use claude::secondary::{self, Protocol, ProviderQuirks, Reasoning, Recipient, Sent, Translated};
use config::Upstream;
use config::overflow::{Api, Secondary, Target};
use conversation::Excess;
use futures_util::future::BoxFuture;
use host::blocking;
use http::HeaderMap;
use parking_lot::Mutex;
use wire::Pieces;

use super::Overflow;
use super::failure::Failure;
use super::key::Key;
use super::relay::{MAX_SILENT_TIME, Relay};
use crate::net::{Response, Route};
use crate::state::{Diversion, Rejection};

/// The handle on one request that goes to the secondary.
pub(super) struct ToSecondary {
    pub overflow: Weak<Overflow>,
    pub client: Arc<SecondaryClient>,
    /// Where the session works.
    pub folders: Arc<[PathBuf]>,
    /// When the plan is back, for the end of each error.
    pub outlook: String,
}

impl Diversion for ToSecondary {
    fn provider(&self) -> &str {
        &self.client.secondary.name
    }

    fn is_translated(&self) -> bool {
        self.client.is_translated()
    }

    fn estimated_tokens(&self) -> u64 {
        self.client.last_tokens.load(Relaxed)
    }

    fn send<'a>(
        &'a self,
        headers: &'a HeaderMap,
        body: &'a Pieces,
    ) -> BoxFuture<'a, Result<Response, Box<Rejection>>> {
        Box::pin(async move {
            let refuse = |reason| Failure::permanent(reason).into_rejection(&self.outlook);
            let overflow = self.overflow.upgrade();
            let overflow = overflow.ok_or_else(|| refuse("the gateway has stopped".into()))?;
            // A summary may be sent long after its call was routed.
            let allowed = overflow.check_folders(&self.folders).await;
            let available = allowed.and(overflow.check_available(&self.client.secondary));
            available.map_err(|reason| refuse(reason.to_string()))?;
            self.client.exchange(&overflow, headers, body, self.outlook.clone()).await
        })
    }
}

/// One conversation's client for one model of the secondary. It keeps the model's reasoning.
pub struct SecondaryClient {
    pub secondary: Secondary,
    pub target: Target,
    upstream: Arc<Upstream>,
    pub(super) reasoning: Mutex<Reasoning>,
    /// The last prompt's estimated size, which stands for the usage of a reply that was cut short.
    last_tokens: AtomicU64,
}

impl SecondaryClient {
    /// It is reached through the same proxy, and with the same certificates, as `primary`.
    pub(super) fn new(secondary: Secondary, target: Target, primary: &Upstream) -> Arc<Self> {
        let upstream = Arc::new(Upstream { url: secondary.url.clone(), ..primary.clone() });
        let (reasoning, last_tokens) = Default::default();
        Arc::new(Self { secondary, target, upstream, reasoning, last_tokens })
    }

    pub fn is_translated(&self) -> bool {
        !self.secondary.is_native()
    }

    /// `outlook` ends each error: it says when the plan is back.
    pub(super) async fn exchange(
        self: &Arc<Self>,
        overflow: &Overflow,
        client_headers: &HeaderMap,
        body: &Pieces,
        outlook: String,
    ) -> Result<Response, Box<Rejection>> {
        let last_error = overflow.last_error.clone();
        let exchange = async {
            let key = overflow.key(&self.secondary).await.map_err(Failure::permanent)?;
            let asking = tokio::time::timeout(
                MAX_SILENT_TIME,
                self.ask(overflow, client_headers, body, &key),
            );
            let silent = || Failure::transient(format!("{} does not answer", self.secondary.name));
            let (sent, response) = asking.await.map_err(|_| silent())??;
            last_error.clear();
            Relay::answer(self.clone(), sent, response, key, outlook.clone(), last_error.clone())
                .await
        };
        exchange.await.map_err(|failure| {
            last_error.record(&self.secondary, &failure);
            failure.into_rejection(&outlook)
        })
    }

    /// Sends the request, and again without each feature that the provider refuses.
    async fn ask(
        self: &Arc<Self>,
        overflow: &Overflow,
        client_headers: &HeaderMap,
        body: &Pieces,
        key: &Key,
    ) -> Result<(Option<Sent>, Response), Failure> {
        if self.upstream.is_at(overflow.core.address) {
            return Err(Failure::permanent("`overflow.url` is the gateway's own address".into()));
        }
        let headers = secondary::headers(&self.secondary, key.secret.as_deref(), client_headers)
            .map_err(|problem| {
                Failure::permanent(format!("the key in {} {problem}", key.source))
            })?;
        let route = overflow
            .core
            .upstreams
            .route(self.upstream.clone())
            .await
            .map_err(|error| self.unreachable(error))?;
        if !self.is_translated() {
            return match self.post(&route, &headers, body, 0).await {
                Ok(response) => Ok((None, response)),
                Err(refusal) => Err(self.classify(overflow, refusal, key)),
            };
        }
        let model = (self.secondary.clone(), self.target.id.clone());
        let mut quirks = overflow.quirks.lock().get(&model).cloned().unwrap_or_default();
        loop {
            let Translated { body, sent } = self.translate(body, &quirks).await?;
            match self.post(&route, &headers, &body.clone().into(), sent.tokens).await {
                Ok(response) => {
                    self.last_tokens.store(sent.tokens, Relaxed);
                    overflow.quirks.lock().insert(model, quirks.lasting());
                    return Ok((Some(sent), response));
                }
                Err(refusal)
                    if quirks.give_way(&refusal.error, &body, &mut self.reasoning.lock()) =>
                {
                    tracing::info!(
                        "{} asks for a plainer request: {quirks:?}",
                        self.secondary.name
                    );
                }
                Err(refusal) => return Err(self.classify(overflow, refusal, key)),
            }
        }
    }

    async fn translate(
        self: &Arc<Self>,
        body: &Pieces,
        quirks: &ProviderQuirks,
    ) -> Result<Translated, Failure> {
        let (client, body, quirks) = (self.clone(), body.clone(), quirks.clone());
        let window = self.target.model.window;
        let translated = blocking(move || {
            let protocol = match client.secondary.api {
                Api::Messages => Protocol::Messages,
                Api::Chat => Protocol::Chat,
            };
            let (model, reasoning) = (&client.target.id, &client.reasoning.lock());
            let to = Recipient { protocol, model, window, quirks: &quirks, reasoning };
            secondary::translate(body.joined(), to)
        });
        let translated = translated.await.map_err(|error| Failure::permanent(error.to_string()))?;
        // Some servers would silently drop the start of it.
        match translated.sent.tokens {
            tokens if tokens > window => Err(error::too_long(Excess { tokens, window }).into()),
            _ => Ok(translated),
        }
    }

    async fn post(
        &self,
        route: &Route,
        headers: &HeaderMap,
        body: &Pieces,
        tokens: u64,
    ) -> Result<Response, Failure> {
        let response = route
            .post(secondary::path(&self.secondary), headers.clone(), body)
            .await
            .map_err(|error| self.unreachable(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let body: Bytes = axum::body::to_bytes(body, MAX_ERROR_BYTES).await.unwrap_or_default();
        let expected = Excess { tokens, window: self.target.model.window };
        let error = if self.is_translated() {
            secondary::read_error(parts.status, &body, expected)
        } else {
            error::parse(parts.status, &body)
        };
        Err(Failure {
            retry_after: conversation::quota::retry_after(&parts.headers),
            ..error.into()
        })
    }
}

const MAX_ERROR_BYTES: usize = 1 << 20;
