//! A scripted client that behaves on the wire as Codex does.

mod config;
mod items;
mod request;
mod step;
mod transport;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

pub use config::{CodexConfig, CodexLogin};

use super::item::{METADATA, list};
use super::{dialogue, output};
use crate::agent::{loopback_client, uuid};
use crate::{ApiError, Chain};
use items::Entry;

/// One thread. A clone is the same thread in another process.
#[derive(Clone)]
pub struct CodexAgent {
    /// As `openai_base_url`: `/responses` is appended. A test may change it between steps.
    pub base_url: String,
    pub config: CodexConfig,
    /// Every error that the client met, those that it got over included.
    pub errors: Vec<ApiError>,
    /// How often the client stopped to compact without being asked.
    pub pauses: usize,
    http: reqwest::Client,
    ids: Ids,
    history: Vec<Arc<Entry>>,
    /// A prompt and what goes with it. It joins the history after a compaction that is due.
    pending: Vec<Value>,
    /// State that has changed, which goes before the next prompt.
    deltas: Vec<Value>,
    stated: Stated,
    /// Where each turn since the last compaction begins, and what had been stated before it.
    turns: Vec<(usize, Stated)>,
    /// The effort in force. The request's own field keeps `config.effort`.
    effort: String,
    turn_state: Option<String>,
    busy: bool,
    /// The context as the last reply reported it, and how many items that covered.
    measured: Option<(u64, usize)>,
    /// A compaction that must come before anything else, and whether the user asked for it.
    compaction: Option<bool>,
    retries: u32,
    last_body: Bytes,
}

/// What the history last said of AGENTS.md and of the effort.
type Stated = Option<(Arc<str>, String)>;

#[derive(Clone)]
struct Ids {
    session: String,
    thread: String,
    turn: String,
    parent: Option<String>,
    forked_from: Option<String>,
    /// Counts the client's compactions.
    window: u32,
    initialization: &'static str,
    source: &'static str,
}

impl CodexAgent {
    pub fn new(base_url: impl Into<String>, config: CodexConfig) -> Self {
        let thread = uuid();
        Self {
            base_url: base_url.into(),
            effort: config.effort.clone(),
            config,
            errors: Vec::new(),
            pauses: 0,
            http: loopback_client(),
            ids: Ids {
                session: thread.clone(),
                thread,
                turn: uuid(),
                parent: None,
                forked_from: None,
                window: 0,
                initialization: "new",
                source: "user",
            },
            history: Vec::new(),
            pending: Vec::new(),
            deltas: Vec::new(),
            stated: None,
            turns: Vec::new(),
            turn_state: None,
            busy: false,
            measured: None,
            compaction: None,
            retries: 0,
            last_body: Bytes::new(),
        }
    }

    /// Types a prompt, and sends nothing. In the middle of a turn it steers that turn.
    pub fn prompt(&mut self, prompt: &str) {
        self.submit(items::message("user", &[("user.text", prompt)]));
    }

    pub fn prompt_with_images(&mut self, prompt: &str, images: usize, bytes_each: usize) {
        let mut blocks = vec![("user.image", ""); images];
        blocks.push(("user.text", prompt));
        let mut message = items::message("user", &blocks);
        for i in 0..images {
            let image = crate::agent::tools::image(bytes_each);
            let data = image["source"]["data"].as_str().unwrap_or_default();
            let url = format!("data:image/png;base64,{data}");
            message["content"][i] = json!({"type": "input_image", "image_url": url});
        }
        self.submit(message);
    }

    /// Names a skill with `$` in the prompt just typed, so that its text follows.
    pub fn select_skill(&mut self, name: &str, instructions: &str) {
        let text = format!("<skill>\n<name>{name}</name>\n{instructions}\n</skill>");
        self.pending.push(items::message("user", &[("skills.selected_skill_instructions", &text)]));
    }

    /// Has a developer message with this label go out with the next request.
    pub fn add_state(&mut self, label: &str, text: &str) {
        self.deltas.push(items::developer(label, text));
    }

    /// As a hook's `additionalContext`.
    pub fn add_context(&mut self, context: &str) {
        self.add_state("hooks.additional_context", context);
    }

