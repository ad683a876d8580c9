//! How the scripted Codex is set up.

#[derive(Clone, Debug)]
pub struct CodexConfig {
    pub model: String,
    pub login: CodexLogin,
    /// The window that the client believes in. By default, the model's.
    pub window: Option<u64>,
    /// Compact at 90% of the window, and before the turn after one that was too long.
    pub auto_compact: bool,
    /// The effort with which the thread begins.
    pub effort: String,
    /// The project's AGENTS.md. A change goes out with the next prompt.
    pub agents_md: String,
    /// The size of the base prompt.
    pub system_tokens: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CodexLogin {
    ApiKey(String),
    /// Its requests are compressed with zstd.
    ChatGpt {
        token: String,
        account: String,
    },
}

impl CodexConfig {
    /// The defaults, with a ChatGPT login.
    pub fn chatgpt() -> Self {
        let (token, account) = ("eyJsim.chatgpt.token".into(), "acct-sim".into());
        Self { login: CodexLogin::ChatGpt { token, account }, ..Self::default() }
    }

    /// With an API key, and with a ChatGPT login.
    pub fn both_logins() -> [Self; 2] {
        [Self::default(), Self::chatgpt()]
    }
}

impl CodexLogin {
    /// What is sent as the bearer.
    pub fn secret(&self) -> &str {
        match self {
            Self::ApiKey(secret) | Self::ChatGpt { token: secret, .. } => secret,
        }
    }

    pub fn is_chatgpt(&self) -> bool {
        matches!(self, Self::ChatGpt { .. })
    }
}

impl Default for CodexConfig {
    fn default() -> Self {
        Self {
            model: "gpt-6.3-astra".into(),
            login: CodexLogin::ApiKey("sk-proj-sim-key".into()),
            window: None,
            auto_compact: true,
            effort: "low".into(),
            agents_md: "Run the tests before you commit.".into(),
            system_tokens: 1500,
        }
    }
}
