//! The messages that a swap adds, and the cache marker that follows them.

use std::ops::Range;

use conversation::History;
use conversation::view::{Carry, InsertedMessages, Summary, ViewedRequest};
use wire::Splice;

use super::MessagesHistory;
use super::carry::Restated;
use super::message::{Block, Message, Role, message};

/// The summary and the carried state as the first messages.
pub fn text(history: &History, cut: usize, summary: &Summary, carry: &Carry) -> InsertedMessages {
    let Restated { messages, tools, has_system_message, .. } =
        Restated::with_summary(history, cut, summary, carry);
    InsertedMessages { prefix: messages, tools, has_system_message, ..InsertedMessages::default() }
}

/// The signed block first, and the carried state at the history's last turn.
pub fn signed(
    history: &History,
    cut: usize,
    (summary, block): (&Summary, &str),
    carry: &Carry,
) -> InsertedMessages {
    let Restated { before_turn, messages, tools, has_system_message } =
        Restated::at_last_turn(history, cut, summary, carry);
    let prefix = vec![message(Role::Assistant, [block])];
    InsertedMessages {
        prefix,
        before_turn,
        after_swap: messages,
        tools,
        has_system_message,
        signed: true,
        ..InsertedMessages::default()
    }
}

/// The messages of a view, with a cache marker at their end.
pub fn splice(view: ViewedRequest<'_>) -> Splice<'_> {
    let mut splice = view.splice();
    let inserted_last =
        view.layout.start_index == view.count && !view.inserted.after_swap.is_empty();
    if inserted_last || view.count < view.history.message_count() {
        mark_end(&mut splice, view.history, view.layout.cut..view.count);
    }
    splice
}

/// Puts a cache marker at the end, where the client's own is not: the cache is written and
/// found only at markers.
fn mark_end(splice: &mut Splice, history: &History, kept: Range<usize>) -> Option<()> {
    let marker = history.marker()?;
    let request = history.request();
    let in_head = ["system", "tools"].into_iter().filter_map(|name| request.field(name));
    let in_head = in_head.flat_map(|field| wire::json::objects(field).unwrap_or_default());
    let used = in_head.filter(|part| part.get("cache_control").is_some()).count()
        + usize::from(request.field("cache_control").is_some())
        + kept.map(|index| history.detail(index).markers.len()).sum::<usize>();
    let (position, marked) = (0..splice.message_count()).rev().find_map(|position| {
        let message = Message::parse(splice.message(position)?)?;
        let needed = message.blocks.last().map(Block::marker)?.is_none();
        Some((position, message.with_marker(marker).filter(|_| needed)))
    })?;
    splice.replace(position, marked.filter(|_| used < MAX_MARKERS)?);
    Some(())
}

const MAX_MARKERS: usize = 4;
