//! Either scripted client, and where the two differ.

use bytes::Bytes;
use control::hook::{self, ClientFacts, HookEvent};
use fastrand::Rng;
use serde_json::Value;
use sim::{
    Agent, AgentConfig, Attribution, Chain, CodexAgent, CodexConfig, CodexLogin, Credential,
    Scripted, Step,
};
use testkit::World;

use crate::promises::{PROJECT_RULE, RULE, SECRET};

pub const CLAUDE_MODELS: [&str; 3] = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-sonnet-4-6"];
pub const CODEX_MODELS: [&str; 2] = ["gpt-6.3-astra", "gpt-6.2-sol"];
pub const FINDINGS: &str = "<pauseless-findings>";
/// Enough for the cache of each model.
pub const SYSTEM_TOKENS: usize = 1_000;

#[derive(Clone)]
pub enum Client {
    Claude(Box<Agent>),
    Codex(Box<CodexAgent>),
}

/// What the clients of one run have in common.
pub struct Setup {
    /// The base URL of the gateway, or of the simulator itself.
    pub url: String,
    pub window: u64,
    pub auto_compact: bool,
}

macro_rules! either {
    ($client:expr, $agent:ident => $action:expr) => {
        match $client {
            Client::Claude($agent) => $action,
            Client::Codex($agent) => $action,
        }
    };
}

impl Client {
    pub fn claude(setup: &Setup, rng: &mut Rng) -> Self {
        let secret = format!("{SECRET}-{}", rng.u32(..));
        let kind = if rng.bool() { Credential::Subscription } else { Credential::ApiKey };
        Self::Claude(Box::new(Agent::new(
            &setup.url,
            AgentConfig {
                credential: kind(secret),
                hints: rng.bool(),
                gzip: rng.u8(..20) == 0,
                stream: rng.u8(..5) > 0,
                attribution: rng.choice([Attribution::Steady, Attribution::Changing]).unwrap(),
                auto_mode: rng.bool(),
                window: Some(setup.window),
                auto_compact: setup.auto_compact,
                claude_md: PROJECT_RULE.into(),
                system_tokens: SYSTEM_TOKENS,
                ..AgentConfig::default()
            },
        )))
    }

    pub fn codex(setup: &Setup, rng: &mut Rng) -> Self {
        let (secret, account) = (format!("{SECRET}-{}", rng.u32(..)), rng.u32(..).to_string());
        let login = match rng.bool() {
            true => CodexLogin::ChatGpt { token: format!("eyJ{secret}"), account },
            false => CodexLogin::ApiKey(format!("sk-proj-{secret}")),
        };
        Self::Codex(Box::new(CodexAgent::new(
            format!("{}/v1", setup.url),
            CodexConfig {
                login,
                window: Some(setup.window),
                auto_compact: setup.auto_compact,
                agents_md: PROJECT_RULE.into(),
                system_tokens: SYSTEM_TOKENS,
                ..CodexConfig::default()
            },
        )))
    }

    pub fn is_codex(&self) -> bool {
        matches!(self, Self::Codex(_))
    }

    /// Calls the gateway as the client's hook does.
    pub fn hook(&self, world: &World, event: HookEvent) -> hook::HookResponse {
        let client = ClientFacts { pid: Some(std::process::id()), ..ClientFacts::default() };
        let client_id = if self.is_codex() { "codex" } else { "claude" };
        let call = hook::Call::new(client_id, self.session().into(), event, client);
        world.home.client().post("/hook", &call).unwrap()
    }

    pub fn secret(&self) -> &str {
        match self {
            Self::Claude(agent) => match &agent.config.credential {
                Credential::ApiKey(secret) | Credential::Subscription(secret) => secret,
            },
            Self::Codex(agent) => agent.config.login.secret(),
        }
    }

    pub fn is_on_chatgpt(&self) -> bool {
        matches!(self, Self::Codex(agent) if agent.config.login.is_chatgpt())
    }

