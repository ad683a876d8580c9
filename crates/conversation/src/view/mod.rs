//! A history as the upstream is to see it.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use wire::Splice;

use crate::{History, Role, Workspace};

/// What the model wrote in place of a history.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Summary {
    pub text: String,
    /// The API's signed block, exactly as it came.
    pub block: Option<String>,
}

/// The messages that a swap adds. They are stored and sent again unchanged, because the prompt
/// cache and all later thinking are bound to these very bytes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct InsertedMessages {
    /// Stands in place of the summarised messages.
    #[serde(rename = "lead")]
    pub prefix: Vec<String>,
    /// Stands before the user's turn at which the swap was made.
    #[serde(default)]
    pub before_turn: Vec<String>,
    /// Stands after the user's turn at which the swap was made.
    #[serde(rename = "insertion")]
    pub after_swap: Vec<String>,
    /// The tools that these messages refer to.
    pub tools: Vec<String>,
    pub has_system_message: bool,
    pub signed: bool,
}

impl InsertedMessages {
    /// False once the model takes no system messages, or a tool that it names is gone.
    pub fn suits(&self, history: &History) -> bool {
        (history.has_system_messages() || !self.has_system_message)
            && self.tools.iter().all(|tool| history.offers_tool(tool))
    }

    pub fn weight(&self) -> u64 {
        let messages = self.prefix.iter().chain(&self.before_turn).chain(&self.after_swap);
        messages.map(|message| message.len() as u64).sum()
    }
}

/// What a swap needs beside the history, in order to carry state past the summary.
#[derive(Clone)]
pub struct Carry {
    pub limits: CarryLimits,
    /// Signs the dialogue that is handed to the client's own compaction, which returns it mixed
    /// with text that anyone may have written. With no key, none is taken back.
    pub seal_key: Option<[u8; 32]>,
    /// `None` if the session's files could not be read.
    pub workspace: Option<Workspace>,
}

impl From<CarryLimits> for Carry {
    fn from(limits: CarryLimits) -> Self {
        Self { limits, seal_key: None, workspace: None }
    }
}

/// What bounds the state that a swap carries beside its summary, in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CarryLimits {
    /// The user's setting for their own words.
    pub verbatim: u64,
    /// The model's window.
    pub window: u64,
}

/// Where the inserted messages go in one history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// How many messages the summary replaces.
    pub cut: usize,
    /// How many messages the request had at which this view began.
    pub start_index: usize,
    /// Thinking before `start_index` was made under another view, and is left out.
    pub drop_thinking: bool,
}

/// The first `count` messages of one of the client's requests, in a view. With the default layout
/// and nothing inserted, that is the client's own history.
#[derive(Clone, Copy)]
pub struct ViewedRequest<'a> {
    pub headers: &'a HeaderMap,
    pub history: &'a History,
    pub inserted: &'a InsertedMessages,
    pub layout: Layout,
    pub count: usize,
}

impl<'a> ViewedRequest<'a> {
    /// The view's messages, for the dialect to make a request of.
    pub fn splice(&self) -> Splice<'a> {
        let Self { history, inserted, layout, count, .. } = *self;
        let mut splice = history.splice();
        inserted.prefix.iter().for_each(|message| splice.push(message.clone()));
        // Before the turn's own system messages, so that they have the last word.
        let turn_end =
            (layout.cut..layout.start_index).rfind(|index| history.role(*index) != Role::System);
        let last_reply =
            (layout.cut..layout.start_index).rfind(|index| history.role(*index) == Role::Assistant);
        for index in layout.cut..count {
            let item = &history.items()[index];
            if layout.drop_thinking && index < layout.start_index && item.has_thinking {
                let strip = || history.api().without_thinking(history.request().message(index)?);
                if let Some(message) = item.without_thinking.get_or_init(strip) {
                    splice.push(message.clone());
                }
            } else {
                splice.keep(index..index + 1);
            }
            if Some(index) == last_reply {
                inserted.before_turn.iter().for_each(|message| splice.push(message.clone()));
            }
            if Some(index) == turn_end {
                inserted.after_swap.iter().for_each(|message| splice.push(message.clone()));
            }
        }
        splice
    }
}
