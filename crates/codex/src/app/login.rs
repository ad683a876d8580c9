//! The key or the login that Codex has stored in `auth.json`.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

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

    /// That id, or else the key.
    pub fn signer(&self) -> Option<&str> {
        self.account().or(self.0["OPENAI_API_KEY"].as_str())
    }

    /// The login's plan, such as `plus`.
    pub fn plan(&self) -> Option<String> {
        let claims = self.0["tokens"]["id_token"].as_str()?.split('.').nth(1)?;
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        claims["https://api.openai.com/auth"]["chatgpt_plan_type"].as_str().map(str::to_owned)
    }
}
