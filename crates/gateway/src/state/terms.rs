//! The terms on which a request is served: its model, its limits, and how it is paid for.

use config::models::Model;
use conversation::{History, RequestInfo};
use engine::cost::Billing;
use engine::learned::stable_hash;
use engine::machine::Limits;
use url::Url;

use super::{Account, Conversation, Core};

/// As the settings gave them when the request came.
#[derive(Clone, Copy)]
pub struct Terms {
    /// With API rates.
    pub model: Model,
    pub limits: Limits,
    pub billing: Billing,
    /// Hashes of the conversation's id and of the server's URL.
    pub conversation: u64,
    pub server: u64,
    /// The server is the vendor's own API.
    pub is_vendor: bool,
}

impl Terms {
    /// For a request of `conversation` to its own upstream, at `url`.
    pub fn at_primary(
        core: &Core,
        conversation: &Conversation,
        url: &Url,
        account: Account,
        history: &History,
        info: &RequestInfo,
    ) -> Self {
        let (settings, id) = (core.settings.get(), history.model());
        let unlisted_window = history.dialect().spec().default_window_tokens;
        let model = settings.models.look_up(&id, info.long_context, unlisted_window);
        let mut terms = Self::by_key(model, url, history, stable_hash(&conversation.id));
        if let Some(client) = &conversation.session.lock().record.client {
            terms.limits.client_cap =
                client.limits.cap(&id, model.window, terms.limits.reserve_tokens);
        }
        if info.login {
            let label = account.label(info);
            let at_api_rates = history.api().spec().plan_at_api_rates;
            let plan = if at_api_rates { settings.plan.at_api_rates() } else { settings.plan };
            terms.billing = Billing::Plan(core.storage.costs.plan_weights(&label, &plan));
        }
        terms
    }

    /// For the same request with another model of the same upstream.
    pub fn with_model(self, model: Model) -> Self {
        Self { model, ..self }
    }

    /// For the same request at a secondary. The client's own limit stays.
    pub fn at_secondary(self, model: Model, url: &Url, history: &History) -> Self {
        let mut terms = Self::by_key(model, url, history, self.conversation);
        terms.limits.client_cap = self.limits.client_cap;
        terms
    }

    fn by_key(model: Model, url: &Url, history: &History, conversation: u64) -> Self {
        let (api, mut limits) = (history.api(), Limits::from(history.dialect().spec()));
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
