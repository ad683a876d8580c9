//! The items that stand in place of a summarised history.
//!
//! Codex states its instructions as items, and later changes as further items. Those that still
//! hold are sent again as they came, in their own roles and order, so nothing gains authority.
//! Then come the summary and the dialogue, and what the present turn has to work from.

mod gather;
mod images;
mod questions;
mod statements;
mod work;

use std::borrow::Cow;

use conversation::carry::dialogue::Dialogue;
use conversation::carry::markup::{self, element, escape, section};
use conversation::carry::{Budget, OPENING, RECALL, pins};
use conversation::view::{Carry, InsertedMessages, Summary};
use conversation::{GitState, History, Role, summary};
use serde::Deserialize;

use super::form::Form;
use super::item::{ResponsesHistory, user_message};
use super::kinds;
use gather::Carried;
pub use images::images_of;

pub fn inserted(
    history: &History,
    cut: usize,
    summary: &Summary,
    carry: &Carry,
) -> InsertedMessages {
    let (carried, mut budget) = (Carried::read(history, cut), Budget::of(carry));
    let (mut prefix, left_out) = statements::in_force(&carried.statements, history, budget);
    let (images_from, image_weight) = images::choose(history, cut, carry.limits.window);
    let git = carry.workspace.as_ref().and_then(|it| GitState::deserialize(&it.0).ok());
    let mut text = [
        format!("{OPENING}\n\n"),
        budget.write_findings(&summary.earlier),
        element(markup::SUMMARY, &summary.text) + "\n",
        carried.work.write(budget),
        section(
            "Git",
            &git.map(|git| escape(&git.write("")).into_owned() + "\n").unwrap_or_default(),
        ),
        carried.dialogue.write(cut, budget, None),
        carry.pins.write(),
    ]
    .concat();
    let notes = [
        (carried.has_task, TASK),
        (left_out, LEFT_OUT),
        (!images_from.is_empty(), IMAGES),
        (carried.delegation.is_some(), DELEGATION),
    ];
    for (_, note) in notes.iter().filter(|(applies, _)| *applies) {
        text += &format!("{note}\n\n");
    }
    prefix.push(user_message(&(text + &recall())));
    // The last change of effort is sent again, since the request's top-level effort can be stale.
    let effort = (0..cut).rfind(|index| history.detail(*index).form == Form::Configuration);
    let repeated = [effort, carried.delegation].into_iter().flatten();
    prefix.extend(repeated.map(|index| statements::json(history, index).to_owned()));
    InsertedMessages { prefix, images_from, image_weight, ..InsertedMessages::default() }
}

pub fn dialogue(history: &History) -> Dialogue {
    Carried::read(history, history.message_count()).dialogue
}

/// What the archive keeps of the text at this position in item `index`.
pub fn without_boilerplate<'t>(
    history: &History,
    (index, position): (usize, usize),
    text: &'t str,
) -> Cow<'t, str> {
    let item = history.item(index);
    let kind = item.blocks.get(position).map_or(kinds::UNKNOWN, |block| &block.kind);
    match item.form {
        // With a custom provider no block has a label, and a developer's text is then Codex's own.
        Form::Message(Role::System) if kind == kinds::UNKNOWN => "".into(),
        Form::Message(_) if kinds::is_boilerplate(kind) => "".into(),
        _ => pins::without_pins(text),
    }
}

pub fn recall() -> String {
    format!("{RECALL} It is {RECALL_TOOL}.")
}

/// What the AGENTS.md in force asks of summaries.
pub fn compact_instructions(history: &History) -> String {
    let mut sections = String::new();
    for text in texts_of(history, kinds::AGENTS_MD) {
        if kinds::replaces_earlier(&text) {
            sections.clear();
        }
        sections += &summary::compact_instructions(&text, |line| line == "</INSTRUCTIONS>");
    }
    sections
}

/// The text of each block of one kind, oldest first.
pub fn texts_of(history: &History, kind: &str) -> impl Iterator<Item = String> {
    let is_message = |index: &usize| history.detail(*index).form == Form::Message(Role::User);
    let items = (0..history.message_count()).filter(is_message).map(|index| history.item(index));
    let blocks = items.flat_map(|item| item.blocks).filter(move |block| block.kind == kind);
    blocks.filter_map(|block| Some(block.text()?.into_owned()))
}

/// Codex lists an MCP server by its name alone, so the model must be told the tool's.
pub const RECALL_TOOL: &str = "`tools.mcp__pauseless__recall`";
const TASK: &str = "Your own task is in the newest NEW_TASK message, and the summary says how far \
    you have got with it. All before that message was inherited: what the user typed, and the \
    replies up to then, are from the agent that started you.";
const LEFT_OUT: &str = "Some older instructions, skills or hook outputs are left out for length. \
    Read a skill again if you need it.";
const IMAGES: &str = "The newest images that the user attached follow this message, oldest first.";
const DELEGATION: &str = "The task that started the latest turn follows this message. It is newer \
    than all that the user typed.";
