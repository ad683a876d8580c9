//! The handle by which a request goes to a secondary.

use std::sync::Arc;

use engine::overflow::ProviderError;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use wire::Pieces;

use super::Rejection;
use crate::net::{Response, Route};

/// Another provider, as one request reaches it. The gateway's own requests that are made from
/// that request go there too.
pub trait Diversion: Send + Sync {
    fn provider(&self) -> &str;

    /// A digest of the provider's key, once a request has been sent with it.
    fn credential(&self) -> Option<blake3::Hash>;

    /// True if requests are translated. Translated requests have no signed summaries or step down.
    fn is_translated(&self) -> bool;

    /// The last prompt's estimated size, for a reply that reports no usage.
    fn estimated_tokens(&self) -> u64;

    /// `None` if the provider has accepted the last body that it was sent.
    fn last_error(&self) -> Option<ProviderError>;

    /// The route to a provider that runs the model itself, which can be asked for its window.
    fn local_route(&self) -> BoxFuture<'_, Option<Arc<Route>>>;

    /// `headers` are the client's. The provider gets none of its credentials.
    fn send<'a>(
        &'a self,
        headers: &'a HeaderMap,
        body: &'a Pieces,
    ) -> BoxFuture<'a, Result<Response, Box<Rejection>>>;
}
