//! Reading a history into what is carried. This is where a text's place decides whose it is.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use conversation::History;
use conversation::view::Carry;
use serde::Deserialize;
use wire::json::{self, Object};

use super::boilerplate::without_our_pins;
use super::dialogue::{self, Voice};
use super::notes::{self, Channel, Note};
use super::topic::{self, Topic};
use super::work::Work;
use super::{Carried, CarriedText, Outline, keep_last};
use crate::api::MessagesHistory;
use crate::api::files::SessionFiles;
use crate::api::message::{Block, Message, Role};
use crate::api::phrases::{self, REMINDER_CLOSE, REMINDER_OPEN, opens_with, tagged};

impl Carried {
    /// The state at the end of the history, so that nothing is restated which has ended since the cut.
    pub(super) fn gather(history: &History, carry: &Carry) -> Self {
        Self::read(history, carry.seal_key, SessionFiles::read(carry.workspace.as_ref()).as_ref())
    }

    pub(super) fn read(
        history: &History,
        seal_key: Option<[u8; 32]>,
        workspace: Option<&SessionFiles>,
    ) -> Self {
        let count = history.message_count();
        let mut reader = Reader {
            opening: history.turns().first().map_or(count, |turn| turn.start),
            appends_reminders: !history.has_system_messages(),
            seal_key,
            ..Reader::default()
        };
        for index in 0..count {
            reader.index = index;
            match (&history.detail(index).outline, history.role(index)) {
                (Outline::Reply { calls, prose }, _) => {
                    let json = history.request().message_bytes(index);
                    let voice = if calls.is_empty() { Voice::Answer } else { Voice::Narration };
                    let prose =
                        prose.iter().filter_map(|text| str::from_utf8(&json[text.clone()]).ok());
                    reader.say(voice, &prose.filter_map(json::text).collect::<Vec<_>>().join("\n"));
                    let calls = calls
                        .iter()
                        .map(|call| (&*call.id, (&*call.tool, &json[call.input.clone()])));
                    reader.calls.extend(calls);
                }
                (Outline::PlainResults(ids), _)
                    if !ids.iter().any(|id| reader.reads_output(id)) =>
                {
                    ids.iter().for_each(|id| _ = reader.succeeded(id, ""));
                }
                (_, Role::System) => reader.system(&history.message(index)),
                _ => reader.user(&history.message(index)),
            }
        }
        let mut found = reader.found;
        keep_last(&mut found.skills, |item| &item.about);
        keep_last(&mut found.tool_changes, |item| &item.about);
        keep_last(&mut found.loaded_tools, |item| &item.text);
        found.loaded_tools.retain(|tool| history.offers_tool(&tool.text));
        found.tool_changes.retain(|change| {
            !change.text.contains("\"tool_reference\"") || history.offers_tool(&change.about)
        });
        found.notes.refresh(workspace);
        if let Some(typed) = workspace.and_then(|now| now.typed_mid_turn.as_ref()) {
            found.dialogue.verify(typed);
        }
        found
    }
}

/// The first thing that the user typed in a message.
pub fn typed_text(message: &Message) -> Option<String> {
    let mut reader = Reader::default();
    reader.user(message);
    reader.found.dialogue.first_typed()
}

#[derive(Default)]
struct Reader<'a> {
    found: Carried,
    index: usize,
    /// How many messages stand before the first reply.
    opening: usize,
    /// The client puts reminders into tool results, as it does for models without system messages.
    appends_reminders: bool,
    /// The history opens with a summary of the client's.
    is_continued: bool,
    seal_key: Option<[u8; 32]>,
    /// The name and input of each tool call that has no result yet.
    calls: HashMap<&'a str, (&'a str, &'a [u8])>,
    /// The skills and slash commands whose text is still to come in this turn.
    launched: VecDeque<String>,
    /// The last block named a local command, so the next may be its output.
    follows_local_command: bool,
}

