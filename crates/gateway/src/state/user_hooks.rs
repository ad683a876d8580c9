//! What a session needs in order to run the user's compaction hooks. It stays in memory.

use std::collections::{HashMap, VecDeque};

use control::swap::{HookOutcome, SessionProcess};
use conversation::ConversationId;
use serde_json::{Map, Value};

#[derive(Default)]
pub struct UserHooks {
    /// From the last call of our own hook.
    process: Option<SessionProcess>,
    /// By subagent.
    conversations: HashMap<Option<String>, ConversationHooks>,
}

#[derive(Default)]
pub struct ConversationHooks {
    input: Option<Map<String, Value>>,
    /// What the hooks before a summary have given, since the last swap. It is empty while they run.
    pub before: Option<HookOutcome>,
    /// What the model is still to get.
    outputs: VecDeque<String>,
}

impl UserHooks {
    /// At a start, and after its own compaction, the client has just run the user's hooks itself.
    pub fn note_call(&mut self, mut process: SessionProcess, is_start: bool) {
        let conversation = self.conversations.entry(process.agent.take()).or_default();
        if is_start {
            *conversation = ConversationHooks::default();
        }
        conversation.input = Some(std::mem::take(&mut process.input));
        self.process = Some(process);
    }

    /// How to start a process for this conversation. `None` before our own hook has called.
    pub fn process(&self, id: &ConversationId) -> Option<SessionProcess> {
        let input = |agent| self.conversations.get(agent)?.input.clone();
        let mut input = input(&id.agent).or_else(|| input(&None))?;
        input.extend(id.agent.clone().map(|agent| ("agent_id".to_owned(), agent.into())));
        Some(SessionProcess { input, agent: id.agent.clone(), ..self.process.clone()? })
    }

    pub fn of(&mut self, id: &ConversationId) -> &mut ConversationHooks {
        self.conversations.entry(id.agent.clone()).or_default()
    }
}

impl ConversationHooks {
    pub fn add_output(&mut self, text: String) {
        self.outputs.retain(|waiting| *waiting != text);
        self.outputs.push_back(text);
    }

    /// As many outputs as the client takes from one hook. It moves a longer one to a file by itself.
    pub fn take_outputs(&mut self) -> Option<String> {
        let mut text = self.outputs.pop_front()?;
        let length = |text: &str| text.encode_utf16().count();
        while let Some(next) =
            self.outputs.pop_front_if(|next| length(&text) + length(next) < MAX_OUTPUT_CHARS)
        {
            text.extend(["\n\n", &next]);
        }
        Some(text)
    }
}

const MAX_OUTPUT_CHARS: usize = 9_900;
