//! The presets, and what the settings come to once one is laid under them.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Api, Overflow, Slot};
use crate::models::{Model, plain_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Anthropic,
    Bedrock,
    OpenRouter,
    Together,
    Gemini,
    Mistral,
    Ollama,
    #[serde(rename = "llama.cpp", alias = "llamacpp", alias = "llama-cpp")]
    LlamaCpp,
}

impl Provider {
    pub const ALL: [Self; 8] = [
        Self::Anthropic,
        Self::Bedrock,
        Self::OpenRouter,
        Self::Together,
        Self::Gemini,
        Self::Mistral,
        Self::Ollama,
        Self::LlamaCpp,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Anthropic => "the Anthropic API",
            Self::Bedrock => "Amazon Bedrock",
            Self::OpenRouter => "OpenRouter",
            Self::Together => "Together AI",
            Self::Gemini => "the Gemini API",
            Self::Mistral => "Mistral AI",
            Self::Ollama => "Ollama",
            Self::LlamaCpp => "llama.cpp",
        }
    }

    /// Whether the provider runs on the user's own hardware, and so costs nothing and may need no
    /// key.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Ollama | Self::LlamaCpp)
    }

    fn url(self, region: &str) -> Option<Url> {
        let url = match self {
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::Bedrock => {
                &format!("https://bedrock-runtime.{region}.amazonaws.com/anthropic/v1")
            }
            Self::OpenRouter => "https://openrouter.ai/api/v1",
            Self::Together => "https://api.together.ai/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta/openai",
            Self::Mistral => "https://api.mistral.ai/v1",
            Self::Ollama => "http://127.0.0.1:11434/v1",
            Self::LlamaCpp => "http://127.0.0.1:8080/v1",
        };
        url.parse().ok()
    }

    fn api(self) -> Api {
        match self {
            Self::Together | Self::Gemini | Self::Mistral | Self::LlamaCpp => Api::Chat,
            _ => Api::Messages,
        }
    }

    /// The variable that the provider's own tools read.
    fn key_env(self) -> Option<&'static str> {
        match self {
            Self::Bedrock => Some("AWS_BEARER_TOKEN_BEDROCK"),
            Self::OpenRouter => Some("OPENROUTER_API_KEY"),
            Self::Together => Some("TOGETHER_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Mistral => Some("MISTRAL_API_KEY"),
            _ => None,
        }
    }

    /// The provider's nearest model to the one that was asked for.
    pub(crate) fn model(self, asked: &str) -> String {
        match self {
            Self::Bedrock if asked == "claude-opus-4-6" => format!("global.anthropic.{asked}-v1"),
            Self::Bedrock if plain_name(asked) == asked => format!("global.anthropic.{asked}"),
            // Ids with a date have a version too.
            Self::Bedrock => format!("global.anthropic.{asked}-v1:0"),
            Self::OpenRouter => {
                let name = plain_name(asked);
                match name.rsplit_once('-') {
                    Some((major, minor)) if major.ends_with(|c: char| c.is_ascii_digit()) => {
                        format!("anthropic/{major}.{minor}")
                    }
                    _ => format!("anthropic/{name}"),
                }
            }
            Self::Together if asked.contains("haiku") => "zai-org/GLM-5.3-Flash".into(),
            Self::Together => "zai-org/GLM-5.3".into(),
            Self::Gemini if asked.contains("haiku") => "gemini-3.5-flash-lite".into(),
            Self::Gemini => "gemini-3.8-flash".into(),
            Self::Mistral if asked.contains("haiku") => "mistral-small-latest".into(),
            Self::Mistral => "mistral-large-4-0".into(),
            Self::Ollama => "qwen3-coder".into(),
            // It serves the model that it was started with, under any name.
            Self::LlamaCpp => "default".into(),
            Self::Anthropic => asked.into(),
        }
    }
}

/// A provider displays as its name in the settings.
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The second provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Secondary {
    pub provider: Option<Provider>,
    /// The preset's title, or else the host.
    pub name: String,
    /// Requests go to an endpoint below it.
    pub url: Url,
    pub api: Api,
    /// The variable that the user has named.
    pub key_env: Option<String>,
    /// The variable to try when the keychain has no key. Only the preset's own host gets it.
    pub usual_key_env: Option<&'static str>,
}

impl Secondary {
    pub fn slot(&self) -> Slot {
        if self.api == Api::Responses { Slot::OpenAiKey } else { Slot::Provider }
    }

    /// The URL without a password or a query, which `upstream.openai_url` may have.
    pub fn shown_url(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    /// A key belongs to one origin, so a change of URL never sends it to another.
    pub fn keychain_name(&self) -> String {
        self.slot().keychain_prefix().to_owned() + &self.url.origin().ascii_serialization()
    }

    pub fn is_free(&self) -> bool {
        self.provider.is_some_and(Provider::is_local)
    }

    pub fn needs_key(&self) -> bool {
        self.api == Api::Responses || self.provider.is_some_and(|provider| !provider.is_local())
    }

    /// Whether the secondary has the very API that the plan is on, so that nothing is translated.
    pub fn is_native(&self) -> bool {
        matches!(
            (self.provider, self.api),
            (Some(Provider::Anthropic), Api::Messages) | (_, Api::Responses)
        )
    }
}

/// The secondary's model for one request.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub id: String,
    pub model: Model,
}

