//! A client's request, and what is known of it.

use std::sync::{Arc, OnceLock};

use conversation::quota::{FIVE_HOURS, WEEK};
use conversation::view::ViewedRequest;
use conversation::{Api, ApiError, Dialect, Endpoint, History, Priced, RequestInfo};
use engine::cost::plan::{Level, Reading};
use engine::cost::{Billing, Lifetime, Usage};
use engine::request::{self, ProviderKind, RequestFacts};
use engine::server::ServedModel;
use engine::view::ResolvedView;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use store::ledger::PlanEntry;
use wire::Pieces;

use super::{Account, Diversion, Terms};
use crate::net::Route;

pub struct ClientRequest {
    pub dialect: &'static dyn Dialect,
    pub route: Arc<Route>,
    /// The path, with its query.
    pub path: String,
    /// The headers hold the credential, so a request is never stored or logged.
    pub headers: HeaderMap,
    /// The body as it came, perhaps compressed.
    pub original: Pieces,
    pub history: History,
    pub info: RequestInfo,
    pub account: Account,
    pub terms: Terms,
    /// Whether overflow made this request in place of the client's, for another model or provider.
    pub diverted: bool,
    /// The secondary that the request goes to, if it does not go to the session's own upstream.
    pub diversion: Option<Arc<dyn Diversion>>,
    /// The organisation that has answered, if the reply has named one.
    pub organisation: OnceLock<String>,
}

impl ClientRequest {
    pub fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    pub fn api(&self) -> &'static dyn Api {
        self.dialect.api()
    }

    pub fn counts_tokens(&self) -> bool {
        self.info.endpoint == Endpoint::CountTokens
    }

    /// The request's first `count` messages, in a view.
    pub fn in_view<'a>(&'a self, view: &'a ResolvedView, count: usize) -> ViewedRequest<'a> {
        let Self { headers, history, .. } = self;
        ViewedRequest { headers, history, inserted: &view.inserted, layout: view.layout(), count }
    }

    pub fn served_model(&self) -> ServedModel {
        let model = self.history.request().field_bytes(self.api().fields().model);
        let Terms { server, is_vendor, .. } = self.terms;
        ServedModel {
            server,
            model: engine::learned::stable_hash((model, self.info.long_context)),
            is_vendor,
        }
    }

    pub fn note_organisation(&self, reply_headers: &HeaderMap) {
        let value = self.api().spec().organisation_header.and_then(|name| reply_headers.get(name));
        if let Some(id) = value.and_then(|value| value.to_str().ok()) {
            self.organisation.get_or_init(|| id.to_owned());
        }
    }

    /// A word that names the client, and the upstream and the account to which the request has gone.
    /// No credential can be recovered from it.
    pub fn recipient(&self) -> Option<String> {
        // A login's token changes every few hours. With a key, the client may still name the
        // account of a login that it does not use.
        let account = match (&self.diversion, &self.info.account_id) {
            (Some(diversion), _) => diversion.credential()?.to_hex().to_string(),
            // One person's login may serve a private plan and an employer's.
            (None, Some(id)) if self.info.login => {
                format!("{id} {}", self.organisation.get().map_or("", String::as_str))
            }
            (None, _) => self.account.credential.to_hex().to_string(),
        };
        let digest = blake3::hash(format!("{} {account}", self.terms.server).as_bytes());
        Some(format!("{}:{:.16}", self.dialect.spec().client_id, digest.to_hex().as_str()))
    }

    /// An error's words, masked so that they can be shown. `sent` is the uncompressed body that
    /// drew the error.
    pub async fn quote(self: &Arc<Self>, error: &ApiError, sent: Pieces) -> String {
        let (request, message) = (self.clone(), error.message.clone());
        host::blocking(move || conversation::excerpt(&message, &sent, request.credentials())).await
    }

    /// Every value that may be a key. A provider's key may stand in a header of any name, or in the
    /// query.
    fn credentials(&self) -> impl Iterator<Item = &str> {
        let known = self.api().spec().credential_headers;
        let headers = self.headers.iter().filter(|(name, _)| !PLAIN_HEADERS.contains(name));
        let in_headers = headers.filter_map(move |(name, value)| {
            let word = value.to_str().ok()?.split_whitespace().next_back()?;
            (known.contains(&name.as_str()) || word.len() >= MIN_KEY_BYTES).then_some(word)
        });
        let queries = [self.path.split_once('?').map(|it| it.1), self.route.upstream.url.query()];
        let pairs = queries.into_iter().flatten().flat_map(|query| query.split('&'));
        let in_query = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
        in_headers.chain(in_query.filter(|value| value.len() >= MIN_KEY_BYTES))
    }

    /// Sorts a reply's tokens by how they are billed.
    pub fn usage(&self, usage: conversation::Usage) -> Usage {
        let for_an_hour = self.info.cache_ttl.map(Lifetime::of).is_some_and(Lifetime::is_long);
        let by_marker = if for_an_hour { usage.cache_write } else { 0 };
        let cache_write_1h = usage.cache_write_long.unwrap_or(by_marker).min(usage.cache_write);
        // A secondary may report no usage. The API's own cache is then taken to have nearly all of
        // a step, and another provider to have no cache.
        let (input, cache_read) = match self.diversion.as_ref().filter(|_| usage.context == 0) {
            Some(diversion) if diversion.is_translated() => (diversion.estimated_tokens(), 0),
            Some(diversion) => (usage.input, diversion.estimated_tokens()),
            None => (usage.input, usage.cache_read),
        };
        Usage {
            input,
            output: usage.output,
            cache_read,
            cache_write_5m: usage.cache_write - cache_write_1h,
            cache_write_1h,
        }
    }

    /// What this request, or one made from it, pays for its tokens. `usage` is from its reply.
    pub(super) fn price(&self, usage: conversation::Usage) -> Priced {
        let Terms { model, billing, .. } = self.terms;
        // A translated request has lost the options that change its price.
        if self.diversion.as_ref().is_some_and(|diversion| diversion.is_translated()) {
            return Priced { model, is_covered_by_plan: true };
        }
        self.api().price(model, &self.history, &usage, billing != Billing::Key)
    }

    /// The plan's readings in a reply's headers, for the ledger. `None` unless the plan's allowance
    /// pays.
    pub fn plan_entry(&self, headers: &HeaderMap) -> Option<PlanEntry> {
        let (api, Billing::Plan(weights)) = (self.api(), self.terms.billing) else {
            return None;
        };
        if api.read_allowance(headers).is_some_and(|allowance| allowance.in_overage) {
            return None;
        }
        let gauges = api.read_gauges(headers);
        let level = |name: &str| {
            let gauge = gauges.iter().find(|gauge| gauge.name == name)?;
            let resets = gauge.resets.and_then(|second| Timestamp::from_second(second).ok());
            Some(Level { used: gauge.used, resets })
        };
        let reading = Reading { five_hour: level(FIVE_HOURS), weekly: level(WEEK) };
        let (account, assumes_api_rates) =
            (self.account.label(&self.info), api.spec().plan_at_api_rates);
        Some(PlanEntry { account, assumes_api_rates, weights, reading })
    }
}

