//! The messages that a swap adds, and the cache marker that follows them.

use std::ops::Range;

use conversation::view::{Script, ViewedRequest};
use conversation::{Digest, History};
use wire::Splice;

use super::MessagesHistory;
use super::carry::{Budget, Carried};
use super::message::{Block, Message, Role, message, text_block};
use super::phrases::{REMINDER_CLOSE, REMINDER_OPEN};

/// The summary and the carried state as the first messages.
pub fn text(history: &History, cut: usize, summary: &str, budget: Budget) -> Script {
    let carried = Carried::gather(history, cut);
    let body = format!(
        "{OPENING}\n\n<conversation-summary>\n{summary}\n</conversation-summary>\n\n{}{RECALL}",
        restated(&carried, cut, budget)
    );
    let texts = carried.reminders(budget).into_iter().chain([body]);
    let mut lead = vec![message(Role::User, texts.map(|text| text_block(&text)))];
    if let Some((call, result)) = carried.tool_search(cut, &call_id(history.digest(cut))) {
        lead.extend([call, message(Role::User, [result])]);
    }
    let system = carried.system_message(cut, budget);
    let has_system_message = system.is_some();
    lead.extend(system);
    Script { lead, tools: carried.tools(cut), has_system_message, ..Script::default() }
}

/// The signed block first. Nothing may stand between it and the tail, so the carried state
/// follows the history's last user message.
pub fn signed(history: &History, cut: usize, block: &str, budget: Budget) -> Script {
    let carried = Carried::gather(history, history.message_count());
    let note = format!(
        "{REMINDER_OPEN}\n{RESTATING}\n\n{}{RECALL}\n\n{CARRY_ON}\n{REMINDER_CLOSE}",
        restated(&carried, cut, budget)
    );
    let texts = carried.reminders(budget).into_iter().chain([note]).map(|it| text_block(&it));
    let mut insertion = match carried.tool_search(cut, &call_id(history.end())) {
        Some((call, result)) => {
            vec![call, message(Role::User, [result].into_iter().chain(texts))]
        }
        None => vec![message(Role::User, texts)],
    };
    let system = carried.system_message(cut, budget);
    let has_system_message = system.is_some();
    insertion.extend(system);
    let lead = vec![message(Role::Assistant, [block])];
    Script { lead, insertion, tools: carried.tools(cut), has_system_message, signed: true }
}

/// The messages of a view, with a cache marker at their end.
pub fn splice(view: ViewedRequest<'_>) -> Splice<'_> {
    let mut splice = view.splice();
    let inserted_last = view.layout.place == view.count && !view.script.insertion.is_empty();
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

fn restated(carried: &Carried, cut: usize, budget: Budget) -> String {
    carried.words(cut, budget) + &carried.skills(cut, budget) + &carried.work(budget)
}

fn call_id(place: Digest) -> String {
    format!("toolu_pauseless_{place:?}")
}

const MAX_MARKERS: usize = 4;

const OPENING: &str = "The earlier part of this conversation was summarised to save room. The \
    messages after this one follow on from the summary, unchanged. Carry on with the work, and do \
    not comment on the summary.";
const RESTATING: &str = "The start of this conversation was replaced by the summary at its top. \
    This note and the reminders before it restate what still holds from that part. They are not a \
    new request, and whatever was said since the summary comes first.";
const CARRY_ON: &str = "Now carry on from the latest prompt or tool result above.";
pub(crate) const RECALL: &str = "The summarised messages are in an archive. When you need something \
    exact that the summary lacks, such as an error's text, a command's output, a path or the reason \
    for a decision, and you have the pauseless recall tool, search there before you guess, redo \
    work or ask the user.";
