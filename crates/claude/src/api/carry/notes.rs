//! The client's reminders that still hold: each until a newer one replaces or ends it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

use conversation::GitState;

use super::topic::{self, Topic};
use super::{Budget, Room};
use crate::api::files::{InstructionFile, SessionFiles};
use crate::api::phrases;

#[derive(Default)]
pub(super) struct Notes {
    /// The notes, keyed by their order of arrival.
    notes: BTreeMap<usize, Note>,
    arrivals: usize,
    by_key: HashMap<String, Vec<usize>>,
}

pub(super) struct Note {
    /// The index of the message that held the reminder.
    pub index: usize,
    /// The reminder came before the first reply.
    pub is_opening: bool,
    pub channel: Channel,
    pub topic: Topic,
    pub text: String,
}

/// Where a reminder arrived, which decides how it is restated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channel {
    /// In a system message.
    System,
    /// In a system message, after a hook's output or other quoted text that it may be part of.
    AfterQuotation,
    /// As a block of its own in a user message.
    Reminder,
    /// At the end of a tool's result, where older models get it, and where a file can imitate it.
    ToolResult,
}

impl Notes {
    pub fn push(&mut self, note: Note) {
        if note.topic == Topic::Instructions {
            self.end(&[CHANGED_INSTRUCTIONS], note.channel);
        }
        let key = note.key();
        // Hooks that fired together stand side by side.
        let is_beside = |old: &Note| note.topic == Topic::Hook && old.index == note.index;
        let last = self.by_key.get(&key).and_then(|places| self.notes.get(places.last()?));
        if !last.is_some_and(is_beside) && note.topic != Topic::ChangedInstructions {
            self.end(&[&key], note.channel);
        }
        self.by_key.entry(key).or_default().push(self.arrivals);
        self.notes.insert(self.arrivals, note);
        self.arrivals += 1;
    }

    /// Removes the notes with these keys, as far as text in `channel` may. Returns whether all went.
    pub fn end(&mut self, keys: &[&str], channel: Channel) -> bool {
        let mut all_went = true;
        for key in keys {
            let Some(places) = self.by_key.get_mut(*key) else { continue };
            places.retain(|place| {
                let stays = channel == Channel::ToolResult && self.notes[place].channel != channel;
                if !stays {
                    self.notes.remove(place);
                }
                stays
            });
            all_went &= places.is_empty();
        }
        all_went
    }

    /// The text of CLAUDE.md and its like.
    pub fn instructions(&self) -> impl Iterator<Item = &str> {
        let is_wanted = |note: &&Note| {
            matches!(note.topic, Topic::Instructions | Topic::ChangedInstructions)
                && note.channel == Channel::Reminder
        };
        self.notes.values().filter(is_wanted).map(|note| &*note.text)
    }

    /// Puts the present text of files in place of the history's copies. A snapshot of git that
    /// cannot be renewed is dropped.
    pub fn refresh(&mut self, workspace: Option<&SessionFiles>) {
        let contexts = self.notes.values_mut().filter(|note| note.topic == Topic::Context);
        for note in contexts {
            note.text = with_git_state(&note.text, workspace.and_then(|now| now.git.as_ref()));
        }
        let Some(workspace) = workspace else { return };
        let instructions = self.present_instructions(workspace);
        // Some kinds of subagent get no instruction files or memory, and a refresh must not add
        // them.
        let had: Vec<_> = self.notes.values().map(|note| note.topic).collect();
        self.notes.retain(|_, note| match note.topic {
            Topic::Instructions | Topic::ChangedInstructions | Topic::Memory => false,
            Topic::Plan => workspace.plan.is_none(),
            Topic::Nested => note.refresh_nested(workspace),
            // The client says at the start of plan mode that there is no plan file, and a model
            // that reads this again would overwrite its draft.
            Topic::Setting(_) if workspace.plan.is_some() => {
                note.text = note.text.replace(phrases::NO_PLAN_FILE, PLAN_FILE_EXISTS);
                true
            }
            _ => true,
        });
        self.by_key.clear();
        let memory = workspace.memory.as_ref().map(|memory| {
            let quoted: String = memory.text.lines().flat_map(|line| ["\n> ", line]).collect();
            let text = format!("{}\n{quoted}", phrases::MEMORY_QUOTING);
            let file = contents(&InstructionFile { text, ..memory.clone() });
            format!("{}{file}", phrases::MEMORY_PREAMBLE)
        });
        let present = [(Topic::Instructions, instructions), (Topic::Memory, memory)];
        let present =
            present.into_iter().filter(|(topic, _)| !workspace.is_subagent || had.contains(topic));
        let present = present.filter_map(|(topic, text)| {
            Some(Note {
                index: 0,
                is_opening: true,
                channel: Channel::Reminder,
                topic,
                text: text?,
            })
        });
        // The refreshed files come first, so that a folder's own rules still override them.
        self.notes =
            present.chain(std::mem::take(&mut self.notes).into_values()).enumerate().collect();
    }