impl Reader<'_> {
    fn system(&mut self, message: &Message) {
        if let Some(config) = message.fields.get("output_config") {
            self.found.output_config = Some(config.to_owned());
        }
        let lasts = message.fields.text("clear_at").is_none_or(|when| when == "never");
        for block in &message.blocks {
            if let Some(text) = block.text() {
                let text = without_our_pins(&text);
                let text = self.without_dialogue(&text);
                let mut channel = Channel::System;
                for (position, (topic, text)) in topic::split(&text).into_iter().enumerate() {
                    match mid_turn(text) {
                        Some(words) if position == 0 => self.say(Voice::ClaimedMidTurn, words),
                        _ if lasts || topic == Topic::Notification => {
                            self.note(topic, text, channel)
                        }
                        _ => {}
                    }
                    if topic.quotes_others() {
                        channel = Channel::AfterQuotation;
                    }
                }
            } else if matches!(&*block.kind, "tool_addition" | "tool_removal") {
                let json = block.fields.clone().without("cache_control").to_string();
                let name = tool_name(&block.fields).unwrap_or_else(|| json.clone());
                self.found.tool_changes.push(self.item(&json, name));
            }
        }
    }

    fn user(&mut self, message: &Message) {
        for (position, block) in message.blocks.iter().enumerate() {
            if block.kind == "tool_result" {
                let skill = self.result(block);
                self.launched.extend(skill);
            } else if let Some(text) = block.text() {
                self.text(text.trim(), position + 1 == message.blocks.len());
            }
        }
        self.launched.clear();
        self.follows_local_command = false;
    }

    /// One text block of a user message.
    fn text(&mut self, text: &str, is_last: bool) {
        let follows_local_command = std::mem::take(&mut self.follows_local_command);
        // A reminder ends at the last closing tag, since the file in it may hold one too.
        let reminder =
            text.strip_prefix(REMINDER_OPEN).and_then(|inner| inner.rsplit_once(REMINDER_CLOSE));
        // A skill's text is told by its place, since its file can open with any words.
        if !self.launched.is_empty() {
            match reminder {
                Some((reminder, "")) => self.reminder(reminder.trim(), Channel::ToolResult),
                _ => self.skill(text),
            }
        } else if let Some((reminder, typed)) = reminder {
            self.reminder(reminder.trim(), Channel::Reminder);
            self.say(Voice::User, typed);
        } else if text.starts_with(phrases::CONTINUED) {
            self.is_continued |= self.index < self.opening;
            self.recover_dialogue(text);
        } else if text.starts_with(phrases::MOVED) {
            self.found.work.forget_jobs();
        } else if let Some(words) = mid_turn(text) {
            self.say(Voice::User, words);
        } else if text.starts_with(phrases::LOCAL_COMMAND) {
            self.follows_local_command = true;
        } else if text.starts_with(phrases::PROMPT_COMMAND) {
            let part = |tag| tagged(text, tag).first().copied().unwrap_or_default();
            let (name, args) = (part(phrases::COMMAND_NAME), part(phrases::COMMAND_ARGS));
            self.say(Voice::User, &format!("{name} {args}"));
            self.launched.push_back(name.trim_start_matches('/').to_owned());
        } else if text.starts_with(phrases::SKILL) {
            self.skill(text);
        } else if opens_with(text, &phrases::BARE_REMINDERS) {
            self.reminder(text, Channel::Reminder);
        } else if text.starts_with(phrases::INTERRUPTED) {
            self.found.dialogue.push_interruption(self.index);
        } else if opens_with(text, phrases::NOT_TYPED)
            || opens_with(text, &phrases::MEDIA_PLACEHOLDERS)
        {
        } else if !follows_local_command {
            self.say(Voice::User, text);
        } else if is_last {
            self.say(Voice::Relayed, text);
        }
    }

    fn skill(&mut self, text: &str) {
        let folder = || Some(text.lines().next()?.rsplit('/').next()?.to_owned());
        let name = self.launched.pop_front().or_else(folder).unwrap_or_default();
        let first_line = text.lines().next().unwrap_or_default();
        if !(text.starts_with("Skill /") && first_line.contains(phrases::SKILL_STUB)) {
            self.found.skills.push(self.item(text, name));
        }
    }

    /// Returns the name of the skill that this result launched.
    fn result(&mut self, block: &Block) -> Option<String> {
        let mut text = String::new();
        for inner in block.results() {
            if inner.kind == "tool_reference" {
                let tool = inner.fields.text("tool_name").unwrap_or_default();
                self.found.loaded_tools.push(self.item(&tool, ()));
            }
            if inner.kind == "text" {
                text.extend(wire::json::text_pieces(inner.fields.get("text").unwrap_or_default()));
            }
        }
        // The client appends its reminders. One that has output after it is part of the output.
        let (mut output, mut reminders) = (text.trim(), Vec::new());
        while self.appends_reminders
            && let Some(inner) = output.strip_suffix(REMINDER_CLOSE)
            && let Some((before, reminder)) = inner.rsplit_once(REMINDER_OPEN)
        {
            reminders.push(reminder.trim());
            output = before.trim_end();
        }
        let id = block.fields.text("tool_use_id").unwrap_or_default();
        let skill = if block.is_error() {
            self.failed(&id, output);
            None
        } else {
            self.succeeded(&id, output)
        };
        reminders.into_iter().rev().for_each(|text| self.reminder(text, Channel::ToolResult));
        skill
    }

    fn reads_output(&self, id: &str) -> bool {
        self.calls.get(id).is_some_and(|(tool, _)| {
            matches!(*tool, "Skill" | "AskUserQuestion") || Work::reads_output(tool)
        })
    }

    fn failed(&mut self, id: &str, output: &str) {
        let Some((tool, _)) = self.calls.remove(id) else { return };
        if output.starts_with(phrases::INTERRUPTED) {
            self.found.dialogue.push_interruption(self.index);
        } else if let Some(refusal) = output.strip_prefix(phrases::REFUSED_CALL) {
            self.found.dialogue.push_rejection(self.index, tool);
            if let Some((_, reason)) = refusal.split_once(phrases::REFUSAL_REASON) {
                let reason = format!("(turning down a call of {tool}) {}", reason.trim());
                self.say(Voice::Relayed, &reason);
            }
        }
    }

    /// `output` is given only where it is [read](Self::reads_output). Returns the name of the
    /// skill that the call launched.
    fn succeeded(&mut self, id: &str, output: &str) -> Option<String> {
        let (tool, input) = self.calls.remove(id)?;
        match tool {
            "Skill" if output.starts_with(phrases::SKILL_LAUNCHED) => {
                let input = str::from_utf8(input).ok().and_then(Object::parse);
                return Some(
                    input.and_then(|input| input.text("skill")).unwrap_or_default().into(),
                );
            }
            "AskUserQuestion" => self.answers(input, output),
            "ExitPlanMode" => {
                self.found.notes.end(&topic::PLAN_MODE, Channel::System);
                self.found.notes.end(&[notes::PLAN], Channel::System);
            }
            _ => {}
        }
        self.found.work.call(self.index, tool, input, output);
        None
    }

    /// The result repeats the model's questions between the user's answers. They are found by the
    /// call's own text, so that a question cannot pass for an answer.
    fn answers(&mut self, input: &[u8], output: &str) {
        let Questions { questions } = serde_json::from_slice(input).unwrap_or_default();
        let mut marks: Vec<_> = (questions.iter())
            .filter_map(|asked| {
                let mark = format!("\"{}\"=\"", asked.question);
                output.find(&mark).map(|start| (start, start + mark.len(), asked))
            })
            .collect();
        marks.sort_by_key(|(start, ..)| *start);
        if marks.is_empty() || marks.windows(2).any(|pair| pair[1].0 < pair[0].1) {
            return self.say(Voice::Relayed, output);
        }
        let last_end = output.rfind(phrases::ANSWERS_END).unwrap_or(output.len());
        let ends = marks.iter().skip(1).map(|(start, ..)| *start).chain([last_end]);
        for ((_, start, asked), end) in marks.iter().zip(ends) {
            let mut question = asked.question.clone();
            let mut answer = output.get(*start..end).unwrap_or_default().to_owned();
            for Choice { label, description, preview } in &asked.options {
                question += &format!("\n- {label}: {description}");
                if !preview.is_empty() {
                    answer = answer.replace(preview, "[…]");
                }
            }
            let answer = answer.trim_end_matches([',', ' ']);
            self.say(Voice::Answer, &question);
            self.say(Voice::User, answer.strip_suffix('"').unwrap_or(answer));
        }
    }

    fn reminder(&mut self, text: &str, channel: Channel) {
        let text = &*without_our_pins(text);
        match mid_turn(text) {
            Some(words) => self.say(Voice::ClaimedMidTurn, words),
            None if channel == Channel::Reminder && text.starts_with(phrases::SESSION_HOOK) => {
                let text = self.without_dialogue(text);
                self.note(Topic::Hook, &text, channel);
            }
            None => self.note(Topic::of(text), text, channel),
        }
    }

    fn note(&mut self, topic: Topic, text: &str, channel: Channel) {
        let (index, Carried { notes, work, .. }) = (self.index, &mut self.found);
        let in_result = channel == Channel::ToolResult;
        let starts_planning = topic == Topic::Setting(topic::PLAN_MODE[0]);
        work.has_planned |= starts_planning || topic == Topic::Plan;
        work.is_drafting |= starts_planning;
        let is_kept = match topic {
            _ if text.is_empty() => false,
            Topic::Passing | Topic::Data => false,
            // The client never puts these into a result.
            Topic::Instructions | Topic::ChangedInstructions | Topic::Memory | Topic::Context => {
                !in_result
            }
            Topic::Unknown => !in_result,
            // An end that could not take effect is shown beside what it claims to end.
            Topic::Ends(keys) => !notes.end(keys, channel),
            Topic::Notification => {
                work.notification(text);
                false
            }
            Topic::Job => {
                work.restated_job(index, text);
                false
            }
            Topic::Attachment => {
                work.attachment(text);
                false
            }
            Topic::Skills if !in_result => {
                for skill in text.split(phrases::RESTATED_SKILL).skip(1) {
                    let (name, text) = skill.split_once('\n').unwrap_or((skill, ""));
                    self.found.skills.push(self.item(text.trim(), name.to_owned()));
                }
                false
            }
            _ => true,
        };
        if is_kept {
            let is_opening = index < self.opening;
            self.found.notes.push(Note {
                index,
                is_opening,
                channel,
                topic,
                text: text.to_owned(),
            });
        }
    }

    /// After a summary that the model wrote for the client, our own hook brings the dialogue.
    fn without_dialogue<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        if text.contains(phrases::SESSION_HOOK) && self.recover_dialogue(text) {
            dialogue::without_dialogue(text).into()
        } else {
            text.into()
        }
    }

    /// Returns whether `text` held the dialogue from before the client's own compaction.
    fn recover_dialogue(&mut self, text: &str) -> bool {
        self.is_continued
            && self.seal_key.is_some_and(|key| self.found.dialogue.recover(text, &key))
    }

    fn say(&mut self, voice: Voice, text: &str) {
        self.found.dialogue.push(self.index, voice, text);
    }

    fn item<T>(&self, text: &str, about: T) -> CarriedText<T> {
        CarriedText { index: self.index, text: text.to_owned(), about }
    }
}

#[derive(Default, Deserialize)]
struct Questions {
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    label: String,
    description: String,
    preview: String,
}

/// The words of a text that presents itself as a mid-turn message.
fn mid_turn(text: &str) -> Option<&str> {
    let words = text.strip_prefix(phrases::MID_TURN)?;
    Some(words.rsplit_once(phrases::MID_TURN_END).map_or(words, |(words, _)| words))
}

fn tool_name(change: &Object) -> Option<String> {
    let tool = change.object("tool").unwrap_or_else(|| change.clone());
    let tool = tool.object("definition").unwrap_or(tool);
    Some(tool.text("name").or_else(|| tool.text("tool_name"))?.into_owned())
}
