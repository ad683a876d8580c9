//! Whose a request to the gateway's base URL is, and which of the upstream's URLs gets it.

use std::sync::{Arc, LazyLock};

use config::Upstream;
use conversation::{ApiError, Claim, Dialect, Service};
use http::{HeaderMap, StatusCode};
use url::Url;

use crate::state::Core;

pub struct Destination<'a> {
    pub dialect: &'static dyn Dialect,
    /// Its `url` is the one that was chosen.
    pub upstream: Arc<Upstream>,
    /// What is appended to that URL.
    pub target: &'a str,
}

impl<'a> Destination<'a> {
    /// `upstream` is that of the request's route, or of the settings.
    pub fn of(
        core: &Core,
        upstream: Arc<Upstream>,
        target: &'a str,
        headers: &HeaderMap,
    ) -> Result<Self, ApiError> {
        let is_usual = |service| url(&upstream, service) == url(&USUAL, service);
        // A script that inherits Claude Code's base URL means the user's own server, if there is
        // one, whichever API it calls there.
        let holds = |claim: &Claim| {
            claim.is_certain || is_usual(Service::Anthropic) || !is_usual(claim.service)
        };
        let (dialect, claim) = claims(core, target, headers)
            .find(|(_, claim)| holds(claim))
            .expect("the first client takes any request");
        let chosen = url(&upstream, claim.service);
        // A server that the user has named for this very session may well take either vendor's key.
        if is_usual(claim.service) || chosen == url(&core.settings.get().upstream, claim.service) {
            refuse_foreign_credential(core, dialect, headers)?;
        }
        let upstream = match *chosen == upstream.url {
            true => upstream.clone(),
            false => Arc::new(Upstream { url: chosen.clone(), ..(*upstream).clone() }),
        };
        Ok(Self { dialect, upstream, target: claim.target })
    }
}

/// The clients that would take a request. The first of all is last, and takes any.
pub fn claims<'a>(
    core: &Core,
    target: &'a str,
    headers: &HeaderMap,
) -> impl Iterator<Item = (&'static dyn Dialect, Claim<'a>)> {
    let dialects = core.clients.iter().rev().map(|client| client.dialect());
    dialects.filter_map(move |dialect| Some((dialect, dialect.claim(target, headers)?)))
}

fn url(upstream: &Upstream, service: Service) -> &Url {
    match service {
        Service::Anthropic => &upstream.url,
        Service::OpenAi => &upstream.openai_url,
        Service::ChatGpt => &upstream.chatgpt_url,
    }
}

fn refuse_foreign_credential(
    core: &Core,
    dialect: &dyn Dialect,
    headers: &HeaderMap,
) -> Result<(), ApiError> {
    let own = dialect.spec();
    for other in core.dialects().filter(|other| other.spec().client_id != own.client_id) {
        let names = own.credential_headers.iter().chain(other.spec().credential_headers);
        let values = names.flat_map(|name| headers.get_all(*name));
        let mut words = values.flat_map(|value| value.to_str()).flat_map(str::split_whitespace);
        if words.any(|word| other.issued(word)) {
            let text = format!(
                "pauseless did not send this request: it is for the API of {}, and has a credential \
                 for that of {}. Check the agent's key.",
                own.client_name,
                other.spec().client_name
            );
            return Err(ApiError::new(StatusCode::BAD_REQUEST, text));
        }
    }
    Ok(())
}

static USUAL: LazyLock<Upstream> = LazyLock::new(Upstream::default);