    /// An MCP server that connects late.
    pub fn add_tool(&mut self, name: &str) {
        self.deltas.push(items::tools(&[("late", &[name])]));
    }

    /// `/goal`: a message, and an output that has no call.
    pub fn set_goal(&mut self, objective: &str) {
        let tag = "codex_internal_context";
        let text =
            format!("<{tag} source=\"user_goal\">\nUser set the goal: {objective:?}\n</{tag}>");
        self.deltas.push(items::message("user", &[("user.goal", &text)]));
        self.deltas.push(json!({
            "type": "function_call_output",
            "id": output::unique("fco"),
            "name": "goal_objective",
            "namespace": "agent",
            "output": objective,
        }));
    }

    /// Has the script of an earlier call, which runs on, print more.
    pub fn add_late_output(&mut self, call_id: &str, text: &str) {
        let call = json!({"type": "custom_tool_call", "call_id": call_id});
        self.deltas.push(items::output(&call, text.into()));
    }

    /// From the next prompt on, by a `configuration_update`.
    pub fn set_effort(&mut self, effort: &str) {
        self.effort = effort.into();
    }

    /// `/model`, which keeps the history.
    pub fn switch_model(&mut self, model: &str) {
        self.config.model = model.into();
        let text = format!("<model_switch>The model is now {model}.</model_switch>");
        self.add_state("model_switch.instructions", &text);
    }

    /// Esc.
    pub fn interrupt(&mut self) {
        self.record_pending();
        let note = "<turn_aborted>The user interrupted the previous turn.</turn_aborted>";
        self.push(items::developer("generic.turn_aborted", note));
        (self.busy, self.compaction) = (false, None);
    }

    /// Goes back to just before the last prompt. Returns whether there was one.
    pub fn rewind(&mut self) -> bool {
        let Some((start, stated)) = self.turns.pop() else {
            return false;
        };
        self.history.truncate(start);
        self.pending.clear();
        self.stated = stated;
        self.measured = self.measured.map(|(tokens, _)| (tokens, start)).filter(|_| start > 0);
        (self.busy, self.compaction) = (false, None);
        true
    }

    /// Changes an old prompt, as Codex does not. `position` is a fraction of the history.
    pub fn rewrite_history(&mut self, position: f64) {
        let count = (self.history.len() as f64 * position) as usize + 1;
        if let Some(entry) =
            self.history.iter_mut().take(count).rfind(|it| it.has_label("user.text"))
        {
            let mut value = entry.value.clone();
            let (text, last) = (text_of(&value), list(&value["content"]).len() - 1);
            value["content"][last]["text"] = format!("{text} Now, edit {}.", uuid()).into();
            *entry = Entry::new(value);
        }
    }

    /// `resume`: the same thread in a new process, whose requests name the effort in force.
    pub fn resume(&self) -> Self {
        let mut resumed = Self { errors: Vec::new(), pauses: 0, busy: false, ..self.clone() };
        resumed.config.effort.clone_from(&self.effort);
        resumed.ids.initialization = "cold_resume";
        resumed
    }

    /// `fork`: the same history under a new thread id and cache key.
    pub fn fork(&self) -> Self {
        let mut fork = Self { errors: Vec::new(), pauses: 0, ..self.clone() };
        let thread = uuid();
        fork.ids = Ids {
            session: thread.clone(),
            thread,
            parent: None,
            forked_from: Some(self.ids.thread.clone()),
            initialization: "cold_fork",
            source: "user",
            window: 0,
            ..fork.ids
        };
        fork
    }

    /// `/new`: no history, and a new thread.
    pub fn clear(&mut self) {
        let new = Self::new(&self.base_url, self.config.clone());
        *self = Self { errors: std::mem::take(&mut self.errors), pauses: self.pauses, ..new };
    }

    /// A new thread in the same session, which starts with this history and is at work on `task`.
    /// The test steps it.
    pub fn subagent(&self, task: &str) -> Self {
        self.spawn(items::input_text(task))
    }

