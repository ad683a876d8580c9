//! A history as it is sent upstream, with a summary in place of its older messages.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use wire::Splice;

use crate::carry::pins::Pins;
pub use crate::summary::Summary;
use crate::{History, Role, Workspace};

/// The messages that a swap adds. They are stored and sent again unchanged, because the prompt
/// cache and all later thinking are bound to these very bytes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct InsertedMessages {
    /// The messages that stand in place of the summarised ones.
    #[serde(rename = "lead")]
    pub prefix: Vec<String>,
    /// The messages that stand before the user's turn at which the swap was made.
    #[serde(default)]
    pub before_turn: Vec<String>,
    /// The messages that stand after the user's turn at which the swap was made.
    #[serde(rename = "insertion")]
    pub after_swap: Vec<String>,
    /// The messages that stand before the client's own summary, in a view with no summary of ours.
    #[serde(default)]
    pub before_client_summary: Vec<String>,
    /// The summarised messages whose images follow the prefix. Only their indexes are stored, since
    /// each request of the client's brings the images again.
    #[serde(default)]
    pub images_from: Vec<usize>,
    /// The [weight](History::weight) of those images.
    #[serde(default)]
    pub image_weight: u64,
    /// The tools that these messages refer to.
    pub tools: Vec<String>,
    pub has_system_message: bool,
    pub signed: bool,
}

impl InsertedMessages {
    /// Whether these messages can still be sent with `history`. They cannot once the model accepts
    /// no system messages, or once a tool that they name is gone.
    pub fn suits(&self, history: &History) -> bool {
        (history.has_system_messages() || !self.has_system_message)
            && self.tools.iter().all(|tool| history.offers_tool(tool))
    }

    /// The JSON of all these messages, in the order in which they are sent.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        let lists =
            [&self.before_client_summary, &self.prefix, &self.before_turn, &self.after_swap];
        lists.into_iter().flatten().map(String::as_str)
    }

    pub fn weight(&self) -> u64 {
        self.image_weight + self.messages().map(|message| message.len() as u64).sum::<u64>()
    }
}

/// What a swap needs beside the history, in order to carry state past the summary.
#[derive(Clone)]
pub struct Carry {
    pub limits: CarryLimits,
    /// The key that seals the dialogue which is handed to the client's own compaction. The client
    /// returns that dialogue mixed with text that anyone may have written. With no key, no dialogue
    /// is recovered.
    pub seal_key: Option<[u8; 32]>,
    /// The state of the session's files, or `None` if they could not be read.
    pub workspace: Option<Workspace>,
    pub pins: Pins,
}

impl From<CarryLimits> for Carry {
    fn from(limits: CarryLimits) -> Self {
        Self { limits, seal_key: None, workspace: None, pins: Pins::default() }
    }
}

/// The limits, in tokens, on the state that a swap carries beside its summary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CarryLimits {
    /// The setting `compaction.verbatim`, which limits the user's own words.
    pub verbatim: u64,
    /// The model's window.
    pub window: u64,
}

/// Where the inserted messages go in one history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// How many messages the summary replaces.
    pub cut: usize,
    /// The number of messages in the request at which this view began.
    pub start_index: usize,
    /// Thinking before `start_index` was made under another view, and is left out.
    pub drop_thinking: bool,
}

/// The first `count` messages of one of the client's requests, in a view. With the default layout
/// and nothing inserted, this is the client's own history.
#[derive(Clone, Copy)]
pub struct ViewedRequest<'a> {
    pub headers: &'a HeaderMap,
    pub history: &'a History,
    pub inserted: &'a InsertedMessages,
    pub layout: Layout,
    pub count: usize,
}

impl<'a> ViewedRequest<'a> {
    /// Assembles the view's messages, from which the API then makes a request.
    pub fn splice(&self) -> Splice<'a> {
        let Self { history, inserted, layout, count, .. } = *self;
        let mut splice = history.splice();
        inserted.prefix.iter().for_each(|message| splice.push(message.clone()));
        // Our messages go before the system messages that end the turn, so that the client's newer
        // instructions override ours.
        let turn_end =
            (layout.cut..layout.start_index).rfind(|index| history.role(*index) != Role::System);
        let last_reply =
            (layout.cut..layout.start_index).rfind(|index| history.role(*index) == Role::Assistant);
        for index in layout.cut..count {
            if index == history.client_summary_end().saturating_sub(1) {
                inserted.before_client_summary.iter().for_each(|it| splice.push(it.clone()));
            }
            let item = &history.items()[index];
            if layout.drop_thinking && index < layout.start_index && item.has_thinking {
                let strip = || history.format().without_thinking(history.request().message(index)?);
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
