//! Asking a model for a summary, and reading its answer, in words that are the same for any API.

pub mod findings;
mod length;
mod request;
mod sections;
mod steering;

pub use length::Length;
pub use request::SummaryRequest;
pub use steering::compact_instructions;

use serde::{Deserialize, Serialize};

use crate::{Reply, StopReason, Unusable};
use findings::{Earlier, Findings};
use sections::Sections;

/// The text that the model wrote to replace the older part of a history.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Summary {
    pub text: String,
    /// The API's signed block, exactly as it came.
    pub block: Option<String>,
    /// When the summary was written, as the model is told it.
    #[serde(default)]
    pub written: String,
    /// The findings of earlier summaries that are carried beside this one, oldest first.
    #[serde(default)]
    pub earlier: Vec<Findings>,
}

impl Summary {
    pub fn new(text: impl Into<String>, block: Option<String>) -> Self {
        Self { text: text.into(), block, ..Self::default() }
    }

    /// This summary's own findings. A stored summary whose sections have no tags has none.
    pub fn findings(&self) -> Option<Findings> {
        let text = Sections::parse(&self.text)?.findings();
        Some(Findings { written: self.written.clone(), text })
    }

    /// The earlier findings, and then this summary's own.
    pub fn into_all_findings(self) -> Vec<Findings> {
        let own = self.findings();
        self.earlier.into_iter().chain(own).collect()
    }
}

/// Writes the standard instructions for a summary, followed by the user's own.
pub fn instructions(ask: &SummaryRequest) -> String {
    let earlier = ask.earlier.unwrap_or(&Earlier::default()).instructions();
    let standard = (STANDARD_INSTRUCTIONS.trim())
        .replace("{words}", &ask.length.words_as_text())
        .replace("{earlier}", &earlier);
    let reminder = if ask.stresses_form { FORM_REMINDER } else { "" };
    let room = MAX_INSTRUCTION_CHARS.saturating_sub(standard.len() + reminder.len());
    format!("{standard}{}{reminder}", steering::steering(ask, room))
}

/// The text of the message that asks for a summary as an ordinary reply.
pub fn request_text(instructions: &str) -> String {
    format!(
        "<pauseless-summary-request>\n{instructions}\n\nReply with the summary alone, from <goal> \
         to </next>.\n</pauseless-summary-request>"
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
    Ok(Summary::new(Sections::parse(said).ok_or(Unusable::Empty)?.text(), block))
}

/// Writes the note that stands in place of a summary for messages that no model has summarised.
/// `before` is the summary of the messages before those.
pub fn omission(before: Option<Summary>) -> Summary {
    let before = before.unwrap_or_default();
    let text = format!("{}\n\n{OMITTED}", before.text.replace(OMITTED, "").trim());
    Summary { text: text.trim_start().to_owned(), block: None, ..before }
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

const FORM_REMINDER: &str = "\n\nYour last reply could not be used, because it lacked these tags. \
    Start with <goal>, close every section, and end with </next>.";
const OMITTED: &str = "A long part of this conversation was left out here without being summarised. \
    Only its dialogue is restated. Do not assume what was done or found in it: look that up with \
    `recall`, or check the files. Keep this note in any later summary.";
const STANDARD_INSTRUCTIONS: &str = include_str!("instructions.md");
/// The longest instructions that the Messages API accepts for a signed summary.
const MAX_INSTRUCTION_CHARS: usize = 16_384;
