//! Finding the live state in a history.

use std::collections::{HashMap, VecDeque};

use conversation::History;
use serde_json::Value;
use wire::json::Object;

use super::{Carried, Item, Lifetime, Origin, Outline, RELAYED, Task, keep_last};
use crate::api::MessagesHistory;
use crate::api::message::{Block, Message, Role};
use crate::api::phrases::{self, opens_with, split_reminders, tagged};

impl Carried {
    /// The state after the first `count` messages.
    pub fn gather(history: &History, count: usize) -> Self {
        let opening = history.turns().first().map_or(count, |turn| turn.start);
        let mut reader = Reader {
            opening,
            appends_reminders: !history.has_system_messages(),
            ..Reader::default()
        };
        for index in 0..count {
            reader.index = index;
            match (&history.detail(index).outline, history.role(index)) {
                (Outline::Calls(calls), _) => {
                    let json = history.request().message_bytes(index);
                    let calls =
                        calls.iter().map(|it| (&*it.id, (&*it.tool, &json[it.input.clone()])));
                    reader.calls.extend(calls);
                }
                (Outline::PlainResults(ids), _)
                    if !ids.iter().any(|id| reader.needs_output(id)) =>
                {
                    ids.iter().for_each(|id| _ = reader.succeeded(id, ""));
                }
                (_, Role::System) => reader.system(&history.message(index)),
                _ => reader.user(&history.message(index)),
            }
        }
        let mut found = reader.found;
        keep_last(&mut found.words, |item| &item.text);
        keep_last(&mut found.reminders, |item| &item.text);
        keep_last(&mut found.system_texts, |item| &item.text);
        keep_last(&mut found.skills, |item| &item.about);
        keep_last(&mut found.tool_changes, |item| &item.about);
        keep_last(&mut found.loaded_tools, |item| &item.text);
        found.loaded_tools.retain(|tool| history.offers_tool(&tool.text));
        found.tool_changes.retain(|change| {
            !change.text.contains("\"tool_reference\"") || history.offers_tool(&change.about)
        });
        found
    }
}

/// The first thing that the user typed in a message.
pub fn typed_text(message: &Message) -> Option<String> {
    let mut reader = Reader::default();
    reader.user(message);
    reader.found.words.into_iter().next().map(|item| item.text)
}

#[derive(Default)]
struct Reader<'a> {
    found: Carried,
    index: usize,
    /// How many messages stand before the first reply.
    opening: usize,
    /// The client puts reminders into tool results, as it does for models without system messages.
    appends_reminders: bool,
    /// The name and input of each tool call that has no result yet.
    calls: HashMap<&'a str, (&'a str, &'a [u8])>,
}

