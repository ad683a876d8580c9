//! A scripted client that behaves on the wire as Claude Code does.

mod config;
mod history;
mod request;
mod step;
pub(crate) mod texts;
pub(crate) mod tools;
pub(crate) mod transport;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

pub use config::{AgentConfig, Attribution, Credential};
pub use step::{Outcome, Step};

use crate::catalog::Spec;
use crate::rules::tools::tool_addition;
use crate::{ApiError, Chain};
use history::History;
use texts::text;

/// One conversation. A clone is the same session resumed by another process.
#[derive(Clone)]
pub struct Agent {
    /// Where requests go. A test may change it, and the settings, between steps.
    pub base_url: String,
    pub config: AgentConfig,
    /// Every error that the client met, those that it got over included. Its own compaction costs
    /// it one: see [`Record::clients_own_error`](crate::Record::clients_own_error).
    pub errors: Vec<ApiError>,
    /// How often the client stopped to compact without being asked.
    pub pauses: usize,
    http: reqwest::Client,
    session: String,
    agent: Option<String>,
    prompt_id: String,
    history: History,
    tools: tools::Tools,
    pending: Pending,
    busy: bool,
    /// The context as the last reply reported it, and how many messages that covered.
    measured: Option<(u64, usize)>,
    /// A compaction that must come before anything else.
    compaction: Option<request::Compaction>,
    /// The trigger of a compaction since the last reply.
    just_compacted: Option<&'static str>,
    /// The token with which the next request continues the last reply.
    resumption_token: Option<Value>,
    /// A hook has blocked the compaction that was due before the next request.
    is_compaction_blocked: bool,
    compactions: u32,
    requests: u64,
    retries: u32,
    last_body: Bytes,
}

/// What goes out with the next user message.
#[derive(Clone, Default)]
struct Pending {
    reminders: Vec<Value>,
    system: Vec<String>,
    added_tools: Vec<String>,
    effort: Option<String>,
}

impl Agent {
    pub fn new(base_url: impl Into<String>, config: AgentConfig) -> Self {
        Self::with_client(loopback_client(), base_url, config)
    }

    /// For a test that needs a proxy, or a certificate of its own.
    pub fn with_client(
        http: reqwest::Client,
        base_url: impl Into<String>,
        config: AgentConfig,
    ) -> Self {
        Self {
            base_url: base_url.into(),
            config,
            errors: Vec::new(),
            pauses: 0,
            http,
            session: uuid(),
            agent: None,
            prompt_id: uuid(),
            history: History::default(),
            tools: tools::Tools::default(),
            pending: Pending::default(),
            busy: false,
            measured: None,
            compaction: None,
            just_compacted: None,
            resumption_token: None,
            is_compaction_blocked: false,
            compactions: 0,
            requests: 0,
            retries: 0,
            last_body: Bytes::new(),
        }
    }

    /// Types a prompt, and sends nothing. After a failed or interrupted turn it joins the user
    /// message that had no answer.
    pub fn prompt(&mut self, prompt: &str) {
        self.prompt_with_images(prompt, 0, 0);
    }

    pub fn prompt_with_images(&mut self, prompt: &str, images: usize, bytes_each: usize) {
        if self.history.0.is_empty() {
            self.queue_opening();
            self.pending.effort = Some(self.config.effort.clone());
        }
        let images = std::iter::repeat_with(|| tools::image(bytes_each)).take(images);
        self.add_user([text(prompt)].into_iter().chain(images).collect(), true);
        (self.busy, self.prompt_id, self.resumption_token) = (true, uuid(), None);
    }

    /// Names a file with `@` in the next prompt, so that its text goes along.
    pub fn attach_file(&mut self, path: &str, contents: &str) {
        self.pending.reminders.extend(texts::attached_file(path, contents));
    }

    /// Has a system message follow the next user message, as a hook's context does.
    pub fn add_context(&mut self, context: &str) {
        self.pending.system.push(context.into());
    }

    /// An MCP server that connects late: its tool is added by the next system message.
    pub fn add_tool(&mut self, name: &str) {
        self.tools.deferred.insert(name.into());
        self.pending.added_tools.push(name.into());
        self.add_context(&format!(
            "The following tools just became available and are ready to use:\n{name}"
        ));
    }

