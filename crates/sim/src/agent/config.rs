//! How the scripted client is set up.

#[derive(Clone, Debug)]
pub struct AgentConfig {
    pub model: String,
    pub credential: Credential,
    pub attribution: Attribution,
    /// Send the `x-claude-code-request-class` family of headers.
    pub hints: bool,
    /// The window that the client believes in. By default, the model's.
    pub window: Option<u64>,
    /// Compact at the window less 33k tokens, and when the API says that the prompt is too long.
    pub auto_compact: bool,
    /// Ask for the review of tool calls, with `safeguards`.
    pub auto_mode: bool,
    /// Send a `fallback_credit_token`, which is valid in that one body.
    pub fallback_credit: bool,
    /// Enable `resumption`, and continue a reply that stops at `max_tokens` with its token.
    pub resumption: bool,
    pub stream: bool,
    pub gzip: bool,
    pub effort: String,
    /// The project's CLAUDE.md, which opens the conversation.
    pub claude_md: String,
    /// The size of the system prompt.
    pub system_tokens: usize,
}

#[derive(Clone, Debug)]
pub enum Credential {
    ApiKey(String),
    /// An OAuth token. A subscriber's main conversation uses the one-hour cache.
    Subscription(String),
}

/// The billing line that opens the system prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// As under a base URL.
    Steady,
    /// Different in every request, as through a proxy.
    Changing,
    Off,
}

impl AgentConfig {
    /// The defaults, with a subscription login.
    pub fn subscriber() -> Self {
        Self { credential: Credential::Subscription("sim-oauth-token".into()), ..Self::default() }
    }
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            model: "claude-opus-5-6".into(),
            credential: Credential::ApiKey("sim-api-key".into()),
            attribution: Attribution::Steady,
            hints: true,
            window: None,
            auto_compact: true,
            auto_mode: false,
            fallback_credit: false,
            resumption: false,
            stream: true,
            gzip: false,
            effort: "medium".into(),
            claude_md: "Run the tests before you commit.".into(),
            system_tokens: 1500,
        }
    }
}