impl Overflow {
    /// `None` until the settings name a provider or a URL.
    pub fn secondary(&self) -> Option<Secondary> {
        let preset_url = |provider: Provider| provider.url(&self.region);
        let mut url = self.url.clone().or_else(|| preset_url(self.provider?))?;
        let hosts = |provider: &Provider| {
            preset_url(*provider).is_some_and(|preset| preset.origin() == url.origin())
        };
        // Anything may listen on a local port, a relay to a paid provider included.
        let by_host = Provider::ALL.into_iter().filter(|it| !it.is_local()).find(hosts);
        let provider = self.provider.or(by_host);

        // People paste the endpoint's whole URL, or the host alone.
        let path = url.path().trim_end_matches('/').to_owned();
        let endpoint = [("/chat/completions", Api::Chat), ("/messages", Api::Messages)]
            .into_iter()
            .find_map(|(endpoint, api)| Some((path.strip_suffix(endpoint)?, api)));
        let usual = by_host.and_then(preset_url);
        url.set_path(match endpoint {
            Some((base, _)) => base,
            None if path.is_empty() => usual.as_ref().map_or("/v1", Url::path),
            None => &path,
        });
        let api = self.api.or(endpoint.map(|(_, api)| api)).or(provider.map(Provider::api));
        Some(Secondary {
            provider,
            name: provider.map_or_else(|| url.authority().into(), |it| it.title().into()),
            url,
            api: api.unwrap_or(Api::Chat),
            key_env: self.key_env.clone(),
            usual_key_env: by_host.and_then(Provider::key_env),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Settings;

    fn resolve(overflow: &str, asked: &str) -> (Secondary, Target) {
        let settings = Settings::parse(&format!("[overflow]\n{overflow}"), Path::new("")).unwrap();
        let secondary = settings.overflow.secondary().unwrap();
        let target = settings.overflow_target(&secondary, asked, false);
        (secondary, target)
    }

    #[test]
    fn presets_spell_the_requested_model_their_way() {
        for (provider, asked, id) in [
            ("anthropic", "claude-opus-5-6", "claude-opus-5-6"),
            ("Bedrock", "claude-opus-5-6", "global.anthropic.claude-opus-5-6"),
            ("bedrock", "claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1"),
            (
                "bedrock",
                "claude-haiku-4-5-20251001",
                "global.anthropic.claude-haiku-4-5-20251001-v1:0",
            ),
            ("openrouter", "claude-haiku-4-5-20251001", "anthropic/claude-haiku-4.5"),
            ("openrouter", "claude-sonnet-5", "anthropic/claude-sonnet-5"),
        ] {
            let (_, target) = resolve(&format!("provider = '{provider}'"), asked);
            assert_eq!(
                (&*target.id, target.model),
                (id, Settings::default().models.get(asked, false))
            );
        }
    }

    #[test]
    fn every_presets_models_have_a_window_and_prices() {
        for provider in Provider::ALL {
            for asked in ["claude-opus-5-6", "claude-haiku-5-5"] {
                let (_, Target { id, model }) = resolve(&format!("provider = '{provider}'"), asked);
                let is_listed = provider.is_local() || model.window > 200_000;
                assert!(is_listed && model.prices.is_some(), "{provider}: {id}");
            }
        }
    }

    #[test]
    fn the_most_exact_entry_of_the_map_wins() {
        let map = "url = 'http://a.test'\nmodel = 'c'\nmodels = { Opus = 'a', opus-5-6 = 'b' }";
        let ids = ["claude-opus-5-5", "claude-opus-5-6", "claude-haiku-5-5"];
        assert_eq!(ids.map(|asked| resolve(map, asked).1.id), ["a", "b", "c"]);
    }

    #[test]
    fn a_pasted_endpoint_gives_the_base_and_the_api() {
        for (url, api) in [
            ("http://a.test", Api::Chat),
            ("http://a.test/v1/", Api::Chat),
            ("http://a.test/v1/chat/completions", Api::Chat),
            ("http://a.test/v1/messages", Api::Messages),
        ] {
            let (secondary, _) = resolve(&format!("url = '{url}'"), "");
            assert_eq!((secondary.url.as_str(), secondary.api), ("http://a.test/v1", api));
        }
    }

    #[test]
    fn a_presets_host_alone_names_it_and_its_path() {
        let (secondary, target) = resolve("url = 'https://generativelanguage.googleapis.com'", "");
        assert_eq!((secondary.url.path(), secondary.api), ("/v1beta/openai", Api::Chat));
        assert!(target.id.starts_with("gemini-"));
    }

    #[test]
    fn a_presets_variable_is_for_its_own_host_alone() {
        assert!(resolve("provider = 'together'", "").0.usual_key_env.is_some());
        assert!(
            resolve("provider = 'together'\nurl = 'http://a.test'", "").0.usual_key_env.is_none()
        );
    }

    #[test]
    fn a_key_in_the_settings_is_refused_and_not_repeated() {
        for line in [
            "key = 'sk-hunter2'",
            "key_env = 'sk-hunter2'",
            "key_env = 'tgp_v1_hunter2hunter2hunter2'",
            "url = 'https://me:hunter2@a.test/v1'",
            "url = 'https://a.test/v1?key=hunter2'",
            "region = 'a.test/hunter2-'",
            "key_env = 'ANTHROPIC_API_KEY'",
        ] {
            let error = Settings::parse(&format!("[overflow]\n{line}"), Path::new("")).unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
