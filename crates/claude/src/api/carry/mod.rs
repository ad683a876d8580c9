//! The state that a swap carries by code, so that it does not depend on the model's summary.
//!
//! It is gathered from the client's own full history each time, so it does not fade over a chain
//! of summaries, and each kind has a budget, so it does not grow.
//!
//! A text's authority comes from the place where it arrived. Its wording only tells what it is
//! about, and so whether it still holds. All that is restated is [escaped](markup::escape), so it
//! cannot leave the tags that say whose it is.

mod answer;
mod dialogue;
mod gather;
mod markup;
mod notes;
mod outline;
mod restate;
mod steering;
mod topic;
mod work;

use std::collections::HashSet;

use conversation::BYTES_PER_TOKEN;
use conversation::view::{Carry, CarryLimits};

pub use answer::{answer_compaction, dialogue_for_hook};
pub use gather::typed_text;
pub(crate) use markup::clip;
pub(crate) use outline::Outline;
pub(crate) use restate::Restated;
pub(crate) use steering::steering;

/// How many bytes of each kind are carried.
#[derive(Clone, Copy, Debug)]
struct Budget {
    /// For the user's side of the dialogue.
    words: usize,
    /// For both sides.
    dialogue: usize,
    /// For skills, again for standing reminders, and half of it for the plan.
    instructions: usize,
    hooks: usize,
    notes: usize,
}

impl Budget {
    fn of(carry: &Carry) -> Self {
        let CarryLimits { verbatim, window } = carry.limits;
        let bytes = |tokens: u64| (tokens * BYTES_PER_TOKEN) as usize;
        let words = verbatim.min(window / 10);
        Self {
            words: bytes(words),
            dialogue: bytes((words * 5 / 2).min(window / 12).max(words * 5 / 4)),
            instructions: bytes(25_000.min(window / 8)),
            hooks: bytes(8_000.min(window / 25)),
            notes: bytes(2_000.min(window / 50)),
        }
    }
}

/// What is in force at the end of a history.
#[derive(Default)]
struct Carried {
    dialogue: dialogue::Dialogue,
    notes: notes::Notes,
    work: work::Work,
    /// Each with its name.
    skills: Vec<Item<String>>,
    /// The last addition or removal of each tool, as the client wrote it.
    tool_changes: Vec<Item<String>>,
    loaded_tools: Vec<Item<()>>,
    output_config: Option<String>,
}

struct Item<T> {
    /// The index of the message that it came in.
    index: usize,
    text: String,
    about: T,
}

/// Of items with the same key, keeps the last.
fn keep_last<T>(items: &mut Vec<T>, key: impl Fn(&T) -> &str) {
    let mut seen = HashSet::new();
    let mut keep: Vec<bool> = items.iter().rev().map(|item| seen.insert(key(item))).collect();
    items.retain(|_| keep.pop().unwrap_or(true));
}

/// The bytes that are left of a budget.
struct Room(usize);

impl Room {
    /// Makes room for a text of `size` bytes and its tags, if there is enough.
    fn take(&mut self, size: usize) -> bool {
        let left = self.0.checked_sub(size + ITEM_OVERHEAD_BYTES);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

/// The tags around an item, and a mark for what is left out.
const ITEM_OVERHEAD_BYTES: usize = 48;
const MAX_LISTED_ITEMS: usize = 50;
