//! Deciding which API a request to the gateway's base URL is for, and so which URL gets it.

use std::sync::{Arc, LazyLock};

use config::Upstream;
use conversation::{Api, ApiError, Claim};
use http::{HeaderMap, StatusCode};

use crate::state::Core;

/// A request whose API and upstream URL have been chosen.
pub struct Claimed<'a> {
    pub api: &'static dyn Api,
    /// The session's upstream, with the chosen URL in its `url`.
    pub upstream: Arc<Upstream>,
    /// The path and query to append to that URL.
    pub target: &'a str,
}

impl<'a> Claimed<'a> {
    /// `upstream` comes from the request's route, or else from the settings.
    pub fn new(
        core: &Core,
        upstream: Arc<Upstream>,
        target: &'a str,
        headers: &HeaderMap,
    ) -> Result<Self, ApiError> {
        let default = core.clients.default.api();
        let is_vendor_url =
            |api: &dyn Api| api.base_url(&upstream, headers) == api.base_url(&VENDOR_URLS, headers);
        // A script may inherit the default client's base URL. If the user has put a server of their
        // own behind that URL, the script means that server, whichever API it calls.
        let holds =
            |api, claim: &Claim| claim.is_certain || is_vendor_url(default) || !is_vendor_url(api);
        let (api, target) = claims(core, target, headers)
            .find(|(api, claim)| holds(*api, claim))
            .map_or((default, target), |(api, claim)| (api, claim.target));
        let url = api.base_url(&upstream, headers);
        // A server that the user has named for this very session may well take either vendor's key.
        if is_vendor_url(api) || url == api.base_url(&core.settings.get().upstream, headers) {
            refuse_foreign_credential(core, api, headers)?;
        }
        let upstream = match *url == upstream.url {
            true => upstream.clone(),
            false => Arc::new(Upstream { url: url.clone(), ..(*upstream).clone() }),
        };
        Ok(Self { api, upstream, target })
    }
}

/// The API in whose format the gateway answers with an error of its own, before a URL is chosen.
pub fn likely_api(core: &Core, target: &str, headers: &HeaderMap) -> &'static dyn Api {
    claims(core, target, headers).next().map_or(core.clients.default.api(), |(api, _)| api)
}

fn claims<'a>(
    core: &Core,
    target: &'a str,
    headers: &HeaderMap,
) -> impl Iterator<Item = (&'static dyn Api, Claim<'a>)> {
    let apis = core.clients.iter().map(|client| client.api());
    apis.filter_map(move |api| Some((api, api.claim(target, headers)?)))
}

/// Keeps one vendor's key from being sent to another vendor.
fn refuse_foreign_credential(
    core: &Core,
    api: &'static dyn Api,
    headers: &HeaderMap,
) -> Result<(), ApiError> {
    for other in core.clients.iter().filter(|other| other.api() != api) {
        let names = [api, other.api()].into_iter().flat_map(|it| it.spec().credential_headers);
        let values = names.flat_map(|name| headers.get_all(*name));
        let mut words = values.flat_map(|value| value.to_str()).flat_map(str::split_whitespace);
        if words.any(|word| other.api().issued(word)) {
            let text = format!(
                "pauseless did not send this request: it is for the API of {}, and has a credential \
                 for that of {}. Check the agent's key.",
                core.clients.sender(api, headers).spec().client_name,
                other.name()
            );
            return Err(ApiError::new(StatusCode::BAD_REQUEST, text));
        }
    }
    Ok(())
}

static VENDOR_URLS: LazyLock<Upstream> = LazyLock::new(Upstream::default);
