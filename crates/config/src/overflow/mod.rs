//! The `[overflow]` settings.

mod provider;
mod slot;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use url::Url;

use crate::units::{Dollars, Tokens};
use crate::{Folders, Upstream, env, files};
pub use provider::{Provider, Secondary, Target};
pub use slot::{OpenAiKey, Slot};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overflow {
    pub mode: Mode,
    /// A preset, which fills in whatever the settings below leave open.
    pub provider: Option<Provider>,
    /// The secondary's base URL, up to and including `/v1`.
    #[serde(deserialize_with = "base_url")]
    pub url: Option<Url>,
    pub api: Option<Api>,
    /// Bedrock's region.
    #[serde(deserialize_with = "region")]
    pub region: String,
    /// The secondary's model for every request that `models` does not name.
    pub model: Option<String>,
    /// The secondary's model, by a part of the requested model's name, such as `haiku`.
    pub models: BTreeMap<String, String>,
    #[serde(deserialize_with = "crate::models::window")]
    pub window: Option<Tokens>,
    /// The variable that holds the key. Without it, the key is in the keychain.
    #[serde(deserialize_with = "variable_name")]
    pub key_env: Option<String>,
    pub daily_cap: Dollars,
    /// Other models of the plan, to be tried before the secondary.
    pub chain: Vec<String>,
    /// An API key's spend cap counts as a limit too.
    pub on_spend_cap: bool,
    /// Folders whose sessions never go to the secondary.
    pub exclude: Folders,
    pub codex: OpenAiKey,
}

impl Default for Overflow {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            provider: None,
            url: None,
            api: None,
            region: "us-east-1".into(),
            model: None,
            models: BTreeMap::new(),
            window: None,
            key_env: None,
            daily_cap: Dollars(20.0),
            chain: Vec::new(),
            on_spend_cap: false,
            exclude: Folders::default(),
            codex: OpenAiKey::default(),
        }
    }
}

impl Overflow {
    /// Whether there is anywhere to overflow to.
    pub fn is_set_up(&self) -> bool {
        self.provider.is_some()
            || self.url.is_some()
            || !self.chain.is_empty()
            || self.codex.enabled
    }

    /// Whether any request can be diverted.
    pub fn is_on(&self) -> bool {
        self.is_set_up() && self.mode != Mode::Off
    }

    /// Whether the user's settings or the repository itself keep this folder off the secondary.
    /// The repository's file is never read, so saying no is all that it can do.
    pub fn forbids(&self, folder: &Path) -> bool {
        let forbids = |folder: &Path| folder.join(FORBIDDING_FILE).symlink_metadata().is_ok();
        let places = crate::checkout::counterparts(folder);
        self.exclude.covers(folder)
            || places.iter().any(|it| files::real(it).ancestors().any(forbids))
    }
}

pub const NOT_SET_UP: &str = "no secondary is set up: `pauseless overflow setup` chooses one";
/// Keeps the folder that holds it, and all below, off the secondary.
pub const FORBIDDING_FILE: &str = ".pauseless-no-overflow";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Mode {
    /// Overflow while a limit is reached.
    Auto,
    /// Use the secondary, limit or not.
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Messages,
    Chat,
    /// Codex's own, which no setting chooses.
    #[serde(skip_deserializing)]
    Responses,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Messages => "Messages",
            Self::Chat => "Chat Completions",
            Self::Responses => "Responses",
        })
    }
}

/// These errors never quote the value, which may be a key in the wrong place.
fn base_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    let url = Upstream::parse_url(&String::deserialize(deserializer)?).ok();
    let bare = |url: &Url| url.username().is_empty() && url.password().is_none();
    url.filter(|url| bare(url) && url.query().is_none()).map(Some).ok_or_else(|| {
        de::Error::custom(
            "write an http or https URL with no password and no query, up to and including /v1, \
             such as \"https://api.together.ai/v1\"",
        )
    })
}

fn variable_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?.trim().trim_start_matches('$').to_owned();
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let like_a_key = name.len() >= 24 && name.chars().any(|c| c.is_ascii_lowercase());
    if !plain || like_a_key {
        return Err(de::Error::custom(
            "`key_env` takes the name of an environment variable, such as \"TOGETHER_API_KEY\", \
             and never the key itself",
        ));
    }
    if env::CREDENTIALS.contains(&name.as_str()) {
        return Err(de::Error::custom(format!(
            "{name} is an agent's own credential, which the gateway is started without: put the \
             secondary's key in another variable, or store it with --key-stdin"
        )));
    }
    Ok(Some(name))
}

/// Reads a region strictly, because the region becomes part of a host name.
fn region<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let region = String::deserialize(deserializer)?.trim().to_lowercase();
    match region.contains('-') && region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        true => Ok(region),
        false => Err(de::Error::custom("write an AWS region, such as \"us-east-1\"")),
    }
}