impl Reader<'_> {
    fn system(&mut self, message: &Message) {
        if let Some(config) = message.fields.get("output_config") {
            self.found.output_config = Some(config.to_owned());
        }
        for block in &message.blocks {
            if let Some(text) = block.text() {
                let lasts = message.fields.text("clear_at").is_none_or(|when| when == "never");
                let note = self.note(text.trim(), Origin::Typed).filter(|_| lasts);
                self.found.system_texts.extend(note);
            } else if matches!(&*block.kind, "tool_addition" | "tool_removal") {
                let json = block.fields.clone().without("cache_control").to_string();
                let name = tool_name(&block.fields).unwrap_or_else(|| json.clone());
                self.found.tool_changes.push(self.item(&json, name));
            }
        }
    }

    fn user(&mut self, message: &Message) {
        // The skills and slash commands whose text is still to come in this message.
        let mut launched = VecDeque::new();
        let mut local_command = false;
        for block in &message.blocks {
            if block.kind == "tool_result" {
                launched.extend(self.result(block));
            }
            let Some(text) = block.text() else { continue };
            let text = text.trim();
            let only_reminders = split_reminders(text).all(|(reminder, _)| reminder);
            if text.starts_with(phrases::CONTINUED) {
                self.earlier_words(text);
            } else if only_reminders || text.starts_with(phrases::MID_TURN) {
                split_reminders(text).for_each(|(_, part)| self.reminder(part, Origin::Typed));
            } else if text.starts_with(phrases::LOCAL_COMMAND) {
                local_command = text.starts_with(phrases::LOCAL_COMMAND_CAVEAT);
                launched.clear();
            } else if text.starts_with("Skill /") && text.contains(phrases::SKILL_STUB) {
                launched.pop_front();
            } else if opens_with(text, &phrases::NOT_TYPED)
                || opens_with(text, &phrases::MEDIA_PLACEHOLDERS)
            {
            } else if text.starts_with("<command-") {
                let part = |tag| tagged(text, tag).first().copied().unwrap_or_default();
                let (name, args) = (part(phrases::COMMAND_NAME), part(phrases::COMMAND_ARGS));
                if !std::mem::take(&mut local_command) {
                    self.said(&format!("{name} {args}"), Origin::Typed);
                    launched.push_back(name.trim_start_matches('/').to_owned());
                }
            } else if let Some(name) = launched.pop_front().or_else(|| skill_folder(text)) {
                self.found.skills.push(self.item(text, name));
            } else {
                self.prompt(text);
            }
        }
    }

    /// Reminders may stand before a prompt in its block. Tags further in were typed.
    fn prompt(&mut self, mut text: &str) {
        while let Some((reminder, rest)) = (text.strip_prefix(phrases::REMINDER_OPEN))
            .and_then(|inner| inner.split_once(phrases::REMINDER_CLOSE))
        {
            self.reminder(reminder.trim(), Origin::Typed);
            text = rest.trim_start();
        }
        self.said(text, Origin::Typed);
    }

    /// Returns the name of the skill that this result launched.
    fn result(&mut self, block: &Block) -> Option<String> {
        let mut output = String::new();
        for inner in block.results() {
            if inner.kind == "tool_reference" {
                let tool = inner.fields.text("tool_name").unwrap_or_default();
                self.found.loaded_tools.push(self.item(&tool, ()));
            }
            output += &inner.text().unwrap_or_default();
        }
        // The client appends its reminders. One that has output after it is part of the output.
        let parts: Vec<_> = split_reminders(&output).collect();
        let appended = parts.iter().rposition(|(reminder, _)| !reminder).map_or(0, |last| last + 1);
        let reminders = if self.appends_reminders { &parts[appended..] } else { &[] };
        for (_, reminder) in reminders {
            if reminder.starts_with(phrases::MID_TURN) || is_standing(reminder) {
                self.reminder(reminder, Origin::BesideToolResult);
            }
        }
        let output = parts[..appended].first().map_or("", |(_, text)| text);

        let id = block.fields.text("tool_use_id")?;
        if block.is_error() {
            let (tool, _) = self.calls.remove(&*id)?;
            let refusal = output.strip_prefix(phrases::REFUSED_CALL)?;
            let (_, reason) = refusal.split_once(phrases::REFUSAL_REASON)?;
            self.said(
                &format!("(turning down a call of {tool}) {}", reason.trim()),
                Origin::BesideToolResult,
            );
            return None;
        }
        self.succeeded(&id, output)
    }

    fn needs_output(&self, id: &str) -> bool {
        let tool = self.calls.get(id).map(|(tool, _)| *tool);
        matches!(tool, Some("Skill" | "AskUserQuestion" | "TaskCreate"))
    }

    /// `output` is given only where it is [needed](Self::needs_output). Returns the name of the
    /// skill that the call launched.
    fn succeeded(&mut self, id: &str, output: &str) -> Option<String> {
        let (tool, input) = self.calls.remove(id)?;
        let input = || Object::parse(str::from_utf8(input).ok()?);
        match tool {
            "Skill" if output.starts_with(phrases::SKILL_LAUNCHED) => {
                return Some(input()?.text("skill")?.into());
            }
            "AskUserQuestion" => self.said(output, Origin::Typed),
            "Read" | "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => {
                let input = input()?;
                let path = input.text("file_path").or_else(|| input.text("notebook_path"))?;
                self.found.files.push(self.item(&path, tool != "Read"));
            }
            "TodoWrite" | "TaskCreate" | "TaskUpdate" => self.task_call(tool, &input()?, output)?,
            _ => {}
        }
        None
    }

    fn task_call(&mut self, tool: &str, input: &Object, output: &str) -> Option<()> {
        let tasks = &mut self.found.tasks;
        match tool {
            "TodoWrite" => {
                let todos: Vec<Value> = serde_json::from_str(input.get("todos")?).ok()?;
                let text = |todo: &Value, name| todo[name].as_str().unwrap_or_default().to_owned();
                *tasks = (todos.iter().zip(1..))
                    .map(|(todo, id)| Task {
                        id: id.to_string(),
                        subject: text(todo, "content"),
                        status: text(todo, "status"),
                    })
                    .collect();
            }
            "TaskCreate" => {
                let id = output.split_once('#')?.1.split_whitespace().next()?.to_owned();
                tasks.push(Task {
                    id,
                    subject: input.text("subject")?.into(),
                    status: "pending".into(),
                });
            }
            "TaskUpdate" => {
                let id = input.text("taskId")?;
                let task = tasks.iter_mut().rev().find(|task| task.id == id)?;
                for (field, name) in [(&mut task.subject, "subject"), (&mut task.status, "status")]
                {
                    if let Some(value) = input.text(name) {
                        *field = value.into();
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    fn reminder(&mut self, text: &str, origin: Origin) {
        let note = self.note(text, origin);
        self.found.reminders.extend(note);
    }

    /// Takes the user's words out of a reminder or system message, and returns it if it lasts.
    fn note(&mut self, text: &str, origin: Origin) -> Option<Item<Lifetime>> {
        if origin == Origin::Typed && text.contains(phrases::SESSION_HOOK) {
            self.earlier_words(text);
        }
        for typed in text.split(phrases::MID_TURN).skip(1) {
            self.said(typed.split(phrases::MID_TURN_END).next().unwrap_or(typed), origin);
        }
        let lifetime = match self.index < self.opening {
            _ if text.is_empty() || text.starts_with(phrases::MID_TURN) => return None,
            _ if opens_with(text, &phrases::PASSING) && !text.contains("\n\n") => return None,
            true => Lifetime::Opening,
            false if is_standing(text) => Lifetime::Standing,
            false => Lifetime::Other,
        };
        Some(match origin {
            Origin::Typed => self.item(text, lifetime),
            Origin::BesideToolResult => self.item(&format!("{RELAYED}\n{text}"), lifetime),
        })
    }

    /// The words that were carried through a compaction of the client's.
    fn earlier_words(&mut self, text: &str) {
        for origin in [Origin::Typed, Origin::BesideToolResult] {
            tagged(text, origin.tag()).into_iter().for_each(|words| self.said(words, origin));
        }
    }

    fn said(&mut self, text: &str, origin: Origin) {
        if !text.trim().is_empty() {
            self.found.words.push(self.item(text.trim(), origin));
        }
    }

    fn item<T>(&self, text: &str, about: T) -> Item<T> {
        Item { index: self.index, text: text.to_owned(), about }
    }
}

fn skill_folder(text: &str) -> Option<String> {
    Some(text.strip_prefix(phrases::SKILL)?.lines().next()?.rsplit('/').next()?.to_owned())
}

fn is_standing(text: &str) -> bool {
    phrases::STANDING.iter().any(|phrase| text.contains(phrase))
}

fn tool_name(change: &Object) -> Option<String> {
    let tool = change.object("tool").unwrap_or_else(|| change.clone());
    let tool = tool.object("definition").unwrap_or(tool);
    Some(tool.text("name").or_else(|| tool.text("tool_name"))?.into_owned())
}