impl request::Request for ClientRequest {
    type History = History;

    fn history(&self) -> &History {
        &self.history
    }

    fn facts(&self) -> RequestFacts {
        let (provider, cache_ttl) = match &self.diversion {
            None => (ProviderKind::Primary, self.info.cache_ttl),
            // Idle work at a secondary would be paid for, and soon be useless.
            Some(diversion) if diversion.is_translated() => (ProviderKind::Translated, None),
            Some(_) => (ProviderKind::Secondary, None),
        };
        let priced = self.price(conversation::Usage::default());
        RequestFacts {
            class: self.info.class,
            account: self.account.id(),
            conversation: self.terms.conversation,
            served: self.served_model(),
            model: priced.model,
            billing: if priced.is_covered_by_plan { self.terms.billing } else { Billing::Key },
            uses_credits: !priced.is_covered_by_plan && self.terms.billing != Billing::Key,
            is_auto_compaction: self.info.is_auto_compaction,
            resumes_reply: self.api().resumes_reply(&self.history),
            cache_lifetime: cache_ttl.map(Lifetime::of),
            provider,
            limits: self.terms.limits,
            body_fill: self.history.request().body().size() as f64 / wire::BODY_LIMIT as f64,
            has_optional_fields: self.api().has_optional_fields(&self.history),
        }
    }
}

impl AsRef<History> for ClientRequest {
    fn as_ref(&self) -> &History {
        &self.history
    }
}

const PLAIN_HEADERS: [HeaderName; 3] = [ACCEPT, CONTENT_TYPE, USER_AGENT];
const MIN_KEY_BYTES: usize = 12;