    /// The only path at which its credential may arrive.
    pub fn upstream_path(&self) -> &'static str {
        match self {
            Self::Claude(_) => "/v1/messages",
            _ if self.is_on_chatgpt() => "/backend-api/codex/responses",
            Self::Codex(_) => "/v1/responses",
        }
    }

    /// In its bodies, all fields but the model follow the history, from this mark on.
    pub fn mark_after_history(&self) -> &'static str {
        if self.is_codex() { r#"],"tool_choice":"# } else { r#"],"system":["# }
    }

    /// A body without what is bound to the history before it, and without our message of findings.
    pub fn own_messages(&self, body: &[u8]) -> Value {
        let mut body: Value = serde_json::from_slice(body).unwrap();
        let messages = body[if self.is_codex() { "input" } else { "messages" }].as_array_mut();
        messages.unwrap().retain(|message| {
            let text = message["content"].as_str().or(message["content"][0]["text"].as_str());
            !text.is_some_and(|text| text.starts_with(FINDINGS))
        });
        if self.is_codex() {
            let items = body["input"].as_array_mut().unwrap();
            items.retain(|item| item["type"] != "reasoning");
            items.iter_mut().for_each(|item| _ = item.as_object_mut().unwrap().remove("id"));
            return body;
        }
        for message in body["messages"].as_array_mut().unwrap() {
            if let Some(blocks) = message["content"].as_array_mut() {
                blocks.retain(|block| block["type"] != "thinking");
            }
        }
        body
    }

    pub fn fork(&self) -> Self {
        match self {
            Self::Claude(agent) => Self::Claude(agent.fork().into()),
            Self::Codex(agent) => Self::Codex(agent.fork().into()),
        }
    }

    /// One that is at work on `task`.
    pub fn subagent(&self, task: &str) -> Self {
        let task = format!("Now, {RULE}: {task}");
        match self {
            Self::Claude(agent) => {
                let mut subagent = agent.subagent();
                subagent.prompt(&task);
                Self::Claude(subagent.into())
            }
            Self::Codex(agent) => Self::Codex(agent.subagent(&task).into()),
        }
    }

    pub fn switch_model(&mut self, rng: &mut Rng) {
        match self {
            Self::Claude(agent) => agent.switch_model(rng.choice(CLAUDE_MODELS).unwrap()),
            Self::Codex(agent) => agent.switch_model(rng.choice(CODEX_MODELS).unwrap()),
        }
    }

    /// Has a text go with the first prompt that no summary can stand for.
    pub fn open_with(&mut self, text: &str) {
        match self {
            Self::Claude(agent) => agent.attach_file("/project/spec.md", text),
            Self::Codex(agent) => agent.config.agents_md += text,
        }
    }

    /// One of the changes that the client tells the model of.
    pub fn change_state(&mut self, rng: &mut Rng) {
        let Self::Codex(agent) = self else {
            return either!(self, it => it.add_context("Plan mode has changed."));
        };
        match rng.u8(..6) {
            0 => agent.add_context("A hook has run."),
            1 => agent.add_state("collaboration_mode.instructions", "Plan mode has changed."),
            2 => agent.set_effort(rng.choice(["low", "medium", "high"]).unwrap()),
            3 => agent.set_goal(&format!("Reach goal {}.", rng.u8(..))),
            4 => agent.add_tool(&format!("late_{}", rng.u8(..))),
            _ => agent.config.agents_md = format!("{PROJECT_RULE} Revision {}.", rng.u8(..)),
        }
    }

    pub fn prompt_with_images(&mut self, prompt: &str, images: usize) {
        either!(self, it => it.prompt_with_images(prompt, images, 200));
    }

    pub async fn aside(&mut self, question: &str) {
        either!(self, it => it.aside(question).await);
    }

    pub fn rewind(&mut self) {
        either!(self, it => it.rewind());
    }

    pub fn rewrite_history(&mut self, position: f64) {
        either!(self, it => it.rewrite_history(position));
    }

    pub fn session(&self) -> &str {
        either!(self, it => it.session())
    }

    pub fn agent_id(&self) -> Option<&str> {
        either!(self, it => it.agent_id())
    }

    pub fn history_tokens(&self) -> u64 {
        either!(self, it => it.history_tokens())
    }

    pub fn chain(&self) -> Chain {
        either!(self, it => it.chain())
    }

    pub fn last_body(&self) -> &Bytes {
        either!(self, it => it.last_body())
    }
}

impl Scripted for Client {
    fn prompt(&mut self, prompt: &str) {
        self.prompt_with_images(prompt, 0);
    }

    fn is_busy(&self) -> bool {
        either!(self, it => it.is_busy())
    }

    async fn step(&mut self) -> Step {
        either!(self, it => it.step().await)
    }
}
