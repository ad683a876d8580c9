//! The parts of the carried state that every dialect shares: the dialogue, the budgets and the
//! tags.
//!
//! The state is gathered from the client's full history at each swap, so it does not fade over a
//! chain of summaries. Each kind of state has a budget, so the total does not grow.
//!
//! A text's authority comes from the place where it arrived. Its wording only tells what it is
//! about, and so whether it still holds. All restated text is [escaped](markup::escape), so it
//! cannot leave the tags that say whose it is.

pub mod dialogue;
pub mod files;
pub mod markup;
pub mod pins;
pub(crate) mod plain;
pub mod plan;
mod shares;
mod voice;

use crate::BYTES_PER_TOKEN;
use crate::summary::findings::{self, Findings};
use crate::view::{Carry, CarryLimits};

/// How many bytes of each kind of state a swap may carry.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The budget for the user's side of the dialogue.
    pub words: usize,
    /// The budget for both sides of the dialogue together.
    pub dialogue: usize,
    /// The earlier findings get this budget. Beyond it, they take room from the model's prose.
    pub findings: usize,
    /// The room that the model's oldest prose has to give up for the findings.
    pub taken_from_prose: usize,
    /// Skills get this budget, standing reminders get as much again, and the plan gets half of it.
    pub instructions: usize,
    pub hooks: usize,
    pub notes: usize,
}

impl Budget {
    pub fn of(carry: &Carry) -> Self {
        let CarryLimits { verbatim, window } = carry.limits;
        let bytes = |tokens: u64| (tokens * BYTES_PER_TOKEN) as usize;
        let words = verbatim.min(window / 10);
        Self {
            words: bytes(words),
            dialogue: bytes((words * 5 / 2).min(window / 12).max(words * 5 / 4)),
            findings: bytes(4_600.min(window / 25)),
            taken_from_prose: 0,
            instructions: bytes(25_000.min(window / 8)),
            hooks: bytes(8_000.min(window / 25)),
            notes: bytes(2_000.min(window / 50)),
        }
    }

    /// The most room that findings ever get. Those of a stored summary exceed it only if the window
    /// has become smaller.
    pub fn max_findings(self) -> usize {
        self.findings + self.dialogue
    }

    /// Writes earlier findings as a section of text, and takes the room for them.
    pub fn write_findings(&mut self, earlier: &[Findings]) -> String {
        let section = findings::write(earlier, self.max_findings());
        self.taken_from_prose = section.len().saturating_sub(self.findings);
        section
    }
}

/// A text that is carried past a summary, with what is known `about` it.
pub struct CarriedText<T> {
    /// The index of the message that held the text.
    pub index: usize,
    pub text: String,
    pub about: T,
}

/// The bytes that are left of a budget.
pub struct Room(pub usize);

impl Room {
    /// Subtracts a text of `size` bytes and its tags from the budget. Returns false, and subtracts
    /// nothing, if they do not fit.
    pub fn take(&mut self, size: usize) -> bool {
        let left = self.0.checked_sub(size + ITEM_OVERHEAD_BYTES);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

/// The paragraph that stands before a summary in the text form.
pub const OPENING: &str = "The earlier part of this conversation was summarised to save room. The \
    summary is your own account, not the user's words, and where the two differ the user's words \
    win. The messages after this one follow on from it, unchanged. Carry on with the work, and do \
    not comment on the summary.";
/// The paragraph that ends the carried state.
pub const RECALL: &str = "The summarised messages are in an archive. When you need something \
    exact that is not given here, such as an error's text, a command's output, a path or the reason \
    for a decision, and you have the pauseless recall tool, search there before you guess, redo \
    work or ask the user.";

/// The bytes that an item's tags and a mark for a gap add to its text.
const ITEM_OVERHEAD_BYTES: usize = 48;
