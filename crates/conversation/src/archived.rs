//! The text that the archive keeps of a history's messages.
//!
//! Two kinds of text are left out, since they would only be false hits: the client's boilerplate,
//! and searches of the archive with their results.

use std::borrow::Cow;
use std::ops::Range;

use wire::json::{self, Object};

use crate::part::{TextPieces, trimmed};
use crate::{Dialect, History, JsonString, Part, Role};

/// How the name of the tool that searches the archive ends, whatever prefix a client gives it.
pub const RECALL_TOOL: &str = "pauseless__recall";

/// Yields the index of each of a turn's `messages` with its text, in pieces that are never empty. A
/// piece is decoded only when it is asked for, since a tool's result may have tens of megabytes.
pub fn turn<'a>(
    dialect: &'a dyn Dialect,
    history: &'a History,
    messages: Range<usize>,
) -> impl Iterator<Item = (usize, impl Iterator<Item = String> + 'a)> {
    let mut searches: Vec<JsonString> = Vec::new();
    messages.map(move |index| {
        let mut rendered: Vec<TextPieces> = Vec::new();
        for (position, part) in history.parts(index).into_iter().enumerate() {
            match part {
                Part::Call { id, tool, input } if is_search(&tool.decode(), input) => {
                    searches.push(id)
                }
                Part::Result { id, .. } if searches.contains(&id) => {}
                Part::Text(text) if history.role(index) != Role::Assistant => {
                    let text = text.decode();
                    let kept = dialect.without_boilerplate(history, (index, position), &text);
                    if !kept.trim().is_empty() {
                        rendered.push(Box::new([Cow::from(kept.into_owned() + "\n")].into_iter()));
                    }
                }
                part => rendered.push(part.render()),
            }
        }
        (index, trimmed(rendered.into_iter().flatten()))
    })
}

/// Whether a call does nothing but search the archive: by the tool, by a script that calls only
/// that tool, or by the command alone.
fn is_search(tool: &str, input: &str) -> bool {
    if tool.ends_with(RECALL_TOOL) {
        return true;
    }
    if input.len() > MAX_SEARCH_BYTES {
        return false;
    }
    let text = json::text(input).unwrap_or(input.into());
    let arguments = Object::parse(&text).unwrap_or_default();
    match ["command", "cmd"].iter().find_map(|name| arguments.text(name)) {
        Some(command) => {
            command.starts_with("pauseless recall ") && !command.contains([';', '&', '\n'])
        }
        None => {
            let calls_tool = text.contains(&format!("{RECALL_TOOL}("));
            input.starts_with('"') && calls_tool && text.matches("tools.").count() == 1
        }
    }
}

const MAX_SEARCH_BYTES: usize = 8_000;
