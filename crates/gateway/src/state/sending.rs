//! Sending a client's request or one made from it, and recording what its answer says and costs.

use conversation::view::{Carry, CarryLimits};
use engine::request;
use engine::time::elapsed;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use store::ledger::Entry;
use wire::{Pieces, encoding};

use super::misses::Suspect;
use super::{ClientRequest, Conversation, Core, Rejection, Session};
use crate::net::Response;

impl ClientRequest {
    /// The limits on what a swap of this request carries beside the summary.
    pub fn carry(&self, core: &Core, session: &Session) -> Carry {
        let facts = request::Request::facts(self);
        let window = core.accounts.quirks().window(facts, core.now());
        let verbatim = core.settings.get().compaction.verbatim.0;
        let limits = CarryLimits { verbatim, window };
        Carry { seal_key: core.token.map(Into::into), pins: session.pins(), ..limits.into() }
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
        let (headers, body) = self.compress_as_the_client_did(headers, body.clone()).await;
        let outcome = match self.route.post(&self.path, headers, &body).await {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(Rejection::read(self.api(), response).await),
            Err(error) => Err(Rejection::new(self.api(), error)),
        };
        self.track_quota(core, sent, &outcome);
        outcome
    }

    /// Records what the upstream's answer to this request, sent at `sent`, says of the plan's limits.
    pub fn track_quota(
        &self,
        core: &Core,
        sent: Timestamp,
        outcome: &Result<Response, Box<Rejection>>,
    ) {
        // Only overflow needs the limits after a restart.
        if core.quotas.track(self, sent, core.now(), outcome)
            && core.settings.get().overflow.is_set_up()
        {
            let (quotas, paths) = (core.quotas.clone(), core.paths.clone());
            core.background.spawn_blocking(move || quotas.save(&paths));
        }
    }

    /// Records a rejection that came in the stream, after the upstream had answered 200.
    pub fn track_late_rejection(&self, core: &Core, rejection: Box<Rejection>) -> Box<Rejection> {
        if self.diversion.is_some() {
            return rejection;
        }
        let outcome = Err(rejection);
        self.track_quota(core, core.now(), &outcome);
        let Err(rejection) = outcome else { unreachable!("the outcome is made an error above") };
        rejection
    }

    /// Compresses a rewritten body if the client compressed its own, except on loopback, where that
    /// gains nothing.
    async fn compress_as_the_client_did(
        &self,
        mut headers: HeaderMap,
        body: Pieces,
    ) -> (HeaderMap, Pieces) {
        let is_ours = encoding::is_zstd(&self.headers) && !encoding::is_zstd(&headers);
        if !is_ours || self.route.upstream.is_loopback() {
            return (headers, body);
        }
        let plain = body.clone();
        let Ok(body) = host::blocking(move || encoding::to_zstd(&plain)).await else {
            return (headers, body);
        };
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("zstd"));
        (headers, body)
    }

    /// Enters the cost of this request, or of one made from it, in the ledger. `entry` says which
    /// it was, and `usage` is from its reply. Returns a turn that may have had a dear cache miss.
    pub fn record_cost(
        &self,
        core: &Core,
        conversation: &Conversation,
        entry: Entry,
        usage: Option<conversation::Usage>,
    ) -> Option<Suspect> {
        let (repository, branch) = {
            let record = &conversation.session.lock().record;
            (record.repository.clone(), record.branch.clone())
        };
        let priced = self.price(usage.unwrap_or_default());
        let entry = Entry {
            took: elapsed(entry.started, core.now()),
            session: conversation.id.session.clone(),
            agent: conversation.id.agent.clone(),
            client: self.dialect().spec().client_id.to_owned(),
            repository: repository.map(|path| path.to_string_lossy().into_owned()),
            branch,
            model: self.history.model().into_owned(),
            prices: priced.model.prices,
            plan: if priced.is_covered_by_plan { entry.plan } else { None },
            provider: self.diversion.as_ref().map(|diversion| diversion.provider().to_owned()),
            usage: usage.map(|usage| self.usage(usage)).unwrap_or_default(),
            ..entry
        };
        let suspect = Suspect::of(core, &entry);
        core.storage.costs.record(core.own_forks.charge_to_parent(entry));
        suspect
    }
}
