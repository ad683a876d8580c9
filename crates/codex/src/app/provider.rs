//! Codex's model providers: which one a session uses, and where its base URL is set.

use serde_json::{Value, json};

use super::env;
use super::setup::{Setup, Source};

#[derive(Clone, Debug, PartialEq)]
pub enum Provider {
    /// The built-in provider, whose base URL is the setting `openai_base_url`.
    OpenAi,
    /// Ollama or LM Studio, with its usual port. They are built in, and only a variable moves them.
    Oss(u16),
    /// The id of a table under `model_providers`.
    Custom(String),
}

impl Provider {
    pub fn named(id: &str) -> Self {
        match id {
            "openai" => Self::OpenAi,
            "ollama" => Self::Oss(11434),
            "lmstudio" => Self::Oss(1234),
            _ => Self::Custom(id.into()),
        }
    }

    /// The session's provider. Returns `None` if `--oss` leaves Codex to ask the user.
    pub fn chosen(setup: &Setup) -> Option<Self> {
        let setting = |pointer| setup.routing(pointer).map(|(id, _)| id);
        let id = setup.thread_provider.as_deref().or(setup.requirement("model_provider").as_str());
        Some(Self::named(match id {
            Some(id) => id,
            None if setup.args.has("--oss") => {
                setup.args.value("--local-provider").or(setting("/oss_provider"))?
            }
            None => setting("/model_provider").unwrap_or("openai"),
        }))
    }

    /// The providers that have a table in these settings.
    pub fn defined_in(settings: &Value) -> impl Iterator<Item = Self> {
        let ids = settings[TABLES].as_object().into_iter().flat_map(|tables| tables.keys());
        ids.map(|id| Self::Custom(id.clone()))
    }

    /// The custom providers of a setup whose requests can come to the gateway.
    pub fn servable(setup: &Setup) -> Vec<Self> {
        let tables = json!({ TABLES: setup.merged(&format!("/{TABLES}")) });
        Self::defined_in(&tables).filter(|it| it.obstacle(setup).is_none()).collect()
    }

    /// The provider's definition from all the layers of settings. It is null for a built-in
    /// provider.
    pub fn table(&self, setup: &Setup) -> Value {
        let Self::Custom(id) = self else { return Value::Null };
        setup.merged(&pointer(&[TABLES, id]))
    }

    /// The keys that lead to the provider's base URL in the settings. The list is empty if a
    /// variable holds the URL.
    pub fn place(&self) -> Vec<&str> {
        match self {
            Self::OpenAi => vec![OPENAI_BASE_URL],
            Self::Oss(_) => Vec::new(),
            Self::Custom(id) => vec![TABLES, id, BASE_URL],
        }
    }

    /// The name of that setting or variable, for messages.
    pub fn setting_name(&self) -> String {
        match self {
            Self::Oss(_) => env::OSS_BASE_URL.into(),
            _ => self.place().join("."),
        }
    }

    /// The base URL that Codex would use. `None` stands for OpenAI's own.
    pub fn base_url(&self, setup: &Setup) -> Option<String> {
        let Self::Oss(usual) = self else {
            return setup.routing(&pointer(&self.place())).map(|(url, _)| url.to_owned());
        };
        let port = setup.variable(&[env::OSS_PORT]).and_then(|port| port.parse().ok());
        let on_port = || format!("http://localhost:{}/v1", port.unwrap_or(*usual));
        Some(setup.variable(&[env::OSS_BASE_URL]).unwrap_or_else(on_port))
    }

    /// Its base URL in one layer of settings.
    pub fn base_url_in<'a>(&self, settings: &'a Value) -> Option<&'a Value> {
        settings.pointer(&pointer(&self.place()))
    }

    /// Writes its base URL into one layer of settings. It must not be [`Self::Oss`].
    pub fn set_base_url(&self, settings: &mut Value, url: &str) {
        *self.place().into_iter().fold(settings, |table, name| &mut table[name]) = url.into();
    }

    /// Returns the reason if this provider's requests cannot come to the gateway.
    pub fn obstacle(&self, setup: &Setup) -> Option<String> {
        let is_managed =
            setup.routing(&pointer(&self.place())).is_some_and(|(_, it)| it == Source::Managed);
        let fixed = || format!("your organisation's settings fix {}", self.setting_name());
        let Self::Custom(id) = self else { return is_managed.then(fixed) };
        if is_managed || !setup.requirement(TABLES)[id].is_null() {
            return Some(fixed());
        }
        let table = self.table(setup);
        let is_cloud = CLOUD_IDS.iter().any(|cloud| id == cloud)
            || CLOUD_SIGN_INS.iter().any(|name| !table[name].is_null());
        let problem = match table {
            _ if is_cloud => "whose sign-in may be bound to its host",
            Value::Object(_) => return None,
            _ => "which Codex's settings do not define",
        };
        Some(format!("model_provider is {id:?}, {problem}"))
    }

    /// Whether Codex sends the user's OpenAI key or ChatGPT login to this provider.
    pub fn uses_openai_login(&self, setup: &Setup) -> bool {
        *self == Self::OpenAi || self.table(setup)["requires_openai_auth"] == true
    }

    /// Whether Codex asks this provider for a `compaction` item. Other providers are asked for a
    /// summary in words.
    pub fn compacts_remotely(&self, setup: &Setup) -> bool {
        let table = self.table(setup);
        let name = table["name"].as_str().unwrap_or_default();
        let by_name =
            || *self == Self::OpenAi || name == "OpenAI" || name.eq_ignore_ascii_case("azure");
        table["capabilities"]["remote_compaction"].as_str().map_or_else(by_name, |it| it == "v2")
    }

    /// Whether Codex's background compaction can run behind the gateway. It does not once a
    /// WebSocket has been declined.
    pub fn compacts_in_background(&self, setup: &Setup) -> bool {
        let tries_websocket =
            *self == Self::OpenAi || self.table(setup)["supports_websockets"] == true;
        self.compacts_remotely(setup) && !tries_websocket
    }
}

fn pointer(names: &[&str]) -> String {
    names.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect()
}

pub const TABLES: &str = "model_providers";
/// The field of a provider's table that holds its base URL.
pub const BASE_URL: &str = "base_url";
pub const OPENAI_BASE_URL: &str = "openai_base_url";
/// The built-in providers that a table can adjust, and that sign in to a cloud.
const CLOUD_IDS: [&str; 3] = ["amazon-bedrock", "amazon-bedrock-runtime", "gcp"];
/// The fields by which a custom provider signs in to a cloud.
const CLOUD_SIGN_INS: [&str; 3] = ["aws", "credential_file", "gateway_oauth"];
