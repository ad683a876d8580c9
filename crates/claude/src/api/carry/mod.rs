//! The state that a swap carries by code, so that it does not depend on the model's summary.

mod answer;
mod boilerplate;
mod gather;
mod notes;
mod outline;
mod restate;
mod topic;
mod work;

use std::collections::HashSet;

use conversation::carry::{Budget, CarriedText, OPENING, RECALL, Room, dialogue, markup};
use conversation::view::Carry;
use conversation::{History, summary};

use crate::api::files::SessionFiles;

pub use answer::{answer_compaction, dialogue_for_hook};
pub use boilerplate::without_boilerplate;
pub use gather::typed_text;
pub(crate) use outline::Outline;
pub(crate) use restate::Restated;

/// What the project's instruction files ask of summaries.
pub(crate) fn compact_instructions(history: &History, workspace: Option<&SessionFiles>) -> String {
    let is_next_file =
        |line: &str| line.starts_with(super::phrases::FILE_CONTENTS) && line.ends_with("):");
    let carried = Carried::read(history, None, workspace);
    let files = carried.notes.instructions();
    let sections = files.map(|text| summary::compact_instructions(text, is_next_file));
    sections.collect::<Vec<_>>().join("\n")
}

pub(crate) fn read_dialogue(history: &History, carry: &Carry) -> dialogue::Dialogue {
    Carried::gather(history, carry).dialogue
}

/// What is in force at the end of a history.
#[derive(Default)]
struct Carried {
    dialogue: dialogue::Dialogue,
    notes: notes::Notes,
    work: work::Work,
    /// The text of each loaded skill, with the skill's name.
    skills: Vec<CarriedText<String>>,
    /// The last addition or removal of each tool, as the client wrote it.
    tool_changes: Vec<CarriedText<String>>,
    loaded_tools: Vec<CarriedText<()>>,
    output_config: Option<String>,
}

/// Of items with the same key, keeps the last.
fn keep_last<T>(items: &mut Vec<T>, key: impl Fn(&T) -> &str) {
    let mut seen = HashSet::new();
    let mut keep: Vec<bool> = items.iter().rev().map(|item| seen.insert(key(item))).collect();
    items.retain(|_| keep.pop().unwrap_or(true));
}

const MAX_LISTED_ITEMS: usize = 50;
