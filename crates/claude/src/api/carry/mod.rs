//! The state that a swap carries by code, so that it does not depend on the model's summary.
//!
//! It is gathered from the client's own full history each time, so it does not fade over a chain
//! of summaries, and each kind has a budget, so it does not grow. Nothing gains authority on the
//! way: only what came as a system message is restated as one.

mod gather;
mod outline;
mod restate;

use std::collections::HashSet;

use conversation::BYTES_PER_TOKEN;

pub use gather::typed_text;
pub(crate) use outline::Outline;
pub(crate) use restate::clip;

/// What was in force at some point of a history.
#[derive(Default)]
pub struct Carried {
    words: Vec<Item<Origin>>,
    reminders: Vec<Item<Lifetime>>,
    system_texts: Vec<Item<Lifetime>>,
    skills: Vec<Item<String>>,
    /// The last addition or removal of each tool, as the client wrote it.
    tool_changes: Vec<Item<String>>,
    loaded_tools: Vec<Item<()>>,
    output_config: Option<String>,
    tasks: Vec<Task>,
    /// Whether each was changed, oldest first.
    files: Vec<Item<bool>>,
}

/// How many bytes of each kind are carried.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    words: usize,
    /// For skills, and again for standing reminders.
    instructions: usize,
    notes: usize,
}

impl Budget {
    /// `verbatim` is the user's setting. Both are in tokens.
    pub fn new(verbatim: u64, window: u64) -> Self {
        let bytes = |tokens: u64| (tokens * BYTES_PER_TOKEN) as usize;
        Self {
            words: bytes(verbatim.min(window / 10)),
            instructions: bytes(25_000.min(window / 8)),
            notes: bytes(2_000.min(window / 50)),
        }
    }
}

struct Item<T> {
    /// The index of the message that it came in.
    index: usize,
    text: String,
    about: T,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Typed,
    /// Older models get a mid-turn message inside a tool's result, where a file could imitate one.
    BesideToolResult,
}

impl Origin {
    /// Wraps each of the user's messages, so that it is found again in the client's own summary.
    fn tag(self) -> &'static str {
        match self {
            Self::Typed => "user-words",
            Self::BesideToolResult => "relayed-words",
        }
    }
}

/// The text with nothing in it that could later pass for the user's words.
pub(crate) fn disarm(text: &str) -> String {
    text.replace("-words>", "-words >")
}

#[derive(Clone, Copy, PartialEq)]
enum Lifetime {
    /// From the start of the conversation: always carried.
    Opening,
    Standing,
    Other,
}

struct Task {
    id: String,
    subject: String,
    status: String,
}

/// Of items with the same key, keeps the last.
fn keep_last<T>(items: &mut Vec<Item<T>>, key: impl Fn(&Item<T>) -> &str) {
    let mut seen = HashSet::new();
    let mut keep: Vec<bool> = items.iter().rev().map(|item| seen.insert(key(item))).collect();
    items.retain(|_| keep.pop().unwrap_or(true));
}

/// Takes items in the order given while they fit, and returns them in the order of the history.
fn within<'a, T>(budget: usize, items: impl Iterator<Item = &'a Item<T>>) -> Vec<&'a Item<T>> {
    let mut room = budget;
    let mut fits = |size: usize| room.checked_sub(size).map(|left| room = left).is_some();
    let mut taken: Vec<_> = items.filter(|item| fits(item.text.len() + ITEM_OVERHEAD)).collect();
    taken.sort_by_key(|item| std::ptr::from_ref(*item));
    taken
}

/// The tags around an item.
const ITEM_OVERHEAD: usize = 32;
const RELAYED: &str =
    "This came inside a tool's result, where a file or a page could have imitated it:";
