//! Reading the items before a cut into what is carried.

use conversation::carry::dialogue::{Dialogue, Voice};
use conversation::carry::pins::without_pins;
use conversation::summary::findings;
use conversation::{History, Role};

use super::questions;
use super::statements::{Statement, json};
use super::work::Work;
use crate::api::form::Form;
use crate::api::item::{Item, ResponsesHistory};
use crate::api::kinds::{self, Lifespan};

/// What the items before a cut have stated.
#[derive(Default)]
pub struct Carried {
    pub dialogue: Dialogue,
    pub statements: Vec<Statement>,
    pub work: Work,
    /// Another agent has given this agent its task.
    pub has_task: bool,
    /// The index of the delegated task that started the history's latest turn. That item is sent
    /// again whole, while older ones are part of the dialogue.
    pub delegation: Option<usize>,
    /// The id and the index of each call that may be a question, and has no output yet.
    open_questions: Vec<(String, usize)>,
}

impl Carried {
    pub fn read(history: &History, cut: usize) -> Self {
        let starts_turn = |index: &usize| {
            history.role(*index) == Role::User
                && matches!(history.detail(*index).form, Form::Message(_) | Form::Delegation)
        };
        let latest = (0..history.message_count()).rfind(starts_turn).filter(|index| *index < cut);
        let delegation = latest.filter(|index| history.detail(*index).form == Form::Delegation);
        let mut carried = Self { delegation, ..Self::default() };
        for index in 0..cut {
            let mut whole = |kind: &str, lifespan, is_required| {
                let (kind, text) = (kind.to_owned(), json(history, index).to_owned());
                let statement = Statement { index, block: None, kind, text, lifespan, is_required };
                carried.statements.push(statement);
            };
            match history.detail(index).form {
                Form::Other => whole("item", Lifespan::Delta, true),
                Form::Goal => whole("goal", Lifespan::Snapshot, true),
                Form::AgentMessage if history.item(index).text().starts_with(NEW_TASK) => {
                    whole("task", Lifespan::Delta, !carried.has_task);
                    carried.has_task = true;
                }
                // Another agent's message may be encrypted, and then the archive has nothing of it.
                Form::AgentMessage => whole("agent message", Lifespan::Hook, false),
                Form::Delegation if delegation != Some(index) => {
                    carried.dialogue.push(index, Voice::Delegated, &history.item(index).text())
                }
                Form::Message(_) if history.role(index) == Role::Assistant => {
                    carried.add_reply(history, index)
                }
                Form::Message(_) => carried.add_message(history, index),
                Form::Call => carried.add_call(history, index),
                Form::Output => carried.add_output(history, index),
                _ => {}
            }
        }
        carried.work.follow_prompts_from(history, cut);
        carried
    }

    fn add_reply(&mut self, history: &History, index: usize) {
        let mut rest = (index..history.message_count())
            .take_while(|later| history.role(*later) == Role::Assistant);
        let calls = rest.any(|later| history.detail(later).form == Form::Call);
        let voice = if calls { Voice::Narration } else { Voice::Answer };
        if !calls {
            self.statements.retain(|statement| statement.lifespan != Lifespan::Turn);
        }
        let text = history.item(index).text();
        // `release` has put these findings into the thread, and the summary carries them itself.
        if !findings::is_standalone(&text) {
            self.work.add_reply(&text);
            self.dialogue.push(index, voice, &text);
        }
    }

    fn add_message(&mut self, history: &History, index: usize) {
        let Item { form, blocks, .. } = history.item(index);
        let is_opening = history.turns().first().is_none_or(|turn| index < turn.start);
        for (position, block) in blocks.iter().enumerate() {
            let Some(text) = block.text() else { continue };
            let lifespan = match kinds::lifespan(form, &block.kind) {
                Lifespan::Delta if text.starts_with(kinds::INTERRUPTION_OPENING) => {
                    Lifespan::Interruption
                }
                lifespan => lifespan,
            };
            match lifespan {
                // Codex closes each attached image with a block that it labels as typed text.
                Lifespan::Dialogue if text == "</image>" => {}
                Lifespan::Dialogue => {
                    self.work.add_prompt(&text);
                    self.dialogue.push(index, Voice::User, &text);
                }
                Lifespan::Interruption => self.dialogue.push_interruption(index),
                Lifespan::Unattributed => self.dialogue.push(index, Voice::Relayed, &text),
                Lifespan::Event => {}
                _ if without_pins(&text).trim().is_empty() => {}
                lifespan => self.statements.push(Statement {
                    index,
                    block: Some(position),
                    kind: block.kind.to_string(),
                    text: text.into_owned(),
                    lifespan,
                    is_required: is_opening && lifespan != Lifespan::Hook,
                }),
            }
        }
    }

    fn add_call(&mut self, history: &History, index: usize) {
        let call = json(history, index);
        self.work.add_call(call);
        if questions::may_be_question(call) {
            let call = history.item(index);
            questions::add_async(&mut self.dialogue, index, &call);
            self.open_questions.extend(call.fields.text("call_id").map(|id| (id.into(), index)));
        }
    }

    /// Only the answer to a question, or a short refusal, can be the user's, so no other is parsed.
    fn add_output(&mut self, history: &History, index: usize) {
        let raw = history.request().message_bytes(index);
        let has = |text: &str| memchr::memmem::find(raw, text.as_bytes()).is_some();
        if let Some((_, call)) =
            self.open_questions.extract_if(.., |(id, _)| has(&wire::json::quote(id))).next()
        {
            let output = history.item(index).text();
            questions::add_answers(&mut self.dialogue, index, &history.item(call), &output);
        } else if raw.len() < MAX_REJECTION_BYTES
            && has(REJECTED)
            && let Some(call) = history.call_of(index, index)
        {
            let tool = history.item(call).fields.text("name").unwrap_or_default();
            self.dialogue.push_rejection(index, &tool);
        }
    }
}

const NEW_TASK: &str = "Message Type: NEW_TASK";
/// Stands in the output of a command or a patch that the user did not approve.
const REJECTED: &str = "rejected by user";
const MAX_REJECTION_BYTES: usize = 1_500;
