//! What a session needs in order to run the user's compaction hooks. None of this is stored.

use std::collections::{HashMap, VecDeque};

use control::swap::SessionProcess;
use conversation::ConversationId;
use conversation::carry::pins::Pins;
use serde_json::{Map, Value};

#[derive(Default)]
pub struct UserHooks {
    /// The client's environment, as the last call of the gateway's own hook reported it.
    process: Option<SessionProcess>,
    /// The key is a subagent's id, or `None` for the main conversation.
    conversations: HashMap<Option<String>, ConversationHooks>,
}

#[derive(Default)]
pub struct ConversationHooks {
    /// The fields that the client last gave to a hook in this conversation.
    input: Option<Map<String, Value>>,
    /// The outputs of the user's hooks that the model is still to get.
    outputs: VecDeque<String>,
    /// The pins as a hook has last given them to the model.
    pub stated_pins: Pins,
}

impl UserHooks {
    /// Takes what a call of the gateway's own hook reports. At a start, and after its own compaction,
    /// the client has just run the user's hooks itself, so outputs that still wait are dropped.
    pub fn note_call(&mut self, mut process: SessionProcess, is_start: bool) {
        let conversation = self.conversations.entry(process.agent.take()).or_default();
        if is_start {
            *conversation = ConversationHooks::default();
        }
        conversation.input = Some(std::mem::take(&mut process.input));
        self.process = Some(process);
    }

    /// Whether the gateway's own hook has called, so that [`process`](Self::process) gives one.
    pub fn can_run(&self, id: &ConversationId) -> bool {
        self.input(id).is_some()
    }

    /// How to start a process for this conversation.
    pub fn process(&self, id: &ConversationId) -> Option<SessionProcess> {
        let input = self.input(id)?.clone();
        Some(SessionProcess { input, agent: id.agent.clone(), ..self.process.clone()? })
    }

    pub fn of(&mut self, id: &ConversationId) -> &mut ConversationHooks {
        self.conversations.entry(id.agent.clone()).or_default()
    }

    /// A subagent from which no hook has called gets the main conversation's input.
    fn input(&self, id: &ConversationId) -> Option<&Map<String, Value>> {
        let input = |agent| self.conversations.get(agent)?.input.as_ref();
        input(&id.agent).or_else(|| input(&None))
    }
}

impl ConversationHooks {
    pub fn add_output(&mut self, text: String) {
        self.outputs.retain(|waiting| *waiting != text);
        self.outputs.push_back(text);
    }

    /// Takes as many outputs as fit in `max_chars`. A single longer output is taken whole, since the
    /// client moves it to a file by itself.
    pub fn take_outputs(&mut self, max_chars: usize) -> Option<String> {
        let mut text = self.outputs.pop_front()?;
        let length = |text: &str| text.encode_utf16().count();
        while let Some(next) =
            self.outputs.pop_front_if(|next| length(&text) + length(next) < max_chars)
        {
            text.extend(["\n\n", &next]);
        }
        Some(text)
    }
}