    fn present_instructions(&self, workspace: &SessionFiles) -> Option<String> {
        let mut files: String = workspace.instructions.iter().map(contents).collect();
        if !workspace.lists_all_instructions {
            let lines = self.instructions().flat_map(str::lines);
            let listed = lines.filter_map(|line| line.strip_prefix(phrases::FILE_CONTENTS));
            for (path, _) in listed.filter_map(|rest| rest.rsplit_once(" (")) {
                if workspace.instructions.iter().all(|file| file.path != path) {
                    _ = write!(
                        files,
                        "\n\n{path} was loaded earlier. Read it again, if it still exists."
                    );
                }
            }
        }
        (!files.is_empty()).then(|| format!("{}{files}", phrases::INSTRUCTIONS_PREAMBLE))
    }

    /// The wanted notes that fit the budget, in their order. The newest get room first.
    pub fn in_force(&self, budget: Budget, is_wanted: impl Fn(&Note) -> bool) -> Vec<&Note> {
        let mut rooms = [budget.instructions, budget.hooks, budget.notes].map(Room);
        let [standing, hooks, others] = &mut rooms;
        let mut seen = HashSet::new();
        let mut fits = |note: &Note| match note.topic {
            Topic::Hook => hooks.take(note.text.len()),
            _ if note.channel == Channel::ToolResult => standing.take(note.text.len()),
            _ if note.is_opening => true,
            Topic::Listing | Topic::Nested | Topic::ChangedInstructions => {
                standing.take(note.text.len())
            }
            Topic::Unknown => others.take(note.text.len()),
            // The other topics need no budget, since each has one note at most.
            _ => true,
        };
        let newest = self.notes.values().rev().filter(|note| is_wanted(note));
        let mut kept: Vec<_> =
            newest.filter(|note| seen.insert(&note.text) && fits(note)).collect();
        kept.reverse();
        kept
    }
}

impl Note {
    /// A note replaces older ones with the same key.
    fn key(&self) -> String {
        match self.topic {
            Topic::Fact(name) | Topic::Setting(name) => name.into(),
            Topic::ChangedInstructions => CHANGED_INSTRUCTIONS.into(),
            Topic::Plan => PLAN.into(),
            Topic::Nested => format!("file {}", topic::nested_path(&self.text).unwrap_or_default()),
            Topic::Hook if self.is_session_start() => "hook SessionStart".into(),
            Topic::Hook => format!("hook {:?}", topic::hook_label(&self.text)),
            Topic::Instructions | Topic::Memory | Topic::Context => format!("{:?}", self.topic),
            _ => format!("text {}", self.text),
        }
    }

    /// After a swap, the output of `SessionStart` hooks arrives inside that of our own next hook.
    fn is_session_start(&self) -> bool {
        self.text.starts_with("SessionStart") || self.text.contains(phrases::COMPACT_HOOK_OUTPUT)
    }

    /// Returns whether the file still holds.
    fn refresh_nested(&mut self, workspace: &SessionFiles) -> bool {
        let path = topic::nested_path(&self.text).unwrap_or_default();
        match workspace.nested.get(path) {
            Some(Some(text)) => {
                self.text = format!("{}{path}:\n\n{text}", phrases::FILE_CONTENTS);
                self.channel = Channel::Reminder;
                true
            }
            Some(None) => false,
            None => true,
        }
    }
}

fn contents(file: &InstructionFile) -> String {
    format!("\n\n{}{} ({}):\n\n{}", phrases::FILE_CONTENTS, file.path, file.label, file.text)
}

/// The client's context with `git` in place of its snapshot.
fn with_git_state(context: &str, git: Option<&GitState>) -> String {
    let Some((before, rest)) = context.split_once(phrases::GIT_SECTION) else {
        return context.to_owned();
    };
    let ends = ["\n# ", phrases::CONTEXT_END].into_iter().filter_map(|end| rest.find(end));
    let (old, after) = rest.split_at(ends.min().unwrap_or(rest.len()));
    let lasting = old.lines().filter(|line| phrases::opens_with(line, &phrases::LASTING_GIT_FACTS));
    let lasting: String = lasting.flat_map(|line| ["\n\n", line]).collect();
    let state = match git {
        Some(git) => git.write(&lasting),
        None => format!("The present branch and status are not known: run git status.{lasting}"),
    };
    format!("{before}{}{state}{after}", phrases::GIT_SECTION)
}

const PLAN_FILE_EXISTS: &str =
    "The plan file exists, and holds your draft. Do not overwrite it: edit your plan at";
pub(super) const PLAN: &str = "plan";
const CHANGED_INSTRUCTIONS: &str = "changed instructions";
