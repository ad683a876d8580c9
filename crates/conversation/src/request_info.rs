//! The facts that are read once from each request, through its API and its dialect.

use std::time::Duration;

use http::HeaderMap;

use crate::{Class, Dialect, Endpoint, History};

/// What the gateway needs to know of every request, apart from its messages.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestInfo {
    pub endpoint: Endpoint,
    pub class: Class,
    /// The id of the account that the request names. The id stays when a login's token is renewed.
    pub account_id: Option<String>,
    /// The request is made on a subscription's login, and not with an API key.
    pub login: bool,
    /// The request opts in to a larger window than the model's usual one.
    pub long_context: bool,
    /// How long the request's entry in the prompt cache lasts. `None` if the request is not cached.
    pub cache_ttl: Option<Duration>,
    pub streams: bool,
    /// The request is a compaction that the client has started at its own limit.
    pub is_auto_compaction: bool,
}

impl RequestInfo {
    pub fn read(
        dialect: &dyn Dialect,
        endpoint: Endpoint,
        headers: &HeaderMap,
        history: &History,
    ) -> Self {
        let api = dialect.api();
        Self {
            endpoint,
            class: match endpoint {
                Endpoint::Generate => dialect.classify(headers, history),
                Endpoint::CountTokens => Class::Side,
            },
            account_id: api.account_id(headers, history),
            login: api.is_login(headers),
            long_context: api.asks_for_long_window(headers),
            cache_ttl: api.cache_ttl(history),
            streams: history.streams(),
            is_auto_compaction: dialect.is_auto_compaction(headers),
        }
    }
}
