//! The key or the login that Codex has stored in `auth.json`.

use std::path::Path;

use serde_json::Value;

use crate::api::headers::account_claims;

pub struct Stored(Value);

impl Stored {
    /// `None` if there is no such file, as when Codex uses the keychain.
    pub fn read(home: &Path) -> Option<Self> {
        let text = config::files::read_text(&home.join("auth.json")).ok()??;
        serde_json::from_str(&text).ok().map(Self)
    }

    /// The id of the ChatGPT account. `None` for a key.
    pub fn account(&self) -> Option<&str> {
        self.0["tokens"]["account_id"].as_str().filter(|_| self.0["auth_mode"] != "apikey")
    }

    /// The id of the ChatGPT account, or else the key.
    pub fn signer(&self) -> Option<&str> {
        self.account().or(self.0["OPENAI_API_KEY"].as_str())
    }

    /// The login's plan, such as `plus`.
    pub fn plan(&self) -> Option<String> {
        let claims = account_claims(self.0["tokens"]["id_token"].as_str()?)?;
        claims["chatgpt_plan_type"].as_str().map(str::to_owned)
    }
}
