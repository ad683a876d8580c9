//! The carried state for a client whose own markers in a history are not known.

use super::dialogue::{Dialogue, Voice};
use super::markup::{SUMMARY, element};
use super::{Budget, OPENING, RECALL};
use crate::view::{Carry, InsertedMessages};
use crate::{History, Role};

/// Keeps the system messages that open the history, and adds one message with the summary and the
/// dialogue of the first `cut` messages.
pub fn inserted_messages(
    history: &History,
    cut: usize,
    summary: &str,
    carry: &Carry,
) -> InsertedMessages {
    let mut dialogue = Dialogue::default();
    for index in 0..cut {
        match history.role(index) {
            // The client may put a file or a tool's output in the user's role, so the text is not
            // given the user's authority.
            Role::User => dialogue.push(index, Voice::Relayed, &history.text(index)),
            Role::Assistant => dialogue.push(index, Voice::Answer, &history.text(index)),
            Role::System => {}
        }
    }
    let dialogue = dialogue.write(cut, Budget::of(carry), None);
    let text = format!("{OPENING}\n\n{}\n{dialogue}{RECALL}", element(SUMMARY, summary));
    let opening = (0..cut).take_while(|index| history.role(*index) == Role::System);
    let opening = opening.filter_map(|index| history.request().message(index)).map(str::to_owned);
    let prefix = opening.chain([history.format().user_message(&text)]).collect();
    InsertedMessages { prefix, ..InsertedMessages::default() }
}