    /// Asks `tools` first for the content of each result, given the tool's name and input.
    pub fn set_tools(
        &mut self,
        tools: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static,
    ) {
        self.tools.custom = Some(Arc::new(tools));
    }

    /// `/effort`.
    pub fn set_effort(&mut self, effort: &str) {
        self.config.effort = effort.into();
        self.pending.effort = Some(effort.into());
        self.pending.reminders.extend(texts::command("effort", effort, "Set the effort"));
    }

    /// `/model`, which drops all earlier thinking.
    pub fn switch_model(&mut self, model: &str) {
        self.config.model = model.into();
        self.history.strip_thinking();
        if !self.has_system_messages() {
            self.history.fold_system_messages();
        }
        self.pending.reminders.extend(texts::command("model", model, "Set the model"));
        self.add_context(&format!("The model is now {model}."));
    }

    /// Goes back to just before the last prompt. Returns whether there was one.
    pub fn rewind(&mut self) -> bool {
        let rewound = self.history.rewind();
        if rewound {
            (self.busy, self.measured, self.compaction) = (false, None, None);
        }
        rewound
    }

    /// Changes an old user message, as no known client does, and drops the thinking that was bound
    /// to it. `position` is a fraction of the history.
    pub fn rewrite_history(&mut self, position: f64) {
        self.history.strip_thinking();
        self.history.append_at(position, text(format!("Now, edit {}.", uuid())));
    }

    /// `--fork-session`: the same history under a new session id.
    pub fn fork(&self) -> Self {
        Self { session: uuid(), errors: Vec::new(), pauses: 0, ..self.clone() }
    }

    /// `/clear`: no history, and a new session id.
    pub fn clear(&mut self) {
        *self = Self { errors: self.errors.clone(), pauses: self.pauses, ..self.blank() };
    }

    /// A new conversation in the same session, with an agent id. The test steps it.
    pub fn subagent(&self) -> Self {
        let agent = Some(format!("a{:016x}", fastrand::u64(..)));
        Self { session: self.session.clone(), agent, ..self.blank() }
    }

    /// Whether a turn is under way.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// `None` for a main conversation.
    pub fn agent_id(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The context as the client measures it: the last reply's usage, and a guess at what is newer.
    pub fn context(&self) -> u64 {
        let (tokens, covered) = self.measured.unwrap_or_default();
        tokens + self.history.tokens_from(covered)
    }

    /// The size of the client's own transcript.
    pub fn history_tokens(&self) -> u64 {
        self.history.tokens_from(0)
    }

    pub fn chain(&self) -> Chain {
        self.history.chain()
    }

    fn blank(&self) -> Self {
        let blank = Self::with_client(self.http.clone(), &self.base_url, self.config.clone());
        Self { tools: self.tools.fresh(), ..blank }
    }

    fn has_system_messages(&self) -> bool {
        Spec::find(&self.config.model).is_some_and(Spec::has_system_messages)
    }

    fn queue_opening(&mut self) {
        self.pending.reminders.insert(0, texts::project_instructions(&self.config.claude_md));
        self.pending.system.insert(0, texts::ENVIRONMENT.into());
    }

    /// Reminders go before a prompt, and after tool results.
    fn add_user(&mut self, blocks: Vec<Value>, is_prompt: bool) {
        let Pending { mut reminders, mut system, added_tools, mut effort } =
            std::mem::take(&mut self.pending);
        if !self.has_system_messages() {
            reminders.extend(system.drain(..).map(|said| texts::reminder(&said)));
            effort = None;
        }
        let ordered = if is_prompt { [reminders, blocks] } else { [blocks, reminders] };
        self.history.add_user(ordered.concat(), is_prompt);
        if !system.is_empty() || effort.is_some() {
            let said = (!system.is_empty()).then(|| text(system.join("\n\n")));
            let additions = added_tools.iter().map(|name| tool_addition(name));
            self.history.push_system(said.into_iter().chain(additions).collect(), effort);
        }
    }
}

/// It takes neither a proxy nor trust roots from the computer.
pub(crate) fn loopback_client() -> reqwest::Client {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
    http.expect("a client with no outside settings")
}

pub(crate) fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
