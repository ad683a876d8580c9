//! Sending a request to the secondary.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use config::Upstream;
use config::overflow::{Api, Provider, Secondary, Target};
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use wire::Pieces;
use wire::error::{ApiError, Excess};
use wire::secondary::{self, Protocol, ProviderQuirks, Reasoning, Recipient, Sent, Translated};

use super::failure::Failure;
use super::key::Key;
use super::relay::{MAX_SILENCE, Relay};
use crate::messages::Rejection;
use crate::net::{Response, Route};
use crate::{Gateway, blocking};

/// One conversation's way to one model of the secondary.
pub struct Link {
    pub secondary: Secondary,
    pub target: Target,
    upstream: Arc<Upstream>,
    pub(super) reasoning: Mutex<Reasoning>,
    /// The last prompt's estimated size, which stands for the usage of a reply that was cut short.
    pub last_tokens: AtomicU64,
}

impl Link {
    /// It is reached through the same proxy, and with the same certificates, as `primary`.
    pub(super) fn new(secondary: Secondary, target: Target, primary: &Upstream) -> Arc<Self> {
        let upstream = Arc::new(Upstream { url: secondary.url.clone(), ..primary.clone() });
        let (reasoning, last_tokens) = Default::default();
        Arc::new(Self { secondary, target, upstream, reasoning, last_tokens })
    }

    /// Its requests are rewritten for it, so no other view would be more to its liking.
    pub fn translates(&self) -> bool {
        !self.secondary.is_native()
    }

    /// `outlook` ends each error: it says when the plan is back.
    pub(super) async fn exchange(
        self: &Arc<Self>,
        gateway: &Gateway,
        clients: &HeaderMap,
        body: &Pieces,
        outlook: String,
    ) -> Result<Response, Box<Rejection>> {
        let trouble = gateway.overflow.trouble.clone();
        let exchange = async {
            let key = gateway.key(&self.secondary).await.map_err(Failure::lasting)?;
            let asking = tokio::time::timeout(MAX_SILENCE, self.ask(gateway, clients, body, &key));
            let silent = || Failure::passing(format!("{} does not answer", self.secondary.name));
            let (sent, response) = asking.await.map_err(|_| silent())??;
            trouble.clear();
            Relay::answer(self.clone(), sent, response, key, outlook.clone(), trouble.clone()).await
        };
        exchange.await.map_err(|failure| {
            trouble.note(&self.secondary, &failure);
            failure.explain(&outlook)
        })
    }

    /// Asks until it is served, or the request can give way no further.
    async fn ask(
        self: &Arc<Self>,
        gateway: &Gateway,
        clients: &HeaderMap,
        body: &Pieces,
        key: &Key,
    ) -> Result<(Option<Sent>, Response), Failure> {
        if self.upstream.is_at(gateway.address) {
            return Err(Failure::lasting("`overflow.url` is the gateway's own address".into()));
        }
        let headers = self.headers(clients, key)?;
        let route =
            gateway.upstreams.route(self.upstream.clone()).await.map_err(|it| self.down(it))?;
        if !self.translates() {
            return match self.post(&route, &headers, body, 0).await {
                Ok(response) => Ok((None, response)),
                Err(refusal) => Err(self.judge(gateway, refusal, key)),
            };
        }
        let model = (self.secondary.clone(), self.target.id.clone());
        let mut manners = gateway.overflow.manners.lock().get(&model).cloned().unwrap_or_default();
        loop {
            let Translated { body, sent } = self.translate(body, &manners).await?;
            match self.post(&route, &headers, &body.clone().into(), sent.tokens).await {
                Ok(response) => {
                    self.last_tokens.store(sent.tokens, Relaxed);
                    gateway.overflow.manners.lock().insert(model, manners.lasting());
                    return Ok((Some(sent), response));
                }
                Err(refusal)
                    if manners.give_way(&refusal.error, &body, &mut self.reasoning.lock()) =>
                {
                    tracing::info!(
                        "{} asks for a plainer request: {manners:?}",
                        self.secondary.name
                    );
                }
                Err(refusal) => return Err(self.judge(gateway, refusal, key)),
            }
        }
    }

