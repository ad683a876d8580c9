//! Handing a request's messages to the archive, with their provenance and any appendix.

use std::sync::Arc;

use engine::machine::{Appendix, Archival};
use store::archive;

use crate::state::{Addition, AppendixText, ClientRequest, Conversation, Core};

/// Queues the write, and does not wait for it.
pub(super) fn add(
    core: &Core,
    conversation: &Conversation,
    archival: Archival<Arc<ClientRequest>>,
) {
    let Archival { request, count, next_turn, sent_from, appendix } = archival;
    let history = &request.history;
    let chain = match next_turn.filter(|_| count == history.message_count()) {
        Some(turn) => history.chain_ending_with(turn),
        None => history.chain(count),
    };
    let appendix = appendix.map(|appendix| -> (_, AppendixText) {
        match appendix {
            Appendix::Reply => {
                let text = std::mem::take(&mut conversation.lock().last_reply);
                let text = move || Some(text.trim().to_owned()).filter(|text| !text.is_empty());
                (archive::Appendix::LastReply, Box::new(text))
            }
            Appendix::Findings(key) => {
                let checkpoints = core.storage.checkpoints.clone();
                let text = move || Some(checkpoints.summary(key).ok()??.findings()?.text);
                (archive::Appendix::Findings, Box::new(text))
            }
        }
    });
    let is_forgotten = core.storage.choices.is_forgotten(&conversation.id.session);
    let shared = conversation.lock().sharing.of(history).filter(|_| !is_forgotten);
    let (dialect, sent) = (request.dialect(), request.recipient().zip(sent_from));
    let addition = Addition { history: request, dialect, chain, shared, sent, appendix };
    core.storage.archives.add(&conversation.id, addition, core.now());
}
