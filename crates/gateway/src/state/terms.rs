//! The terms on which a request is served: its model, its limits, and how it is paid for.

use config::models::Model;
use conversation::{Api, ConversationId, Spec};
use engine::cost::Billing;
use engine::learned::stable_hash;
use engine::request::Limits;
use url::Url;

/// The terms are fixed when a request arrives, so a change of the settings affects only later ones.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The model's window and its API prices, even where a plan pays.
    pub model: Model,
    pub limits: Limits,
    pub billing: Billing,
    /// A hash of the conversation's id.
    pub conversation: u64,
    /// A hash of the server's URL.
    pub server: u64,
    /// The server is the vendor's own API.
    pub is_vendor: bool,
}

impl Terms {
    /// The terms for a client's request to the server at `url`, paid for with a key.
    pub fn new(client: &Spec, conversation: &ConversationId, model: Model, url: &Url) -> Self {
        Self::by_key(client.api, client.into(), stable_hash(conversation), model, url)
    }

    /// The terms for the same request with another model of the same upstream.
    pub fn with_model(self, model: Model) -> Self {
        Self { model, ..self }
    }

    /// The terms for the same request at a secondary. The client's own limits stay as they are.
    pub fn at_secondary(self, model: Model, url: &Url, api: &dyn Api) -> Self {
        Self::by_key(api, self.limits, self.conversation, model, url)
    }

    fn by_key(
        api: &dyn Api,
        mut limits: Limits,
        conversation: u64,
        model: Model,
        url: &Url,
    ) -> Self {
        let at_server = api.request_limits(url, model.window);
        (limits.max_bytes, limits.max_media) = (at_server.bytes, at_server.media_items);
        // A workspace with data residency has a regional host below the vendor's.
        let is_within = |vendor: &&str| {
            let rest = url.domain().and_then(|host| host.strip_suffix(*vendor));
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let (server, is_vendor) = (stable_hash(url), api.spec().vendor_hosts.iter().any(is_within));
        Self { model, limits, billing: Billing::Key, conversation, server, is_vendor }
    }
}
