//! The headers of a request to a secondary. They are built from nothing, so that no header of the
//! client's can slip through.

use config::overflow::{Api, Provider, Secondary};
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::api::headers::{self, BETA};

/// Why a key cannot be sent. It reads as the end of a sentence about the key.
#[derive(Debug, thiserror::Error)]
pub enum BadKey {
    #[error("is Claude Code's own credential, which never goes to a secondary")]
    Clients,
    #[error("is more than one line")]
    Malformed,
}

pub fn headers(
    secondary: &Secondary,
    key: Option<&str>,
    clients: &HeaderMap,
) -> Result<HeaderMap, BadKey> {
    let mut fields = vec![
        (CONTENT_TYPE, "application/json".to_owned()),
        (USER_AGENT, concat!("pauseless/", env!("CARGO_PKG_VERSION")).to_owned()),
    ];
    let of_client = |name| clients.get_all(name).iter().filter_map(|value| value.to_str().ok());
    if secondary.is_native() {
        let version = of_client(VERSION).next().unwrap_or(DEFAULT_VERSION);
        let betas = headers::betas(clients).filter(|beta| !headers::is_login_beta(beta));
        let betas: Vec<_> = betas.collect();
        fields.push((VERSION, version.into()));
        fields.extend((!betas.is_empty()).then(|| (BETA, betas.join(","))));
    } else if secondary.api == Api::Messages {
        fields.push((VERSION, DEFAULT_VERSION.into()));
    }
    if let Some(key) = key {
        let mut credentials = of_client(AUTHORIZATION).chain(of_client(API_KEY));
        if credentials.any(|own| own.trim_start_matches("Bearer ") == key) {
            return Err(BadKey::Clients);
        }
        let (named, bearer) = match (secondary.api, secondary.provider) {
            (Api::Messages, Some(Provider::Anthropic | Provider::Bedrock)) => (true, false),
            (Api::Messages, None) => (true, true),
            _ => (false, true),
        };
        fields.extend(named.then(|| (API_KEY, key.to_owned())));
        fields.extend(bearer.then(|| (AUTHORIZATION, format!("Bearer {key}"))));
    }
    let header = |(name, value): (HeaderName, String)| {
        let mut value = HeaderValue::try_from(value).map_err(|_| BadKey::Malformed)?;
        value.set_sensitive(name == API_KEY || name == AUTHORIZATION);
        Ok((name, value))
    };
    fields.into_iter().map(header).collect()
}

/// Where a request goes, under the secondary's URL.
pub fn path(secondary: &Secondary) -> &'static str {
    match secondary.api {
        Api::Chat => "/chat/completions",
        Api::Messages => "/messages",
    }
}

const API_KEY: HeaderName = HeaderName::from_static(headers::API_KEY);
const VERSION: HeaderName = HeaderName::from_static("anthropic-version");
const DEFAULT_VERSION: &str = "2023-06-01";
