//! Where a job's request goes, and on whose account.
//!
//! A credential is taken from the session's own requests and kept in memory. When a restart loses
//! it, the job takes that of a later session in the same repository, and only one that was meant
//! for the same upstream.

use std::io;
use std::path::Path;
use std::sync::Arc;

use config::{Upstream, env, routes};
use control::handoff::{Environment, HandoffContext, Secrets, Variables};
use conversation::Digest;
use handoff::fork::{CACHED_FIELDS, RequestSettings};
use serde::{Deserialize, Serialize};
use url::Url;

use super::jobs::Entry;
use crate::Gateway;
use crate::messages::Call;

/// What is stored of a session's last request.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct LastRequest {
    /// Also the default upstream gets a route, since the settings may change before the job runs.
    pub route: String,
    /// It was made on a subscription, and not with a key.
    pub login: bool,
    pub manner: RequestSettings,
    /// Identifies its history.
    pub end: Digest,
}

impl Entry {
    /// Takes the route, the manner and the credential of one of the session's requests.
    pub fn follow(&mut self, gateway: &Gateway, call: &Call) {
        let Ok(route) = routes::save(&gateway.paths, &call.route.upstream) else { return };
        let request = call.history.request();
        let header = |name| call.headers.get(name).and_then(|value| value.to_str().ok());
        let betas = header("anthropic-beta").unwrap_or_default();
        let login = call.info.login;
        let field = |name: &str| Some((name.into(), request.field(name)?.parse().ok()?));
        let window = if call.info.long_context { "[1m]" } else { "" };
        let system = request.field("system").and_then(wire::json::objects).unwrap_or_default();
        let mut markers = system.iter().filter_map(|block| block.object("cache_control"));
        let manner = RequestSettings {
            intercepted: markers.any(|marker| marker.get("scope").is_some()),
            model: format!("{}{window}", call.history.model()),
            betas: betas.to_owned(),
            fields: CACHED_FIELDS.into_iter().filter_map(field).collect(),
        };
        self.request = Some(LastRequest { route, login, manner, end: call.history.end() });

        let token = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let values = [header("x-api-key"), token.filter(|_| !login), token.filter(|_| login)];
        for (name, value) in [KEY, TOKEN, LOGIN].into_iter().zip(values) {
            self.live.secrets.0.remove(name);
            self.live.secrets.0.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        }
    }

    /// No request tells which of its headers the user has added.
    pub fn take_headers(&mut self, environment: &Environment) {
        let headers = environment.secrets.0.get_key_value(env::CUSTOM_HEADERS);
        self.live.secrets.0.extend(headers.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub fn upstream(&self, gateway: &Gateway) -> Option<Arc<Upstream>> {
        gateway.upstreams.stored(&gateway.paths, &self.request.as_ref()?.route)
    }

    /// Whether the writer can sign in: with the credential in memory, or with the login that the
    /// client has stored, if it goes where every plain session sends it.
    pub fn can_sign_in(&self, gateway: &Gateway) -> bool {
        let is_plain = |it: Arc<Upstream>| it.url == gateway.settings.get().upstream.url;
        self.live.secrets.has_credential()
            || (self.request.as_ref().is_some_and(|request| request.login)
                && !self.live.stored_login_refused
                && self.upstream(gateway).is_some_and(is_plain))
    }

    /// The session's variables, and a way to the gateway of the kind that the session had: a client
    /// lays its requests out by where it takes them to be going.
    pub fn writer_variables(
        &self,
        gateway: &Gateway,
        request: &LastRequest,
    ) -> io::Result<Variables> {
        let Upstream { proxy, extra_ca, .. } = &*self.upstream(gateway).unwrap_or_default();
        let (route, extra_ca) = (Some(&*request.route), extra_ca.as_deref().and_then(Path::to_str));
        let way = if request.manner.intercepted {
            let bundle = client::environment::trust_authority(&gateway.paths, extra_ca)?;
            vec![
                (env::HTTPS_PROXY[0], Some(routes::proxy_url(gateway.address, route))),
                (env::EXTRA_CA_CERTS, Some(bundle.display().to_string())),
            ]
        } else {
            vec![
                (env::BASE_URL, Some(routes::base_url(gateway.address, route))),
                // By these the client renews a login.
                (env::HTTPS_PROXY[0], proxy.clone()),
                (env::NO_PROXY[0], Some(gateway.address.ip().to_string())),
                (env::EXTRA_CA_CERTS, extra_ca.map(str::to_owned)),
            ]
        };
        let way = way.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        Ok(self.variables.clone().into_iter().chain(way).collect())
    }
}

/// Gives a visitor's credential to the jobs that wait for one. `own` is the visitor's job, which
/// knows best once it has seen a request.
pub fn lend(gateway: &Gateway, jobs: &mut [Entry], visit: &HandoffContext, own: Option<&Entry>) {
    let config_dir = |variables: &Variables| variables.get(env::CLAUDE_CONFIG_DIR).cloned();
    let needy = jobs.iter_mut().filter(|entry| {
        entry.job.state.is_pending()
            && !entry.live.secrets.has_credential()
            && entry.job.repository == visit.repository
            && config_dir(&entry.variables) == config_dir(&visit.environment.plain)
    });
    for entry in needy {
        let (url, secrets) = match own.filter(|own| own.live.secrets.has_credential()) {
            Some(own) => (own.upstream(gateway).map(|it| it.url.clone()), &own.live.secrets),
            None => (destination(gateway, &visit.environment), &visit.environment.secrets),
        };
        let same_host = entry.upstream(gateway).is_some_and(|it| Some(&it.url) == url.as_ref());
        // A key that lies about in the environment is not to pay for a subscriber's session.
        let login = entry.request.as_ref().is_some_and(|request| request.login);
        let alike = secrets
            .0
            .iter()
            .filter(|(name, _)| *name == env::CUSTOM_HEADERS || (*name == LOGIN) == login);
        let secrets = Secrets(alike.map(|(name, value)| (name.clone(), value.clone())).collect());
        if same_host && secrets.has_credential() {
            entry.live.secrets = secrets;
            gateway.handoffs.wake_writer.notify_one();
        }
    }
}

/// The upstream that a client with this environment would send its credential to.
fn destination(gateway: &Gateway, environment: &Environment) -> Option<Url> {
    let url = Upstream::parse_url(environment.base_url.as_ref()?).ok()?;
    let named = Upstream { url, ..Upstream::default() };
    let upstream = match routes::split(named.url.path()) {
        _ if !named.is_at(gateway.address) => return Some(named.url),
        Some((id, _)) => gateway.upstreams.stored(&gateway.paths, id),
        None => gateway.settings.default_upstream(),
    };
    Some(upstream?.url.clone())
}

const KEY: &str = env::CREDENTIALS[0];
const TOKEN: &str = env::CREDENTIALS[1];
const LOGIN: &str = env::CREDENTIALS[2];