    async fn translate(
        self: &Arc<Self>,
        body: &Pieces,
        manners: &ProviderQuirks,
    ) -> Result<Translated, Failure> {
        let (link, body, manners) = (self.clone(), body.clone(), manners.clone());
        let window = self.target.model.window;
        let translated = blocking(move || {
            let protocol = match link.secondary.api {
                Api::Messages => Protocol::Messages,
                Api::Chat => Protocol::Chat,
            };
            let (model, reasoning) = (&link.target.id, &link.reasoning.lock());
            let to = Recipient { protocol, model, window, manners: &manners, reasoning };
            secondary::translate(body.joined(), to)
        });
        let translated = translated.await.map_err(|error| Failure::lasting(error.to_string()))?;
        // Some servers would silently drop the start of it.
        match translated.sent.tokens {
            tokens if tokens > window => Err(ApiError::too_long(Excess { tokens, window }).into()),
            _ => Ok(translated),
        }
    }

    /// Built from nothing, so that no header of the client's can slip through.
    fn headers(&self, clients: &HeaderMap, key: &Key) -> Result<HeaderMap, Failure> {
        let mut fields = vec![
            (CONTENT_TYPE, "application/json".to_owned()),
            (USER_AGENT, format!("pauseless/{}", control::VERSION)),
        ];
        let of_client = |name| clients.get_all(name).iter().filter_map(|value| value.to_str().ok());
        if self.secondary.api == Api::Messages {
            let version = of_client(VERSION).next().filter(|_| !self.translates());
            fields.push((VERSION, version.unwrap_or("2023-06-01").into()));
        }
        if !self.translates() {
            let betas = of_client(BETA).flat_map(|betas| betas.split(',')).map(str::trim);
            let betas: Vec<_> = betas.filter(|beta| !beta.starts_with("oauth-")).collect();
            fields.extend((!betas.is_empty()).then(|| (BETA, betas.join(","))));
        }
        if let Some(secret) = &key.secret {
            let mut credentials = of_client(AUTHORIZATION).chain(of_client(API_KEY));
            if credentials.any(|it| it.trim_start_matches("Bearer ") == secret) {
                let text = format!(
                    "the key in {} is Claude Code's own credential, which never goes to a secondary",
                    key.source
                );
                return Err(Failure::lasting(text));
            }
            let (named, bearer) = match (self.secondary.api, self.secondary.provider) {
                (Api::Messages, Some(Provider::Anthropic | Provider::Bedrock)) => (true, false),
                (Api::Messages, None) => (true, true),
                _ => (false, true),
            };
            fields.extend(named.then(|| (API_KEY, secret.clone())));
            fields.extend(bearer.then(|| (AUTHORIZATION, format!("Bearer {secret}"))));
        }
        let header = |(name, value): (HeaderName, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(name == API_KEY || name == AUTHORIZATION);
            Some((name, value))
        };
        let unusable =
            || Failure::lasting(format!("the key in {} is more than one line", key.source));
        fields.into_iter().map(header).collect::<Option<_>>().ok_or_else(unusable)
    }

    async fn post(
        &self,
        route: &Route,
        headers: &HeaderMap,
        body: &Pieces,
        tokens: u64,
    ) -> Result<Response, Failure> {
        let path = if self.secondary.api == Api::Chat { "/chat/completions" } else { "/messages" };
        let response = route.post(path, headers.clone(), body).await.map_err(|it| self.down(it))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (parts, body) = response.into_parts();
        let body: Bytes = axum::body::to_bytes(body, MAX_ERROR_BYTES).await.unwrap_or_default();
        let expected = Excess { tokens, window: self.target.model.window };
        let error = match self.translates() {
            true => secondary::read_error(parts.status, &body, expected),
            false => ApiError::parse(parts.status, &body),
        };
        Err(Failure { retry_after: wire::limits::retry_after(&parts.headers), ..error.into() })
    }
}

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const BETA: HeaderName = HeaderName::from_static("anthropic-beta");
const VERSION: HeaderName = HeaderName::from_static("anthropic-version");
const MAX_ERROR_BYTES: usize = 1 << 20;
