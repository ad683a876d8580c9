//! Where a job's request goes, and with which credential.
//!
//! A credential is taken from the session's own requests and kept in memory. When a restart loses
//! it, the job takes that of a later session in the same repository, and only one that was meant
//! for the same upstream.

use std::path::Path;

use anyhow::Context;
use config::{Upstream, env, routes};
use control::handoff::{Environment, HandoffContext, Secrets, Variables};
use handoff::fork::{CACHED_FIELDS, RequestSettings};
use url::Url;

use super::Handoffs;
use super::record::{JobRecord, LastRequest};
use crate::state::Call;
use crate::{Core, blocking};

impl JobRecord {
    /// Takes the route, the settings and the credential of one of the session's requests.
    pub fn record_request(&mut self, call: &Call) {
        let upstream = &call.route.upstream;
        let Ok(route) = routes::id(upstream) else { return };
        let request = call.history.request();
        let header = |name| call.headers.get(name).and_then(|value| value.to_str().ok());
        let betas = header("anthropic-beta").unwrap_or_default();
        let login = call.info.login;
        let field = |name: &str| Some((name.into(), request.field(name)?.parse().ok()?));
        let window = if call.info.long_context { "[1m]" } else { "" };
        let system = request.field("system").and_then(wire::json::objects).unwrap_or_default();
        let mut markers = system.iter().filter_map(|block| block.object("cache_control"));
        let settings = RequestSettings {
            intercepted: markers.any(|marker| marker.get("scope").is_some()),
            model: format!("{}{window}", call.history.model()),
            betas: betas.to_owned(),
            fields: CACHED_FIELDS.into_iter().filter_map(field).collect(),
        };
        let (upstream, end) = (Some(upstream.clone()), call.history.end());
        self.request = Some(LastRequest { route, upstream, login, settings, end });

        let secrets = &mut self.runtime.secrets.0;
        secrets.retain(|name, _| !env::CREDENTIALS.contains(&name.as_str()));
        if let Some(key) = header("x-api-key") {
            secrets.insert(KEY.into(), key.into());
        }
        if let Some(token) = header("authorization").and_then(|value| value.strip_prefix("Bearer "))
        {
            secrets.insert(if login { LOGIN } else { TOKEN }.into(), token.into());
        }
    }

    /// Takes the headers that the user has added, which a request does not tell from the others.
    pub fn record_custom_headers(&mut self, environment: &Environment) {
        if let Some(headers) = environment.secrets.0.get(env::CUSTOM_HEADERS) {
            self.runtime.secrets.0.insert(env::CUSTOM_HEADERS.into(), headers.clone());
        }
    }

    /// Whether the writer can sign in: with the credential in memory, or with the login that the
    /// client has stored, if the job's upstream is `default`, where every plain session sends it.
    pub fn can_sign_in(&self, default: &Upstream) -> bool {
        self.runtime.secrets.has_credential()
            || (self.request.as_ref().is_some_and(|request| request.login)
                && !self.runtime.stored_login_refused
                && self.upstream().is_some_and(|upstream| upstream.url == default.url))
    }

    /// The session's variables, and those that lead the writer to the gateway as the session was
    /// led: a client lays its requests out by where it takes them to be going. It writes files.
    pub fn writer_variables(&self, core: &Core) -> anyhow::Result<Variables> {
        let upstream = self.upstream().context("the session's upstream is no longer known")?;
        let route = routes::save(&core.paths, upstream)?;
        let extra_ca = upstream.extra_ca.as_deref().and_then(Path::to_str);
        let routing = if self.request.as_ref().is_some_and(|request| request.settings.intercepted) {
            let bundle = client::environment::trust_authority(&core.paths, extra_ca)?;
            vec![
                (env::HTTPS_PROXY[0], Some(routes::proxy_url(core.address, Some(&route)))),
                (env::EXTRA_CA_CERTS, Some(bundle.display().to_string())),
            ]
        } else {
            vec![
                (env::BASE_URL, Some(routes::base_url(core.address, Some(&route)))),
                // The client needs these to renew a login.
                (env::HTTPS_PROXY[0], upstream.proxy.clone()),
                (env::NO_PROXY[0], Some(core.address.ip().to_string())),
                (env::EXTRA_CA_CERTS, extra_ca.map(str::to_owned)),
            ]
        };
        let routing = routing.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        Ok(self.variables.clone().into_iter().chain(routing).collect())
    }
}

/// The credential of a hook or a command, and the upstream that it is meant for.
pub struct Offer<'a> {
    context: &'a HandoffContext,
    url: Option<Url>,
    secrets: &'a Secrets,
}

impl Handoffs {
    /// `own` is the calling session's job. Its credential comes first, as it is from a real request.
    pub(super) async fn offer<'a>(
        &self,
        context: &'a HandoffContext,
        own: Option<&'a JobRecord>,
    ) -> Offer<'a> {
        if let Some(own) = own.filter(|own| own.runtime.secrets.has_credential()) {
            let url = own.upstream().map(|upstream| upstream.url.clone());
            return Offer { context, url, secrets: &own.runtime.secrets };
        }
        let url = self.destination(&context.environment).await;
        Offer { context, url, secrets: &context.environment.secrets }
    }

    /// Gives the credential to the pending jobs in its repository that lack one.
    pub(super) fn share_credential(&self, Offer { context, url, secrets }: &Offer) {
        let config_dir = |variables: &Variables| variables.get(env::CLAUDE_CONFIG_DIR).cloned();
        let mut jobs = self.jobs.lock();
        let takers = jobs.iter_mut().filter(|record| {
            record.job.state.is_pending()
                && !record.runtime.secrets.has_credential()
                && record.job.repository == context.repository
                && config_dir(&record.variables) == config_dir(&context.environment.plain)
                && record.upstream().is_some_and(|upstream| Some(&upstream.url) == url.as_ref())
        });
        for record in takers {
            // A key that happens to be in the environment must not pay for a subscriber's session.
            let login = record.request.as_ref().is_some_and(|request| request.login);
            let mut same_kind = Secrets::clone(secrets);
            same_kind.0.retain(|name, _| name == env::CUSTOM_HEADERS || (name == LOGIN) == login);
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

const KEY: &str = env::CREDENTIALS[0];
const TOKEN: &str = env::CREDENTIALS[1];
const LOGIN: &str = env::CREDENTIALS[2];