    /// The subagent that the last reply started, with its task as the API encrypted it.
    pub fn spawned(&self) -> Option<Self> {
        let call = self.history.iter().rfind(|entry| entry.value["name"] == "spawn_agent")?;
        let arguments: Value = serde_json::from_str(call.value["arguments"].as_str()?).ok()?;
        let task = &arguments["message"];
        Some(self.spawn(json!({"type": "encrypted_content", "encrypted_content": task})))
    }

    /// Whether a turn is under way.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// The root thread's id, which subagents share.
    pub fn session(&self) -> &str {
        &self.ids.session
    }

    /// A subagent's thread id.
    pub fn agent_id(&self) -> Option<&str> {
        self.ids.parent.as_ref().map(|_| self.ids.thread.as_str())
    }

    /// The context as the client measures it: the last reply's usage, and a guess at what is newer.
    pub fn context(&self) -> u64 {
        let (tokens, covered) = self.measured.unwrap_or_default();
        tokens + self.history.iter().skip(covered).map(|entry| entry.tokens()).sum::<u64>()
    }

    /// The size of the client's own history, with what is waiting to join it.
    pub fn history_tokens(&self) -> u64 {
        let mut next = self.clone();
        if !next.pending.is_empty() {
            next.record_pending();
        }
        next.history.iter().map(|entry| entry.tokens()).sum()
    }

    pub fn chain(&self) -> Chain {
        dialogue::chain(self.history.iter().filter_map(|entry| entry.parsed.as_ref()))
    }

    /// The history, item by item.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.history.iter().map(|entry| &entry.value)
    }

    fn spawn(&self, payload: Value) -> Self {
        let mut child = Self { errors: Vec::new(), pauses: 0, busy: false, ..self.clone() };
        child.pending.clear();
        // Calls that are under way in the parent end for the child.
        while let Some(last) = child.history.pop_if(|last| last.is_output()) {
            child.pending.insert(0, last.value.clone());
        }
        for mut output in std::mem::take(&mut child.pending) {
            if output["type"] == "function_call_output" {
                output["output"] = "aborted".into();
            }
            child.push(output);
        }
        child.ids = Ids {
            thread: uuid(),
            parent: Some(self.ids.thread.clone()),
            initialization: "warm_fork",
            source: "subagent",
            window: 0,
            ..child.ids
        };
        child.add_state("multi_agent.usage_hint", "You are now a newly spawned child agent.");
        child.deltas.push(items::role("You are an agent in a team of agents."));
        child.submit(items::task(child.name(), payload));
        child
    }

    fn name(&self) -> &'static str {
        if self.ids.parent.is_some() { "/root/kid" } else { "/root" }
    }

    fn submit(&mut self, prompt: Value) {
        if !self.busy {
            (self.ids.turn, self.turn_state, self.busy) = (uuid(), None, true);
        }
        self.pending.push(prompt);
    }

    /// Moves what is waiting into the history: the state that has changed, the prompt, the effort.
    fn record_pending(&mut self) {
        let mut added = Vec::new();
        let has_prompt = !self.pending.is_empty();
        if self.history.is_empty() {
            added.extend(items::head(self.config.system_tokens));
        }
        let CodexConfig { agents_md, .. } = &self.config;
        match &self.stated {
            None if has_prompt => added.extend(items::state(agents_md)),
            Some((stated, _)) if has_prompt && **stated != **agents_md => {
                added.push(items::changed_agents_md(agents_md));
            }
            _ => {}
        }
        added.append(&mut self.deltas);
        added.append(&mut self.pending);
        if has_prompt {
            let stated = self.stated.replace((agents_md.as_str().into(), self.effort.clone()));
            self.turns.push((self.history.len(), stated.clone()));
            if stated.is_none_or(|(_, effort)| effort != self.effort) {
                added.push(items::effort(&self.effort));
            }
        }
        added.into_iter().for_each(|item| self.push(item));
    }

    fn push(&mut self, mut item: Value) {
        let is_bare = ["additional_tools", "configuration_update", "compaction"];
        if !is_bare.iter().any(|kind| item["type"] == *kind) {
            item[METADATA]["turn_id"] = self.ids.turn.as_str().into();
        }
        self.history.push(Entry::new(item));
    }
}

fn text_of(message: &Value) -> String {
    list(&message["content"]).iter().filter_map(|part| part["text"].as_str()).collect()
}
