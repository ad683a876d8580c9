//! The headers of a request to a secondary.

use config::overflow::{Api, Provider, Secondary};
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName};

use crate::api::headers::{self, BETA};

pub fn for_provider(
    secondary: &Secondary,
    key: Option<&str>,
    clients: &HeaderMap,
) -> Vec<(HeaderName, String)> {
    let mut fields = vec![
        (CONTENT_TYPE, "application/json".to_owned()),
        (USER_AGENT, concat!("pauseless/", env!("CARGO_PKG_VERSION")).to_owned()),
    ];
    if secondary.is_native() {
        let version = clients.get(VERSION).and_then(|version| version.to_str().ok());
        let betas = headers::betas(clients).filter(|beta| !headers::is_login_beta(beta));
        let betas: Vec<_> = betas.collect();
        fields.push((VERSION, version.unwrap_or(DEFAULT_VERSION).into()));
        fields.extend((!betas.is_empty()).then(|| (BETA, betas.join(","))));
    } else if secondary.api == Api::Messages {
        fields.push((VERSION, DEFAULT_VERSION.into()));
    }
    if let Some(key) = key {
        let (named, bearer) = match (secondary.api, secondary.provider) {
            (Api::Messages, Some(Provider::Anthropic | Provider::Bedrock)) => (true, false),
            (Api::Messages, None) => (true, true),
            _ => (false, true),
        };
        fields.extend(named.then(|| (API_KEY, key.to_owned())));
        fields.extend(bearer.then(|| (AUTHORIZATION, format!("Bearer {key}"))));
    }
    fields
}

const API_KEY: HeaderName = HeaderName::from_static(headers::API_KEY);
const VERSION: HeaderName = HeaderName::from_static("anthropic-version");
const DEFAULT_VERSION: &str = "2023-06-01";
