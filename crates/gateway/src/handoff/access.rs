//! Where a job's request goes, and with which credential.
//!
//! A credential is taken from the session's own requests and kept in memory. When a restart loses
//! it, the job takes that of a later session in the same repository, and only one that was meant
//! for the same upstream.

use client::ClientApp;
use client::fork::RequestTemplate;
use config::{Upstream, env, routes};
use control::handoff::{Environment, HandoffContext, Secrets, Variables};
use host::blocking;
use url::Url;

use super::Handoffs;
use super::record::{JobRecord, LastRequest};
use crate::state::ClientRequest;

impl JobRecord {
    /// Takes the route, the settings and the credential of one of the session's requests.
    pub fn record_request(&mut self, client: &dyn ClientApp, call: &ClientRequest) {
        let upstream = &call.route.upstream;
        let Ok(route) = routes::id(upstream) else { return };
        let template =
            client.forker().map(|it| it.template(&call.headers, &call.history, &call.info));
        let RequestTemplate { settings, credential } = template.unwrap_or_default();
        let login = call.info.login;
        let (upstream, end) = (Some(upstream.clone()), call.history.end());
        self.request = Some(LastRequest { route, upstream, login, settings, end });

        let secrets = &mut self.runtime.secrets.0;
        secrets.retain(|name, _| !env::CREDENTIALS.contains(&name.as_str()));
        secrets.extend(credential.0);
    }

    /// Records the headers that the user has configured. A request alone does not show which those
    /// are.
    pub fn record_custom_headers(&mut self, environment: &Environment) {
        if let Some(headers) = environment.secrets.0.get(env::CUSTOM_HEADERS) {
            self.runtime.secrets.0.insert(env::CUSTOM_HEADERS.into(), headers.clone());
        }
    }

    /// Whether the writer can sign in, with the credential in memory or with one that the client
    /// has stored. If the client cannot tell that its stored credential is the session's, it is
    /// used only for a login whose upstream is `default`, where a plain session would send it too.
    pub fn can_sign_in(&self, client: &dyn ClientApp, default: &Upstream) -> bool {
        let is_plain_login = self.request.as_ref().is_some_and(|request| request.login)
            && self.upstream().is_some_and(|upstream| upstream.url == default.url);
        let may_use_stored = client.spec().login_variable.is_none() || is_plain_login;
        self.runtime.secrets.has_credential()
            || (may_use_stored && !self.runtime.stored_login_refused)
    }
}

/// The credential of a hook or a command, and the upstream that it is meant for.
pub struct Offer<'a> {
    client: &'static dyn ClientApp,
    context: &'a HandoffContext,
    url: Option<Url>,
    secrets: &'a Secrets,
}

impl Handoffs {
    /// `own` is the calling session's job. Its credential is preferred, since a real request
    /// brought it.
    pub(super) async fn offer<'a>(
        &self,
        client: &'static dyn ClientApp,
        context: &'a HandoffContext,
        own: Option<&'a JobRecord>,
    ) -> Offer<'a> {
        if let Some(own) = own.filter(|own| own.runtime.secrets.has_credential()) {
            let url = own.upstream().map(|upstream| upstream.url.clone());
            return Offer { client, context, url, secrets: &own.runtime.secrets };
        }
        let url = self.destination(&context.environment).await;
        Offer { client, context, url, secrets: &context.environment.secrets }
    }

    /// Gives the credential to the pending jobs in its repository that lack one.
    pub(super) fn share_credential(&self, Offer { client, context, url, secrets }: &Offer) {
        let (id, client) = (client.id(), client.spec());
        let config_dir = |variables: &Variables| variables.get(client.config_variable).cloned();
        let mut jobs = self.jobs.lock();
        let takers = jobs.iter_mut().filter(|record| {
            record.job.state.is_pending()
                && self.client_of(record).id() == id
                && !record.runtime.secrets.has_credential()
                && record.job.repository == context.repository
                && config_dir(&record.variables) == config_dir(&context.environment.plain)
                && record.upstream().is_some_and(|upstream| Some(&upstream.url) == url.as_ref())
        });
        for record in takers {
            // A key that happens to be in the environment must not pay for a subscriber's session.
            let login = record.request.as_ref().is_some_and(|request| request.login);
            let mut same_kind = Secrets::clone(secrets);
            same_kind.0.retain(|name, _| {
                name == env::CUSTOM_HEADERS || (Some(&**name) == client.login_variable) == login
            });
            if same_kind.has_credential() {
                tracing::debug!(job = record.job.id, "handoff: took a later session's credential");
                record.runtime.secrets = same_kind;
                self.wake_writer.notify_one();
            }
        }
    }

    /// The upstream that a client with this environment would send its credential to.
    async fn destination(&self, environment: &Environment) -> Option<Url> {
        let url = Upstream::parse_url(environment.base_url.as_ref()?).ok()?;
        let named = Upstream { url, ..Upstream::default() };
        if !named.is_at(self.core.address) {
            return Some(named.url);
        }
        let Some((id, _)) = routes::split(named.url.path()) else {
            return Some(self.core.settings.default_upstream()?.url.clone());
        };
        let (paths, id) = (self.core.paths.clone(), id.to_owned());
        Some(blocking(move || routes::load(&paths, &id)).await?.url)
    }
}
