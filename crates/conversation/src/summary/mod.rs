//! Asking a model for a summary, and reading its answer, in words that are the same for any API.

mod length;
mod request;
mod sections;
mod steering;

pub use length::Length;
pub use request::SummaryRequest;
pub use steering::compact_instructions;

use crate::view::Summary;
use crate::{Reply, StopReason, Unusable};

/// Writes the standard instructions for a summary, followed by the user's own.
pub fn instructions(ask: &SummaryRequest) -> String {
    let standard = STANDARD_INSTRUCTIONS.trim().replace("{words}", &ask.length.words_as_text());
    let room = MAX_INSTRUCTION_CHARS - standard.len();
    format!("{standard}{}", steering::steering(ask, room))
}

/// The text of the message that asks for a summary as an ordinary reply.
pub fn request_text(instructions: &str) -> String {
    format!(
        "<pauseless-summary-request>\n{instructions}\n\nReply with the summary alone, between \
         <summary> and </summary>.\n</pauseless-summary-request>"
    )
}

/// Fails if the way in which the reply ended shows that it holds no whole summary.
pub fn check_ending(reply: &Reply) -> Result<(), Unusable> {
    match reply.stop_reason {
        Some(StopReason::Refusal) => Err(Unusable::Refused),
        Some(StopReason::ToolCall) => Err(Unusable::CalledTool),
        _ if !reply.tool_ids.is_empty() => Err(Unusable::CalledTool),
        Some(StopReason::Done) if reply.complete => Ok(()),
        _ => Err(Unusable::CutOff),
    }
}

/// Extracts the summary from the text that the model has `said`. `block` is the signed block that
/// held the text, if there was one.
pub fn read(said: &str, block: Option<String>) -> Result<Summary, Unusable> {
    let tagged = between_tags(said)?;
    let text = tagged.unwrap_or(said).trim();
    if !sections::is_summary(text, STANDARD_INSTRUCTIONS, block.is_some() || tagged.is_some()) {
        return Err(Unusable::Empty);
    }
    Ok(Summary { text: text.to_owned(), block })
}

/// Writes the note that stands in place of a summary for messages that no model has summarised.
/// `before` is the summary of the messages before those.
pub fn omission(before: Option<Summary>) -> Summary {
    let before = before.map(|summary| summary.text.replace(OMITTED, "").trim().to_owned());
    let texts = before.iter().map(String::as_str).filter(|text| !text.is_empty()).chain([OMITTED]);
    Summary { text: texts.collect::<Vec<_>>().join("\n\n"), block: None }
}

/// Returns the text between the summary's tags. An opening tag in the middle of a line is only
/// being quoted, and is ignored.
fn between_tags(said: &str) -> Result<Option<&str>, Unusable> {
    let inside = said.match_indices("<summary>").find_map(|(start, tag)| {
        let before = said[..start].trim_end_matches([' ', '\u{feff}']);
        let after = &said[start + tag.len()..];
        let at_edge =
            before.is_empty() || before.ends_with('\n') || after.starts_with(['\r', '\n']);
        at_edge.then_some(after)
    });
    let Some(inside) = inside else { return Ok(None) };
    Ok(Some(inside.rsplit_once("</summary>").ok_or(Unusable::CutOff)?.0))
}

/// If the model calls a tool in place of writing the summary, the call gets this result, and
/// [`ASK_AGAIN`] follows it.
pub const CALL_REFUSED: &str = "Not run: no tool is available while the summary is written.";
pub const ASK_AGAIN: &str = "Write the summary now, as instructed above, and call no tool.";
/// A made-up reply that is put before the instructions where a user's message may not follow the
/// last message.
pub const FILLER_REPLY: &str = "[The work pauses here for a summary.]";
/// The longest focus that a user may give. It leaves room for the standard instructions and the
/// user's standing ones.
pub const MAX_FOCUS_CHARS: usize = 8_000;

const OMITTED: &str = "A long part of this conversation was left out here without being summarised. \
    Only its dialogue is restated. Do not assume what was done or found in it: look that up with \
    `recall`, or check the files. Keep this note in any later summary.";
const STANDARD_INSTRUCTIONS: &str = include_str!("instructions.md");
/// The longest instructions that the Messages API accepts for a signed summary.
const MAX_INSTRUCTION_CHARS: usize = 16_384;
