//! What signs a request in at its provider: a key, and the headers that the user has added.

use config::routes;
use control::handoff::Secrets;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::Value;

use super::env;
use super::setup::Setup;
use crate::api::headers;

pub struct Credential {
    /// The key is empty if the provider takes none, or takes it in another header. It is `None` on
    /// a ChatGPT login, and when it has been lost.
    pub key: Option<String>,
    /// Sorted by name, which is in lower case.
    pub headers: Vec<(String, String)>,
}

impl Credential {
    pub fn of_request(request: &HeaderMap) -> Self {
        let authorization = request.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        let bearer = authorization.and_then(|it| it.strip_prefix("Bearer "));
        let added = request.iter().filter(|(name, _)| match name.as_str() {
            "authorization" => bearer.is_none(),
            name => !OWN_HEADERS.iter().any(|own| name.starts_with(own)),
        });
        let added = added.filter_map(|(name, it)| Some((name.as_str(), it.to_str().ok()?.into())));
        let key = (!headers::is_login(request)).then(|| bearer.unwrap_or_default().into());
        Self::new(key, added)
    }

    /// What a provider's table says, and the variables that it names.
    pub fn of_provider(table: &Value, setup: &Setup) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let variable = |name: &Value| setup.variable(&[name.as_str()?]);
        let fields = |name| table[name].as_object().into_iter().flatten();
        let fixed = fields("http_headers").filter_map(|(name, it)| Some((&**name, text(it)?)));
        let named =
            fields("env_http_headers").filter_map(|(name, it)| Some((&**name, variable(it)?)));
        let key = variable(&table["env_key"]).or(text(&table["experimental_bearer_token"]));
        Self::new(Some(key.unwrap_or_default()), fixed.chain(named))
    }

    /// The reverse of [`Self::to_secrets`].
    pub fn of_secrets(secrets: &Secrets) -> Self {
        let lines = secrets.0.get(env::CUSTOM_HEADERS).into_iter().flat_map(|text| text.lines());
        let headers = lines.filter_map(|line| line.split_once(": "));
        Self::new(secrets.0.get(env::KEY).cloned(), headers.map(|(name, it)| (name, it.into())))
    }

    pub fn to_secrets(&self) -> Secrets {
        let key = self.key.clone().map(|key| (env::KEY.into(), key));
        let headers =
            (!self.headers.is_empty()).then(|| (env::CUSTOM_HEADERS.into(), self.lines()));
        Secrets(key.into_iter().chain(headers).collect())
    }

    /// A digest of the headers, which is safe to store and tells whether other headers are the
    /// same. It is empty if there are no headers.
    pub fn headers_digest(&self) -> String {
        if self.headers.is_empty() { String::new() } else { routes::name(self.lines().as_bytes()) }
    }

    fn new<'a>(key: Option<String>, headers: impl Iterator<Item = (&'a str, String)>) -> Self {
        let mut headers: Vec<_> =
            headers.map(|(name, value)| (name.to_lowercase(), value)).collect();
        headers.sort();
        Self { key, headers }
    }

    fn lines(&self) -> String {
        self.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect()
    }
}

/// The prefixes of the headers that Codex makes anew for each request.
const OWN_HEADERS: [&str; 15] = [
    "accept",
    "chatgpt-account-id",
    "content-",
    "host",
    "originator",
    "session-id",
    "thread-id",
    "trace",
    "user-agent",
    "version",
    "x-client-request-id",
    "x-codex-",
    "x-oai-",
    "x-openai-internal",
    "x-openai-subagent",
];
