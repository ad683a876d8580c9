//! The carried state for a client whose own markers in a history are not known.

use super::dialogue::{Dialogue, Voice};
use super::markup::{SUMMARY, element};
use super::{Budget, OPENING, RECALL};
use crate::view::{Carry, InsertedMessages, Summary};
use crate::{History, Role};

/// Reads the dialogue of the whole history.
pub fn dialogue(history: &History) -> Dialogue {
    let mut dialogue = Dialogue::default();
    for index in 0..history.message_count() {
        match history.role(index) {
            // The client may put a file or a tool's output in the user's role, so the text is not
            // given the user's authority.
            Role::User => dialogue.push(index, Voice::Relayed, &history.text(index)),
            Role::Assistant => dialogue.push(index, Voice::Answer, &history.text(index)),
            Role::System => {}
        }
    }
    dialogue
}

/// Keeps the system messages that open the history, and adds one message with the summary and the
/// dialogue of the first `cut` messages.
pub fn inserted_messages(
    history: &History,
    cut: usize,
    summary: &Summary,
    carry: &Carry,
) -> InsertedMessages {
    let mut budget = Budget::of(carry);
    let findings = budget.write_findings(&summary.earlier);
    let (summary, pins) = (element(SUMMARY, &summary.text), carry.pins.write());
    let dialogue = dialogue(history).write(cut, budget, None);
    let text = format!("{OPENING}\n\n{findings}{summary}\n{dialogue}{pins}{RECALL}");
    let opening = (0..cut).take_while(|index| history.role(*index) == Role::System);
    let opening = opening.filter_map(|index| history.request().message(index)).map(str::to_owned);
    let prefix = opening.chain([history.format().user_message(&text)]).collect();
    InsertedMessages { prefix, ..InsertedMessages::default() }
}
